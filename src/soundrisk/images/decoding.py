"""One file to bytes of one size, as a viewer would show it."""

import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from soundrisk.errors import MissingExtra

FORMATS = ("PNG", "JPEG", "TIFF", "BMP")
MOST_PIXELS = 100_000_000  # in one file


def longer_side(path: str) -> int:
    """From the header alone."""
    if _is_dicom(path):
        header = _pydicom().dcmread(path, stop_before_pixels=True)
        return max(header.Rows, header.Columns)
    with Image.open(path, formats=FORMATS) as image:
        return max(image.size)


def decode(path: str, side: int) -> np.ndarray:
    """One plane or three, each `side` by `side`. The whole image is kept, so an oblong one is squeezed."""
    image = _dicom(path) if _is_dicom(path) else _picture(path)
    pixels = np.asarray(image.resize((side, side), Image.Resampling.BILINEAR))
    if pixels.ndim == 2:
        return (pixels if image.mode == "L" else np.rint(pixels).astype(np.uint8))[None]
    planes = np.ascontiguousarray(pixels.transpose(2, 0, 1))
    return planes[:1] if (planes[1:] == planes[0]).all() else planes


def _is_dicom(path: str) -> bool:
    """By its content, since such files often have no suffix."""
    with Path(path).open("rb") as file:
        return file.read(132)[128:] == b"DICM"


def _pydicom():  # type: ignore[no-untyped-def]
    if find_spec("pydicom") is None:
        raise MissingExtra.of("DICOM files need", "pydicom", "images")
    import pydicom

    return pydicom


def _check_size(pixels: int, frames: int) -> None:
    if frames > 1:
        raise ValueError(f"it holds {frames} frames; save the one to use as a file of its own")
    if pixels > MOST_PIXELS:
        raise ValueError(f"it has over {MOST_PIXELS:,} pixels; shrink it, or cut it into tiles")


def _picture(path: str) -> Image.Image:
    with Image.open(path, formats=FORMATS) as image:
        _check_size(image.width * image.height, 1 if image.format == "MPO" else getattr(image, "n_frames", 1))
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode[0] not in "IF":
            return image.convert("L" if image.mode in ("1", "L", "LA") else "RGB")
        values = np.asarray(image)
    if values.dtype.kind == "f" or values.min() < 0:
        return _between(values, *((0, 1) if 0 <= values.min() <= values.max() <= 1 else (values.min(), values.max())))
    # Scanners put 10, 12 or 14 bits into a 16-bit file, which would otherwise be nearly black.
    bits = int(values.max()).bit_length()
    return _between(values, 0, 2 ** max(8, bits + bits % 2) - 1)


def _dicom(path: str) -> Image.Image:
    pydicom = _pydicom()
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about tags that play no part here
        file = pydicom.dcmread(path)
        _check_size(file.Rows * file.Columns, int(file.get("NumberOfFrames") or 1))
        values = file.pixel_array
        if file.PhotometricInterpretation == "PALETTE COLOR":
            values = pydicom.pixels.apply_color_lut(values, file)
            return Image.fromarray((values[..., :3] >> 8 * (values.itemsize - 1)).astype(np.uint8))
        if values.ndim == 3:
            return Image.fromarray((values >> max(file.BitsStored - 8, 0)).astype(np.uint8))
        values = pydicom.pixels.apply_modality_lut(values, file)
        if "VOILUTSequence" in file:
            values = pydicom.pixels.apply_voi(np.rint(values).astype(np.int32), file)
            ends = 0, 2 ** file.VOILUTSequence[0].LUTDescriptor[2] - 1
        elif file.get("WindowCenter") is not None and np.ravel(file.get("WindowWidth") or 0)[0] > 0:
            # What the window makes of the two infinities is its range.
            shown = pydicom.pixels.apply_windowing(np.append([-1e30, 1e30], values), file)
            values, ends = shown[2:].reshape(values.shape), tuple(shown[:2])
        else:
            ends = values.min(), values.max()
    return _between(values, *(ends[::-1] if file.PhotometricInterpretation == "MONOCHROME1" else ends))


def _between(values: np.ndarray, black: float, white: float) -> Image.Image:
    if not np.isfinite(values).all():
        raise ValueError("it holds pixels that are not numbers")
    span = float(white) - float(black)
    return Image.fromarray(np.clip((values.astype(np.float32) - float(black)) * (255 / (span or 1)), 0, 255))
