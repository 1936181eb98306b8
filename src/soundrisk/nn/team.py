"""The processes that torchrun starts, training one network together.

Each runs the network on its share of the same batch. The outputs, a few numbers for each patient, are then gathered,
and every process works out the objective on the whole batch. A site's penalty is no mean over rows, so averaging the
processes' own gradients would be wrong.
"""

import os
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
lazy from accelerate import PartialState
lazy from accelerate.utils import broadcast_object_list, gather, reduce

from soundrisk.arrays import Ints


@dataclass(frozen=True)
class Team:
    """This process's place among so many."""

    rank: int = 0
    size: int = 1

    @classmethod
    def join(cls, device: torch.device) -> tuple[Team, torch.device]:
        """The team, and this process's own device of that kind."""
        if int(os.environ.get("WORLD_SIZE", 1)) == 1:
            return cls(), device
        state = PartialState(cpu=device.type == "cpu")
        return cls(state.process_index, state.num_processes), device if device.type == "cpu" else state.device

    def share(self, rows: Ints) -> Ints:
        """Along the last axis. The first rows fill up a share that would be short."""
        if self.size == 1:
            return rows
        count = -(-rows.shape[-1] // self.size)
        return rows.take(range(self.rank * count, (self.rank + 1) * count), axis=-1, mode="wrap")

    def whole(self, own: Tensor, rows: int) -> Tensor:
        """From (members, share, ...) to (members, rows, ...). Gradients flow back into this process's share."""
        if self.size == 1:
            return own
        shares = list(gather(own.detach()[None].contiguous()))
        shares[self.rank] = own
        return torch.cat(shares, 1)[:, :rows]

    def add_up(self, tensors: list[Tensor], factor: float = 1.0) -> None:
        """In place, and in one message."""
        if self.size > 1 and tensors:
            total = reduce(torch.cat([it.flatten() for it in tensors]), "sum") * factor
            for tensor, part in zip(tensors, total.split([it.numel() for it in tensors]), strict=True):
                tensor.copy_(part.view(tensor.shape))

    def leaders(self, value: Any) -> Any:
        """The value that the first process has."""
        if self.size == 1:
            return value
        return broadcast_object_list([value])[0]


ALONE = Team()
