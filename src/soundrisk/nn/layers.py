"""Layers that hold all the members of an ensemble. Their inputs and outputs are (members, patients, features)."""

import random

import torch
from torch import Tensor, nn


class Dense(nn.Module):
    """A linear layer for each member. `gain` scales the starting weights."""

    def __init__(self, members: int, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(members, inputs, outputs) * (gain / max(inputs, 1) ** 0.5))
        self.bias = nn.Parameter(torch.zeros(members, 1, outputs))

    def forward(self, x: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, x, self.weight)


class Dropout(nn.Module):
    """Takes each batch's mask from a random place in one long one. On a CPU, drawing costs more than a layer."""

    def __init__(self, share: float) -> None:
        super().__init__()
        self.share, self.pool, self.places = share, torch.empty(0), random.Random(int(torch.randint(2**62, ())))

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.share):
            return x
        if len(self.pool) < 2 * (size := x.numel()):
            self.pool = (torch.rand(2 * size, device=x.device) >= self.share) / (1 - self.share)
        start = self.places.randrange(size)
        return x * self.pool[start : start + size].view_as(x)
