"""The terms that one column contributes to a model, in the user's units.

Each predictor is learnt from a column's distinct values and the training rows' count of each. The last value stands
for a gap. Values that no training row has leave no trace.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np

from soundrisk.arrays import Floats, Ints
from soundrisk.text import level_key

INTERCEPT = "(Intercept)"
KNOT_QUANTILES = (0.05, 0.35, 0.65, 0.95)
SPLINE_VALUES = 10  # the fewest distinct values that get a spline


class Group(IntEnum):
    """Terms of one group share a ridge penalty."""

    LINEAR = 0
    NONLINEAR = 1
    MISSING = 2
    TIME = 3


@dataclass(frozen=True)
class Numeric:
    """A linear term, a restricted cubic spline if there are knots, and an indicator of gaps.

    `fill` is None if training had no value at all, and `low` equals `high` if it had only one.
    """

    name: str
    fill: float | None = None
    low: float | None = None
    high: float | None = None
    knots: Sequence[float] = ()
    indicator: bool = False

    @classmethod
    def learn(cls, name: str, values: Floats, counts: Floats, *, spline: bool, indicator: bool) -> Self:
        """Fill with the median, and put the knots at quantiles of the observed values."""
        seen = np.flatnonzero(counts[:-1] > 0)
        if not seen.size:
            return cls(name)
        running = np.cumsum(counts[seen])
        ranks = running[-1] * np.array([0.5, *KNOT_QUANTILES])
        # A quantile that falls exactly between two values is their mean, so weights act as repeated rows.
        below, above = values[seen[np.searchsorted(running, [ranks * (1 - 1e-12), ranks * (1 + 1e-12)])]]
        median, *quantiles = ((below + above) / 2).tolist()
        knots = sorted(set(quantiles)) if spline and seen.size >= SPLINE_VALUES else []
        low, high = values[seen[[0, -1]]].tolist()
        return cls(name, median, low, high, knots if len(knots) >= 3 else (), indicator and bool(counts[-1]))

    @property
    def varies(self) -> bool:
        """Whether the training rows had more than one value."""
        return self.low != self.high

    @property
    def terms(self) -> dict[str, Group]:
        """Each term's name and group. Spline terms are marked with primes, as in Harrell's rms."""
        terms = {self.name: Group.LINEAR} if self.varies else {}
        terms |= {self.name + "'" * order: Group.NONLINEAR for order in range(1, len(self.knots) - 1)}
        return terms | _indicator_term(self)

    def basis(self, values: Floats) -> Floats:
        """The terms (rows) at each value (columns). NaN is a gap."""
        gap = np.isnan(values)
        rows = []
        if self.varies and self.fill is not None:
            filled = np.where(gap, self.fill, values)
            rows = [filled, *_spline(filled, self.knots)]
        return np.array([*rows, gap] if self.indicator else rows, dtype=float).reshape(-1, len(values))


@dataclass(frozen=True)
class Categorical:
    """A 0/1 term for each level, and an indicator of gaps. With `reference`, the first level has no term."""

    name: str
    fill: str | None = None
    levels: Sequence[str] = ()
    reference: bool = True
    indicator: bool = False

    @classmethod
    def learn(
        cls, name: str, values: Sequence[str | None], counts: Floats, *, reference: bool, indicator: bool
    ) -> Self:
        """Fill with the commonest level. Two levels need one term even under a penalty."""
        levels = [level for level, rows in zip(values, counts, strict=True) if rows and level is not None]
        if not levels:
            return cls(name)
        mode = values[int(np.argmax(counts[:-1]))]
        return cls(name, mode, levels, reference or len(levels) <= 2, indicator and bool(counts[-1]))

    @property
    def varies(self) -> bool:
        """Whether the training rows had more than one level."""
        return len(self.levels) > 1

    @property
    def terms(self) -> dict[str, Group]:
        """Each term's name and group."""
        terms = {f"{self.name}={level}": Group.LINEAR for level in self.levels[self.reference :]}
        return terms | _indicator_term(self)

    def positions(self, values: Sequence[str | None]) -> Ints:
        """Each value's place among the levels: −1 for a gap, −2 for a level that training did not have."""
        known = {level_key(level): index for index, level in enumerate(self.levels)}
        return np.array([-1 if value is None else known.get(level_key(value), -2) for value in values])

    def basis(self, values: Sequence[str | None]) -> Floats:
        """The terms (rows) at each value (columns). None is a gap; an unseen level counts as the commonest."""
        if self.fill is None:
            return np.empty((0, len(values)))
        found = self.positions(values)
        filled = np.where(found < 0, self.levels.index(self.fill), found)
        dummies = filled == np.arange(self.reference, len(self.levels))[:, None]
        return (np.vstack([dummies, found == -1]) if self.indicator else dummies).astype(float)


Predictor = Numeric | Categorical


def _indicator_term(predictor: Predictor) -> dict[str, Group]:
    return {f"{predictor.name} (missing)": Group.MISSING} if predictor.indicator else {}


def _spline(x: Floats, knots: Sequence[float]) -> list[Floats]:
    """The nonlinear columns of a restricted cubic spline, scaled as by Hmisc's rcspline.eval."""
    if not knots:
        return []
    *inner, before, last = knots
    span = last - knots[0]

    def cube(knot: float) -> Floats:
        past = np.maximum(x - knot, 0)
        return past * past * past

    from_before, from_last = cube(before) / (last - before), cube(last) / (last - before)
    return [(cube(knot) - from_before * (last - knot) + from_last * (before - knot)) / span**2 for knot in inner]
