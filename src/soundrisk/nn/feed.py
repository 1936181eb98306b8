"""Some patients' inputs, handed to a network batch by batch."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from soundrisk.arrays import Ints
from soundrisk.images import Stack
from soundrisk.nn import devices

CELLS = 2**18  # inputs in one pass without gradients, so that its layers stay in the processor's cache


@dataclass(frozen=True, eq=False)
class Feed:
    """The encoder's input, and then any columns that join its features. Images stay where they are until asked for."""

    parts: list[Tensor | Stack]
    device: torch.device

    @classmethod
    def of(cls, parts: list[np.ndarray | Stack], device: torch.device) -> Feed:
        return cls([it if isinstance(it, Stack) else devices.tensor(it).to(device) for it in parts], device)

    def __len__(self) -> int:
        return len(self.parts[0])

    def __getitem__(self, rows: Ints) -> Feed:
        return Feed([part[rows] for part in self.parts], self.device)

    @property
    def images(self) -> Stack | None:
        return first if isinstance(first := self.parts[0], Stack) else None

    def batches(self, rows: Ints) -> Iterator[list[Tensor]]:
        """`rows` are steps by members by patients."""
        for own, placed in zip(rows, torch.as_tensor(rows, device=self.device), strict=True):
            yield [
                self._send(part.read(own))
                if isinstance(part, Stack)
                else part.index_select(0, placed.flatten()).unflatten(0, own.shape)
                for part in self.parts
            ]

    def pass_size(self, members: int) -> int:
        """The patients in one pass without gradients."""
        on_cpu = self.device.type == "cpu"
        if self.images is None:
            return max(CELLS // (members * max(self.parts[0].shape[1], 64)), 32 if on_cpu else 1024)
        return int(
            np.clip(CELLS * (1 if on_cpu else 32) // math.prod(self.images.shape[1:]), 1, 256 if on_cpu else 512)
        )

    def _send(self, pixels: np.ndarray) -> Tensor:
        """From pinned memory the copy does not wait, so the next batch is gathered while the GPU works."""
        batch = devices.tensor(pixels)
        return batch if self.device.type == "cpu" else batch.pin_memory().to(self.device, non_blocking=True)
