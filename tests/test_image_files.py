"""From files to pixels, and the cache."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from soundrisk import DataError, cache
from soundrisk.images import ImageFiles, Stack, resolve
from soundrisk.images.decoding import decode

RAMP = np.arange(256, dtype=np.uint8).reshape(16, 16)


def files(*paths):
    return ImageFiles.of(pd.Series(paths, name="path", dtype=object), progress=False)


def dicom(path, values, photometric="MONOCHROME2", bits=12, **tags):
    file = pydicom.Dataset()
    file.SOPClassUID = pydicom.uid.ComputedRadiographyImageStorage
    file.set_pixel_data(values, photometric, bits)
    for name, value in tags.items():
        file.add_new(name, "SS" if name == "PixelPaddingValue" else pydicom.datadict.dictionary_VR(name), value)
    file.save_as(path, enforce_file_format=True)
    return str(path)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("bits", [8, 10, 12, 16])
def test_any_depth_of_grey_gives_the_same_bytes(suffix, bits, tmp_path):
    values = RAMP if bits == 8 else np.rint(RAMP * ((2**bits - 1) / 255)).astype(np.uint16)
    Image.fromarray(values).save(path := tmp_path / f"image.{suffix}")
    assert np.array_equal(decode(str(path), 16), RAMP[None])


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "LA", "F"])
def test_any_mode_of_a_grey_picture_gives_the_same_bytes(mode, tmp_path):
    Image.fromarray(RAMP).convert(mode).save(path := tmp_path / "image.tif")
    assert np.array_equal(decode(str(path), 16), RAMP[None])


def test_a_mark_does_not_darken_a_deep_image_and_white_may_be_zero(tmp_path):
    values = RAMP.astype(np.uint16) * 4 + 32_768
    marked = values.copy()
    marked[0, 0] = 65_535
    Image.fromarray(marked).save(tmp_path / "marked.png")
    assert decode(str(tmp_path / "marked.png"), 16).mean() > 0.75 * RAMP.mean()
    Image.fromarray(values).save(
        tmp_path / "white.tif", tiffinfo={262: 0}, save_all=True, append_images=[Image.new("L", (4, 4))]
    )
    assert np.array_equal(decode(str(tmp_path / "white.tif"), 16)[0], 255 - RAMP)


def test_a_photograph_is_turned_as_its_camera_says(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(RAMP).save(path := tmp_path / "image.jpg", quality=100, exif=exif)
    assert np.abs(decode(str(path), 16)[0] - np.rot90(RAMP, -1).astype(int)).max() <= 2


@pytest.mark.parametrize("inverted", [False, True])
def test_dicom_is_rescaled_windowed_and_inverted_as_the_standard_says(inverted, tmp_path):
    stored, tags = RAMP.astype(np.uint16) * 4, {"WindowCenter": [40, 500], "WindowWidth": [400, 2000]}
    path = dicom(
        tmp_path / "IM0001", stored, f"MONOCHROME{2 - inverted}", RescaleSlope=2, RescaleIntercept=-1000, **tags
    )
    shown = np.clip((2.0 * stored - 1000 - 39.5) / 399 + 0.5, 0, 1)  # PS3.3, C.11.2.1.2.1
    assert decode(path, 16)[0] == pytest.approx(255 * (1 - shown if inverted else shown), abs=0.51)


def test_dicom_without_a_window_with_a_table_or_in_colour(tmp_path):
    assert np.array_equal(decode(dicom(tmp_path / "a", RAMP.astype(np.int16) * 3 - 200), 16)[0], RAMP)
    table = pydicom.Dataset()
    table.add_new("LUTDescriptor", "US", [4096, 0, 8])
    table.add_new("LUTData", "US", [value // 32 for value in range(4096)])
    assert np.array_equal(
        decode(dicom(tmp_path / "b", RAMP.astype(np.uint16) * 16, VOILUTSequence=[table]), 16)[0], RAMP // 2
    )
    padded = np.where(RAMP < 16, -2048, RAMP.astype(np.int16))
    path = dicom(tmp_path / "d", padded, PixelPaddingValue=-2048, RescaleSlope=None, VOILUTSequence=[])
    assert decode(path, 16)[0, 1:] == pytest.approx((RAMP[1:] - 16.0) * 255 / 239, abs=0.51)
    colour = np.stack([RAMP, RAMP.T, 255 - RAMP])
    assert np.array_equal(decode(dicom(tmp_path / "c", colour.transpose(1, 2, 0).copy(), "RGB", 8), 16), colour)


def test_mixed_sizes_and_colours_make_one_stack(tmp_path):
    Image.new("L", (50, 20), 7).save(tmp_path / "a.png")
    Image.new("RGB", (40, 40), (1, 2, 3)).save(tmp_path / "b.png")
    found = files(tmp_path / "b.png", tmp_path / "a.png", tmp_path / "b.png")
    assert found.usual_side(np.arange(3)) == 64
    for stack in found.cached(32), found.once(32):
        assert stack.read().mean(axis=(2, 3)).tolist() == [[1, 2, 3], [7, 7, 7], [1, 2, 3]]
        assert isinstance(stack.planes, np.memmap)
        assert len(stack.planes) == 4


def test_every_faulty_file_is_named_at_once(tmp_path):
    Image.fromarray(RAMP).save(tmp_path / "fine.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "fine.png").read_bytes()[:50])
    (tmp_path / "text.png").write_text("no image")
    Image.fromarray(RAMP).save(tmp_path / "pages.tif", save_all=True, append_images=[Image.fromarray(RAMP)])
    with pytest.raises(DataError) as error:
        files(*(tmp_path / it for it in ("fine.png", "gone.png", "cut.png", "text.png", "pages.tif")), None).cached(32)
    first, *lines = str(error.value).splitlines()
    assert first.startswith("5 images of 6 in column 'path'")
    for row, (line, reason) in enumerate(
        zip(lines, ["no such file", "truncated", "no PNG", "2 frames", "no file is named"], strict=True), 2
    ):
        assert line.startswith(f"  row {row}: ")
        assert reason in line


def test_the_cache_decodes_a_file_again_only_when_it_changes(tmp_path, monkeypatch):
    paths, decoded = [tmp_path / f"{value}.png" for value in range(3)], []
    for value, path in enumerate(paths):
        Image.new("L", (8, 8), value).save(path)
    monkeypatch.setattr("soundrisk.images.files.decode", lambda path, side: decoded.append(path) or decode(path, side))
    before = files(*paths[:2]).cached(8)
    stamp = paths[1].stat()
    Image.new("L", (8, 8), 9).save(paths[1])
    os.utime(paths[1], ns=(stamp.st_atime_ns, stamp.st_mtime_ns))  # as a copy that keeps the times would
    assert files(*paths).cached(8).read()[:, 0, 0, 0].tolist() == [0, 9, 2]
    assert files(*paths[::-1]).cached(8).read()[:, 0, 0, 0].tolist() == [2, 9, 0]
    assert decoded == [str(paths[at]) for at in (0, 1, 1, 2)]
    assert 1 not in before.planes  # the old pixels are gone


def test_the_cache_is_private_and_forgets(tmp_path, monkeypatch):
    monkeypatch.setenv("SOUNDRISK_CACHE", str(tmp_path))
    old, mine = cache.folder("images", 1), tmp_path / "soundrisk-images-mine"
    mine.mkdir()
    for folder in old, mine:
        os.utime(folder, (0, 0))
    assert cache.folder("images", 2).stat().st_mode & 0o077 == 0
    assert (old.exists(), mine.exists()) == (False, True)


def test_paths_start_from_the_manifest_with_either_slash(tmp_path):
    found = resolve(pd.Series([" a\\b.png", "../c.png", str(tmp_path / "d.png"), " ", None]), tmp_path / "study")
    assert found == [*(str(tmp_path / it) for it in ("study/a/b.png", "c.png", "d.png")), None, None]


@given(st.integers(1, 5), st.integers(1, 4), st.lists(st.integers(0, 99), min_size=1, max_size=6))
def test_a_stack_reads_as_the_array_would(rows, channels, chosen):
    array, chosen = (
        np.random.default_rng(0).integers(256, size=(rows, channels, 3, 2), dtype=np.uint8),
        np.mod(chosen, rows),
    )
    assert np.array_equal(Stack.of(array)[chosen].read(), array[chosen])
    assert np.array_equal(Stack.of(array)[chosen].prints, Stack.of(array).prints[chosen])


@pytest.mark.parametrize(("library", "model"), [("pydicom", "neural:encoder=cnn"), ("transformers", "neural")])
def test_a_missing_extra_is_named_in_one_line(library, model, tmp_path):
    paths = [dicom(tmp_path / f"{row}.dcm", np.roll(RAMP, row).astype(np.uint16)) for row in range(20)]
    pd.DataFrame({"path": paths, "y": [0, 1] * 10}).to_csv(tmp_path / "manifest.csv")
    code = f"import sys; sys.modules['{library}'] = None; from soundrisk.cli import main; main()"
    arguments = ["study", "manifest.csv", "--image", "path", "--outcome", "y", "--model", model]
    run = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, cwd=tmp_path)
    assert run.stderr.endswith(f"need {library}. In soundrisk's folder, run: pip install '.[images]'\n")
    assert run.stderr.count("\n") == 1
