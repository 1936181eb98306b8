"""Which patients each member of an ensemble sets aside, and the order in which it sees the others."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from soundrisk.arrays import Floats, Ints
from soundrisk.errors import FitError

FEWEST_PARTS = 5
ENOUGH = 2_000  # events set aside by one member. More would only slow its checks, and cost it training rows


@dataclass(frozen=True)
class Split:
    """Member m sets aside the rows of part m. From five members on, that covers a cohort of ordinary size."""

    part: Ints
    members: int
    random: np.random.Generator

    @classmethod
    def draw(cls, event: Ints, patient: Ints, members: int, seed: int) -> Self:
        """Each part gets its share of every outcome, and a patient's rows stay together."""
        worst, random = np.zeros(patient.max() + 1, int), np.random.default_rng(seed)
        if len(worst) < (fewest := max(members, 2 * FEWEST_PARTS)):
            raise FitError(f"A network needs {fewest} patients or more, since it sets some aside. It has {len(worst)}.")
        np.maximum.at(worst, patient, event)
        events = int(np.count_nonzero(worst))
        scarce = min(events, max(len(worst) - events, len(worst) // 4))
        parts = max(members, FEWEST_PARTS, scarce // ENOUGH)
        part = np.empty(len(worst), int)
        part[np.argsort(random.random(len(worst)) - worst)] = np.arange(len(worst)) % parts
        return cls(part[patient], members, random)

    def thinned(self, event: Ints) -> Floats:
        """Weights for a sample of about `ENOUGH` rows of each outcome in each part, and 0 for the other rows."""
        cell = self.part * (event.max() + 1) + event
        step = np.ceil(np.bincount(cell) / ENOUGH)[cell]
        return step * (pd.Series(cell).groupby(cell).cumcount().to_numpy() % step == 0)

    def aside(self, among: np.ndarray | bool = True) -> tuple[Ints, np.ndarray]:
        """Members by rows, and which of those are more than padding."""
        own = [np.flatnonzero((self.part == member) & among) for member in range(self.members)]
        sizes = np.array([len(rows) for rows in own])
        return np.array([np.resize(rows, sizes.max()) for rows in own]), np.arange(sizes.max()) < sizes[:, None]


class Batches:
    """Each member goes through its training rows in a fresh order, again and again."""

    def __init__(self, split: Split) -> None:
        self.own = [np.flatnonzero(split.part != member) for member in range(split.members)]
        self.waiting, self.random = [rows[:0] for rows in self.own], split.random

    def take(self, steps: int, size: int) -> Ints:
        """Steps by members by rows."""
        taken = np.empty((steps, len(self.own), size), np.int64)
        for member, rows in enumerate(self.own):
            passes = -((len(self.waiting[member]) - steps * size) // len(rows))
            queue = self.waiting[member]
            if passes > 0:
                queue = np.append(queue, self.random.permuted(np.tile(rows, (passes, 1)), axis=1))
            taken[:, member], self.waiting[member] = queue[: steps * size].reshape(steps, size), queue[steps * size :]
        return taken
