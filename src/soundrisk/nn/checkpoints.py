"""Training on images, kept on disk as it goes, so that the same job can take it up again."""

import time
from typing import Any

import torch

from soundrisk import cache
from soundrisk.nn.team import Team

SECONDS = 60  # between two checkpoints
WORTH_KEEPING = 5  # seconds of training


class Checkpoint:
    """`identity` is all that decides the course of training. Without one, nothing is kept."""

    def __init__(self, identity: list[Any] | None, team: Team) -> None:
        self.team, self.began, self.saved = team, time.monotonic(), time.monotonic()
        self.name = cache.key(*identity) if identity and not team.rank else None
        self.path = cache.place("training", self.name) / "state.pt" if self.name else None

    def load(self) -> dict[str, Any] | None:
        found = torch.load(self.path, "cpu", weights_only=True) if self.path and self.path.exists() else None
        return self.team.leaders(found)

    @property
    def due(self) -> bool:
        return self.path is not None and time.monotonic() - self.saved >= SECONDS

    def save(self, state: dict[str, Any]) -> None:
        with cache.writing(cache.folder("training", self.name) / "state.pt") as file:
            torch.save(state, file)
        self.saved = time.monotonic()

    def finish(self, state: dict[str, Any]) -> None:
        """The result stays only while a larger job lasts."""
        if self.path and cache.finish(self.path) and time.monotonic() - self.began >= WORTH_KEEPING:
            self.save(state)
