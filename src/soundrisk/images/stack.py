"""Images of one size, wherever their pixels are."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from soundrisk.arrays import Ints
from soundrisk.errors import DataError

MOST_CHANNELS, MOST_PIXELS = 16, 2048


def is_array(X: Any) -> bool:
    """Whether X has the axes of images, with or without that of the channels."""
    return getattr(X, "ndim", 0) in (3, 4)


def fingerprint(pixels: np.ndarray) -> int:
    """63 bits that tell this image from any other."""
    return int.from_bytes(hashlib.sha256(np.ascontiguousarray(pixels).data).digest()[:8]) >> 1


@dataclass(frozen=True, eq=False)
class Stack:
    """`index` has each image's channels as places among the `planes`, so that a grey image is held once."""

    planes: np.ndarray
    index: Ints
    known_prints: Ints | None = None

    @classmethod
    def of(cls, X: Any) -> Self:
        """From a user's array or tensor, as bytes or in single precision."""
        if not is_array(X):
            raise DataError("X should be an array of images, in the shape (patients, channels, height, width).")
        images = np.asarray(X.detach().cpu() if hasattr(X, "detach") else X)
        images = images[:, None] if images.ndim == 3 else images
        if (
            not images.size
            or images.dtype.kind not in "fiub"
            or images.shape[1] > MOST_CHANNELS
            or max(images.shape[2:]) > MOST_PIXELS
        ):
            raise DataError(
                f"X holds {images.dtype} in the shape {images.shape}. Give numbers as (patients, channels, height, "
                f"width), with up to {MOST_CHANNELS} channels and {MOST_PIXELS:,} pixels a side. For channels last, "
                "pass X.transpose(0, 3, 1, 2)."
            )
        if images.dtype != np.uint8:
            images = images.astype(np.float32, copy=False)
            if not (fine := np.isfinite(images.sum(axis=(1, 2, 3), dtype=float))).all():
                raise DataError(
                    f"The image in row {fine.argmin() + 1} holds NaN or infinity. Fill those pixels, or drop it."
                )
        planes = images.reshape(-1, *images.shape[2:])
        return cls(planes, np.arange(len(planes)).reshape(images.shape[:2]))

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: Ints | slice) -> Stack:
        return Stack(self.planes, self.index[rows], None if self.known_prints is None else self.known_prints[rows])

    @property
    def shape(self) -> list[int]:
        """Of one image."""
        return [self.index.shape[1], *self.planes.shape[1:]]

    @cached_property
    def prints(self) -> Ints:
        """Each image's `fingerprint`."""
        if self.known_prints is not None:
            return self.known_prints
        return np.array([fingerprint(self.planes[own]) for own in self.index])

    def read(self, rows: Ints | slice = slice(None)) -> np.ndarray:
        """The pixels, after the axes of `rows`."""
        return self.planes.take(self.index[rows], axis=0)
