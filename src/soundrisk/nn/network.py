"""An encoder and a head, for all the members of an ensemble."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from soundrisk.arrays import Floats
from soundrisk.nn.encoders import mlp
from soundrisk.nn.heads import HEADS, Head

CELLS = 2**18  # inputs in one pass without gradients, so that its layers stay in the processor's cache


@dataclass(frozen=True)
class Blueprint:
    """The settings that give a network its shape."""

    members: int
    width: int
    depth: int
    head: str

    def build(self, inputs: int, causes: int, trend: Floats, dropout: float = 0.0) -> "Network":
        """With random weights."""
        encoder = mlp(self.members, inputs, self.width, self.depth, dropout)
        return Network(self, encoder, HEADS[self.head](self.members, self.width, causes, trend))


class Network(nn.Module):
    """Takes (members, patients, ...) and gives the head's outputs."""

    def __init__(self, blueprint: Blueprint, encoder: nn.Module, head: Head) -> None:
        super().__init__()
        self.blueprint, self.members, self.encoder, self.head = blueprint, blueprint.members, encoder, head

    @property
    def size(self) -> int:
        """The number of weights."""
        return sum(weight.numel() for weight in self.parameters())

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.encoder(x))

    def hazards(self, x: Tensor) -> Iterator[Tensor]:
        """Every member's, for a few of these patients at a time."""
        for some in x.split(max(CELLS // (self.members * max(x[0].numel(), 64)), 64)):
            with torch.no_grad():
                found = self.head.hazards(self(some.to(self.head.start).expand(self.members, *some.shape)))
            yield found
