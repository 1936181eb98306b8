"""An encoder and a head, for all the members of an ensemble."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from soundrisk.arrays import Floats
from soundrisk.design.features import Features
from soundrisk.nn import encoders
from soundrisk.nn.heads import HEADS, Head
from soundrisk.nn.images import Pixels, Prepare
from soundrisk.nn.modular import ModularEncoder

CELLS = 2**18  # inputs in one pass without gradients, so that its layers stay in the processor's cache


@dataclass(frozen=True)
class Blueprint:
    """The settings that give a network its shape."""

    members: int
    width: int
    depth: int
    head: str
    modules: int = 1
    top_k: int = 1

    def build(self, inputs: Features | Pixels, causes: int, trend: Floats, dropout: float = 0.0) -> "Network":
        """With random weights."""
        encoder: nn.Module
        if isinstance(inputs, Features) and self.modules == 1:
            encoder = encoders.batched_mlp(self.members, inputs.width, self.width, self.depth, dropout)
        else:
            encoder = encoders.Each(self._member(inputs, dropout) for _ in range(self.members))
        prepare = Prepare(inputs) if isinstance(inputs, Pixels) else nn.Identity()
        return Network(self, prepare, encoder, HEADS[self.head](self.members, self.width, causes, trend))

    def _member(self, inputs: Features | Pixels, dropout: float) -> nn.Module:
        if isinstance(inputs, Features):
            shape, parts = (
                [inputs.width],
                [encoders.mlp(inputs.width, self.width, self.depth, dropout) for _ in range(self.modules)],
            )
        else:
            shape, channels = list(inputs.shape), 16 if self.modules == 1 else 8
            parts = [encoders.cnn(shape, channels, self.width, self.depth, dropout) for _ in range(self.modules)]
        return ModularEncoder(parts, shape, self.width, self.top_k) if self.modules > 1 else parts[0]


class Network(nn.Module):
    """Takes (members, patients, ...) and gives the head's outputs."""

    def __init__(self, blueprint: Blueprint, prepare: nn.Module, encoder: nn.Module, head: Head) -> None:
        super().__init__()
        self.blueprint, self.members = blueprint, blueprint.members
        self.prepare, self.encoder, self.head = prepare, encoder, head

    @property
    def size(self) -> int:
        """The number of weights."""
        return sum(weight.numel() for weight in self.parameters())

    @property
    def modular(self) -> ModularEncoder | None:
        """The first member's encoder, if it has modules."""
        return next((part for part in self.modules() if isinstance(part, ModularEncoder)), None)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.features(x))

    def features(self, x: Tensor) -> Tensor:
        return self.encoder(self.prepare(x))

    def hazards(self, x: Tensor) -> Iterator[Tensor]:
        """Every member's, for a few of these patients at a time."""
        return self.apply_to(x, lambda some: self.head.hazards(self(some)))

    def apply_to(self, x: Tensor, step: Callable[[Tensor], Tensor]) -> Iterator[Tensor]:
        """The same for any step that takes what `forward` does."""
        for some in x.split(max(CELLS // (self.members * max(x[0].numel(), 64)), 32 if x.is_cpu else 1024)):
            with torch.no_grad():
                found = step(some.to(self.head.start).expand(self.members, *some.shape))
            yield found
