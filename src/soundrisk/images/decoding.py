"""One file to bytes of one size, as a viewer would show it."""

import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps, ImageSequence
lazy import pydicom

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


def _pydicom() -> Any:
    if find_spec("pydicom") is None:
        raise MissingExtra.of("DICOM files need", "pydicom", "images")
    return pydicom


def _check_size(pixels: int, frames: int) -> None:
    if frames > 1:
        raise ValueError(f"it holds {frames} frames; save the one to use as a file of its own")
    if pixels > MOST_PIXELS:
        raise ValueError(f"it has over {MOST_PIXELS:,} pixels; shrink it, or cut it into tiles")


def _picture(path: str) -> Image.Image:
    with Image.open(path, formats=FORMATS) as image:
        _check_size(image.width * image.height, _pages(image))
        deep, inverted = ";16" in str(image.tile[0].args), getattr(image, "tag_v2", {}).get(262) == 0
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode[0] not in "IF":
            shown = image.convert("L" if image.mode in ("1", "L", "LA") else "RGB")
            if deep and np.max(shown.getextrema()) < 64:  # Pillow keeps only the upper byte of a colour
                raise ValueError("its colours fill too little of their 16 bits to be read; save it with 8")
            return shown
        values = np.asarray(image)
    ends = (0, 1) if values.dtype.kind == "f" and 0 <= values.min() <= values.max() <= 1 else _own_range(values)
    return _between(values, *(ends[::-1] if inverted else ends))


def _pages(image: Image.Image) -> int:
    """A thumbnail is none, and neither is a camera's second picture."""
    sizes = [page.size for page in ImageSequence.Iterator(image)] if image.format == "TIFF" else [image.size]
    image.seek(0)
    return sum(width >= image.width for width, _ in sizes)


def _dicom(path: str) -> Image.Image:
    pydicom = _pydicom()
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about tags that play no part here
        file = pydicom.dcmread(path)
        if "Rows" not in file:
            raise ValueError("this DICOM file holds no image")
        _check_size(file.Rows * file.Columns, int(file.get("NumberOfFrames") or 1))
        stored = file.pixel_array
        if file.PhotometricInterpretation == "PALETTE COLOR":
            colours = pydicom.pixels.apply_color_lut(stored, file)
            return Image.fromarray((colours[..., :3] >> 8 * (colours.itemsize - 1)).astype(np.uint8))
        if stored.ndim == 3:
            return Image.fromarray((stored >> max(file.BitsStored - 8, 0)).astype(np.uint8))
        if None in (file.get("RescaleSlope"), file.get("RescaleIntercept")):
            file.pop("RescaleSlope", None)
        values = pydicom.pixels.apply_modality_lut(stored, file)
        if file.get("VOILUTSequence"):
            values, ends = _looked_up(values, file.VOILUTSequence[0])
        elif file.get("WindowCenter") is not None and np.ravel(file.get("WindowWidth") or 0)[0] > 0:
            # What the window makes of the two infinities is its range.
            shown = pydicom.pixels.apply_windowing(np.append([-1e30, 1e30], values), file)
            values, ends = shown[2:].reshape(values.shape), tuple(shown[:2])
        else:
            real = stored != file.get("PixelPaddingValue")
            ends = _own_range(values[real] if real.any() else values)
    return _between(values, *(ends[::-1] if file.PhotometricInterpretation == "MONOCHROME1" else ends))


def _looked_up(values: np.ndarray, item: Any) -> tuple[np.ndarray, tuple[float, float]]:
    """Through a VOI table. pydicom's own look-up overflows where a long table has 8-bit entries."""
    (entries, first, bits), table = item.LUTDescriptor, item.LUTData
    if isinstance(table, bytes):
        table = np.frombuffer(table, np.uint8 if len(table) == (entries or 2**16) else "<u2")
    return np.take(np.atleast_1d(table), np.rint(values).astype(int) - first, mode="clip"), (0, 2**bits - 1)


def _own_range(values: np.ndarray) -> tuple[float, float]:
    """Scanners fill 16 bits in many ways. A burnt-in mark or a piece of metal must not darken all the rest."""
    low, high = np.quantile(values.ravel()[:: values.size // 100_000 + 1].astype(float), [0.01, 0.99])
    reach = (high - low) / 4 or np.inf
    return max(float(values.min()), low - reach), min(float(values.max()), high + reach)


def _between(values: np.ndarray, black: float, white: float) -> Image.Image:
    if not np.isfinite(values).all():
        raise ValueError("it holds pixels that are not numbers")
    span = float(white) - float(black)
    return Image.fromarray(np.clip((values.astype(np.float32) - float(black)) * (255 / (span or 1)), 0, 255))
