"""An encoder and a head, for all the members of an ensemble."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from soundrisk.arrays import Floats, Ints
from soundrisk.nn import devices, encoders
from soundrisk.nn.feed import Feed
from soundrisk.nn.heads import HEADS, Head
from soundrisk.nn.images import Pixels, Prepare
from soundrisk.nn.modular import ModularEncoder
from soundrisk.nn.team import ALONE, Team
from soundrisk.progress import bar

type Make = Callable[[], nn.Module]


@dataclass(frozen=True)
class Blueprint:
    """The settings that give a network its shape."""

    members: int
    width: int
    depth: int
    head: str
    modules: int = 1
    top_k: int = 1

    def build(
        self, inputs: Pixels | int, columns: int, make: Make | None, causes: int, trend: Floats, dropout: float = 0.0
    ) -> Network:
        """For images or so many numbers, and so many more `columns`. `make` gives an encoder other than our own."""
        encoder: nn.Module
        if isinstance(inputs, int) and self.modules == 1 and not make:
            encoder = encoders.batched_mlp(self.members, inputs, self.width, self.depth, dropout)
            features = self.width
        else:
            shape = [inputs] if isinstance(inputs, int) else inputs.prepared
            built = [self._member(shape, make, dropout) for _ in range(self.members)]
            encoder, features = encoders.Each(it for it, _ in built).arranged(), built[0][1]
        beside = None
        if columns:
            beside = nn.Sequential(encoders.batched_mlp(self.members, columns, self.width, 1, 0), nn.Dropout(dropout))
        prepare = nn.Identity() if isinstance(inputs, int) else Prepare(inputs)
        head = HEADS[self.head](self.members, features + self.width * bool(columns), causes, trend)
        return Network(self, prepare, encoder, beside, head)

    def _member(self, shape: Sequence[int], make: Make | None, dropout: float) -> tuple[nn.Module, int]:
        """With the number of its features."""
        parts: list[nn.Module] = []
        features, channels = self.width, 16 if self.modules == 1 else 8
        for _ in range(self.modules):
            if make:
                parts.append(given := encoders.Given(make(), shape, dropout))
                features = given.features
            elif len(shape) == 1:
                parts.append(encoders.mlp(shape[0], self.width, self.depth, dropout))
            else:
                parts.append(encoders.cnn(shape, channels, self.width, self.depth, dropout))
        return ModularEncoder(parts, shape, features, self.top_k) if self.modules > 1 else parts[0], features


@dataclass(frozen=True)
class Manner:
    """How a network runs. Only while it is fitted may it be `rough`, with its encoder in bfloat16, or have a team."""

    rough: bool = False
    team: Team = ALONE
    progress: bool = False


class Network(nn.Module):
    """Takes the parts of a `Feed`'s batch, each (members, patients, ...), and gives the head's outputs."""

    manner = Manner()

    def __init__(
        self, blueprint: Blueprint, prepare: nn.Module, encoder: nn.Module, beside: nn.Module | None, head: Head
    ) -> None:
        super().__init__()
        self.blueprint, self.members = blueprint, blueprint.members
        self.prepare, self.encoder, self.beside, self.head = prepare, encoder, beside, head

    def working(self, manner: Manner) -> Network:
        self.manner = manner
        return self

    def clone(self) -> Network:
        """Moving a copy to where it is puts an LSTM's weights back into the one block that cuDNN wants."""
        return copy.deepcopy(self).to(self.head.start.device)

    @property
    def size(self) -> int:
        """The number of weights."""
        return sum(weight.numel() for weight in self.parameters())

    @property
    def modular(self) -> ModularEncoder | None:
        """The first member's encoder, if it has modules."""
        return next((part for part in self.modules() if isinstance(part, ModularEncoder)), None)

    def forward(self, *parts: Tensor) -> Tensor:
        return self.head(self.features(*parts))

    def features(self, x: Tensor, columns: Tensor | None = None) -> Tensor:
        x = self.prepare(x)
        if self.manner.rough:
            with devices.rough(x.device):
                found = self.encoder(x).float()
        else:
            found = self.encoder(x)
        return found if self.beside is None else torch.cat([found, self.beside(columns)], 2)

    def hazards(self, feed: Feed) -> Iterator[Tensor]:
        """Every member's, for a few of these patients at a time."""
        return self.apply_to(feed, lambda *parts: self.head.hazards(self(*parts)))

    def apply_to(self, feed: Feed, step: Callable[..., Tensor], rows: Ints | None = None) -> Iterator[Tensor]:
        """The same for any step that takes what `forward` does. `rows` gives each member patients of its own."""
        rows = np.arange(len(feed))[None] if rows is None else rows
        team = self.manner.team
        size, images = feed.pass_size(self.members) * team.size, feed.images is not None
        starts = range(0, rows.shape[1], size)
        for start in bar(starts, "predicting", self.manner.progress, slow=True) if images else starts:
            some = rows[:, start : start + size]
            # Batches of one size meet the same kernels, so an image's risk does not depend on its company.
            filled = some.take(range(size), axis=1, mode="wrap") if images else some
            parts = next(feed.batches(team.share(filled)[None]))
            with torch.no_grad():
                parts = [it if it.ndim > 3 else it.to(self.head.start) for it in parts]
                found = step(*(it.expand(self.members, *it.shape[1:]) for it in parts))
            yield team.whole(found, some.shape[1])[:, : some.shape[1]]
