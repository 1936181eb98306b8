"""From pixels to a network's input: scaling, and in training augmentation, both on the device."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, pad

from soundrisk.errors import DataError
from soundrisk.images import Stack

SAMPLE = 2**24  # values, for the mean and the SD
# The optical densities of haematoxylin, eosin and DAB in red, green and blue (Ruifrok and Johnston 2001).
STAINS = [[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]]
JITTER, JITTERED = 0.1, 0.57  # its reach, and the share of the images that get it


@dataclass(frozen=True)
class Pixels:
    """The training images' shape, and each channel's mean and SD. Files are decoded to that shape."""

    shape: Sequence[int]
    mean: Sequence[float]
    sd: Sequence[float]
    largest: float
    column: str | None = None  # of the paths
    stained: bool = False  # with H&E
    enlarged: int | None = None  # the side that the encoder gets, if it is another

    @classmethod
    def learn(cls, images: Stack) -> Self:
        """From evenly spaced ones."""
        some = images.read(slice(None, None, len(images) * math.prod(images.shape) // SAMPLE + 1))
        values = some.astype(np.float32)
        mean, sd = values.mean(axis=(0, 2, 3), dtype=float), values.std(axis=(0, 2, 3), dtype=float)
        largest = float(np.abs(values).max())
        return cls(images.shape, mean.tolist(), np.where(sd > 0, sd, 1).tolist(), largest, stained=_stained(some))

    @property
    def prepared(self) -> list[int]:
        """The shape that an encoder is trained on. A pretrained one's three means turn grey into three channels."""
        return [max(self.shape[0], len(self.mean)), *self.shape[1:]]

    def checked(self, images: Stack) -> Stack:
        """A new array of images, if they are like the training ones."""
        if self.column and images.shape[0] == 1:  # as a grey file would be read
            images = Stack(images.planes, images.index.repeat(3, axis=1))
        if images.shape != list(self.shape):
            raise DataError(
                f"These images have the shape {tuple(images.shape)}, and the model needs {tuple(self.shape)}."
            )
        largest = max(float(images.planes.max()), -float(images.planes.min()))
        if largest > 30 * self.largest > 0 or 0 < 100 * largest < self.largest:
            raise DataError(
                f"These pixels reach {largest:g}, and those in training {self.largest:g}. Scale them in the same way."
            )
        return images


def _stained(images: np.ndarray) -> bool:
    """H&E is pink and purple on white: wherever there is colour, green is the weakest channel."""
    if images.dtype != np.uint8 or images.shape[1] != 3:
        return False
    red, green, blue = np.moveaxis(images[..., ::4, ::4].astype(np.int16), 1, 0)
    coloured = np.ptp([red, green, blue], axis=0) > 15
    return bool(coloured.mean() > 0.1 and (green < np.minimum(red, blue))[coloured].mean() > 0.85 and red.mean() > 100)


class Prepare(nn.Module):
    """Standardises (members, patients, channels, height, width).

    In training, H&E slides get stain jitter, flips and turns. Any other image only moves, by up to a 28th of each
    side: a flip would swap a chest's left and right, and a change of brightness or colour may change the diagnosis.
    """

    mean: Tensor
    sd: Tensor
    mixing: Tensor
    unmixing: Tensor

    def __init__(self, pixels: Pixels) -> None:
        super().__init__()
        self.pixels = pixels
        for name in "mean", "sd":
            self.register_buffer(name, torch.tensor(getattr(pixels, name))[:, None, None], persistent=False)
        self.register_buffer("mixing", torch.tensor(STAINS), persistent=False)
        self.register_buffer("unmixing", self.mixing.inverse(), persistent=False)

    def forward(self, batch: Tensor) -> Tensor:
        x = batch.flatten(0, 1).float()
        if self.training:
            x = _turned(self.jittered(x)) if self.pixels.stained else moved(x)
        if self.pixels.enlarged:
            x = interpolate(x, self.pixels.enlarged, mode="bicubic")
        return torch.addcmul(-self.mean / self.sd, x, 1 / self.sd).unflatten(0, batch.shape[:2])

    def jittered(self, x: Tensor) -> Tensor:
        """Each stain's density gets a random factor and offset (Tellez et al. 2018). Both are linear in log pixels."""
        chosen = torch.rand(len(x), 1, 1, device=x.device) < JITTERED
        factor, offset = (2 * torch.rand(2, len(x), 1, 3, device=x.device) - 1) * JITTER * chosen
        change = (self.unmixing * (1 + factor)) @ self.mixing
        logs = torch.baddbmm(-(offset @ self.mixing).mT, change.mT, x.flatten(2).clamp(min=1).log())
        return logs.exp().clamp(max=255).view_as(x)


def moved(x: Tensor) -> Tensor:
    """The whole batch, by one random shift."""
    down, right = (int(torch.randint(-(side // 28), side // 28 + 1, ())) for side in x.shape[2:])
    return pad(x, (right, -right, down, -down), mode="replicate")


def _turned(x: Tensor) -> Tensor:
    across, down, turn = torch.randint(2, (3,)).tolist()
    return (x.mT if turn and x.shape[2] == x.shape[3] else x).flip([2] * down + [3] * across)
