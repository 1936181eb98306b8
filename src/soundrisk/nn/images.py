"""An array of images as a network's input."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from soundrisk.arrays import Ints
from soundrisk.errors import DataError

MOST_CHANNELS, MOST_PIXELS = 16, 2048
SAMPLE = 2**24  # values, for the mean and the SD


def is_images(X: Any) -> bool:
    """Whether X has the axes of images, with or without that of the channels."""
    return getattr(X, "ndim", 0) in (3, 4)


def as_images(X: Any) -> np.ndarray:
    """Patients by channels by height by width, as bytes or in single precision."""
    if not is_images(X):
        raise DataError("X should be an array of images, in the shape (patients, channels, height, width).")
    images = np.asarray(X.detach().cpu() if isinstance(X, Tensor) else X)
    images = images[:, None] if images.ndim == 3 else images
    if (
        not images.size
        or images.dtype.kind not in "fiub"
        or images.shape[1] > MOST_CHANNELS
        or max(images.shape[2:]) > MOST_PIXELS
    ):
        raise DataError(
            f"X holds {images.dtype} in the shape {images.shape}. Give numbers as (patients, channels, height, "
            f"width), with up to {MOST_CHANNELS} channels and {MOST_PIXELS:,} pixels a side. For channels last, pass "
            "X.transpose(0, 3, 1, 2)."
        )
    if images.dtype == np.uint8:
        return images
    images = images.astype(np.float32, copy=False)
    if not (fine := np.isfinite(images.sum(axis=(1, 2, 3), dtype=float))).all():
        raise DataError(f"The image in row {fine.argmin() + 1} holds NaN or infinity. Fill those pixels, or drop it.")
    return images


@dataclass(frozen=True)
class Pixels:
    """The training images' shape, and each channel's mean and SD."""

    shape: Sequence[int]
    mean: Sequence[float]
    sd: Sequence[float]
    largest: float
    predictors = ()

    @classmethod
    def learn(cls, images: np.ndarray, rows: Ints) -> Self:
        """From evenly spaced ones of these rows."""
        some = images[rows[:: len(rows) * images[0].size // SAMPLE + 1]].astype(np.float32)
        mean, sd = some.mean(axis=(0, 2, 3), dtype=float), some.std(axis=(0, 2, 3), dtype=float)
        return cls(list(images.shape[1:]), mean.tolist(), np.where(sd > 0, sd, 1).tolist(), float(np.abs(some).max()))

    def of_rows(self, images: np.ndarray, rows: Ints | slice) -> np.ndarray:
        return images[rows]

    def __call__(self, X: Any) -> np.ndarray:
        """New images, if they are like the training ones."""
        images = as_images(X)
        if list(images.shape[1:]) != list(self.shape):
            raise DataError(f"These images have the shape {images.shape[1:]}, and the model needs {tuple(self.shape)}.")
        largest = max(float(images.max()), -float(images.min()))
        if largest > 30 * self.largest > 0 or 0 < 100 * largest < self.largest:
            raise DataError(
                f"These pixels reach {largest:g}, and those in training {self.largest:g}. Scale them in the same way."
            )
        return images


class Prepare(nn.Module):
    """Standardises a batch where it is. In training it also moves it by up to a 28th of each side."""

    mean: Tensor
    sd: Tensor

    def __init__(self, pixels: Pixels) -> None:
        super().__init__()
        self.moves = random.Random(int(torch.randint(2**62, ())))
        for name in "mean", "sd":
            self.register_buffer(name, torch.tensor(getattr(pixels, name))[:, None, None], persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        if self.training:
            x = x.roll([self.moves.randint(-(side // 28), side // 28) for side in x.shape[-2:]], (-2, -1))
        return torch.addcmul(-self.mean / self.sd, x.to(self.sd.dtype), 1 / self.sd)
