"""The smooth calibration curve, and its distance from the diagonal.

Local regression with tricube weights and no robustness passes, which would take the rarer outcome for outliers.
It is exact at every point, in linear time after one sort. The tricube is a polynomial, so each window's weighted sums
follow from running sums of powers. A window of over half the patients holds the median, and sums that run outwards
from there never take in a value beyond the window: that keeps them accurate however skewed the risks are.
"""

from dataclasses import dataclass
from math import comb, nan
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from soundrisk import outcomes
from soundrisk.arrays import Floats
from soundrisk.endpoint import ByHorizon, Endpoint, endpoint
from soundrisk.errors import DataError
from soundrisk.estimate import Estimate, wilson

SMOOTHERS = {"loess": (0.75, 2), "lowess": (2 / 3, 1)}  # share of patients in a window, degree
FEWEST = 10
_CHUNK = 4096
_KNOTS = 100


@dataclass(frozen=True)
class CalibrationError(Estimate):
    """The mean distance between risk and smoothed event rate (ICI), and its median, 90th percentile and maximum."""

    e50: float = nan
    e90: float = nan
    emax: float = nan


def ici(
    y: Any, risk: ArrayLike, *, horizon: float | None = None, cause: int | None = 1, smoother: str = "loess"
) -> CalibrationError:
    """The integrated calibration index. It has no interval. `smoother="lowess"` is that of R's rms::val.prob."""
    truth = endpoint(y, risk, horizon, cause)
    risk = outcomes.risks(risk, len(truth))
    if truth.reason or truth.events + truth.others < FEWEST:
        return CalibrationError(reason=truth.reason or f"a smooth curve needs {FEWEST} patients with a known outcome")
    windows = _Windows(truth, risk, smoother)
    risk = np.sort(risk)
    points = np.unique(risk)
    if isinstance(truth, ByHorizon) and len(points) > 2 * _KNOTS:  # the weights' own error is far above what this adds
        points = np.union1d(points[:: len(points) // _KNOTS], np.linspace(points[0], points[-1], _KNOTS))
    smooth = np.concatenate([windows.fit(points[start : start + _CHUNK])[0] for start in range(0, len(points), _CHUNK)])
    distance = np.abs(np.interp(risk, points, smooth) - risk)
    e50, e90, emax = np.quantile(distance, [0.5, 0.9, 1]).tolist()
    return CalibrationError(float(distance.mean()), e50=e50, e90=e90, emax=emax)


def calibration_curve(
    y: Any,
    risk: ArrayLike,
    *,
    horizon: float | None = None,
    cause: int | None = 1,
    points: int = 60,
    smoother: str = "loess",
) -> pd.DataFrame:
    """`observed`, the smoothed event rate, with a pointwise 95% band, at up to `points` values of `risk`.

    The curve covers the central 98% of the risks, and is kept within 0 and 1.
    At a `horizon`, it smooths the patients whose status is known, weighted for censoring.
    """
    truth = endpoint(y, risk, horizon, cause)
    if truth.reason or truth.events + truth.others < FEWEST:
        raise DataError(f"A calibration curve needs at least {FEWEST} patients whose outcome is known.")
    windows = _Windows(truth, outcomes.risks(risk, len(truth)), smoother)
    first, last = np.quantile(windows.x, [0.01, 0.99], method="nearest")
    even = np.linspace(first, last, points)
    grid = np.unique(
        windows.x[np.searchsorted(windows.x, even)]
    )  # between the risks of a coarse score, nothing is known
    smooth, rows = windows.fit(grid)
    observed = np.clip(smooth, 0, 1)
    # As for a proportion among the number of patients that the smoother in effect averages.
    low, high = wilson(observed, 1 / windows.variance_factor(grid, rows))
    return pd.DataFrame({"risk": grid, "observed": observed, "low": low, "high": high})


class _Windows:
    """Sorted risks, and the weighted sums over the window of nearest neighbours around any point."""

    def __init__(self, truth: Endpoint, risk: Floats, smoother: str) -> None:
        if smoother not in SMOOTHERS:
            raise DataError(f"smoother should be 'loess' or 'lowess', not {smoother!r}.")
        span, self.degree = SMOOTHERS[smoother]
        weight, order = np.broadcast_to(truth.weight, len(truth)), np.argsort(risk)
        order = order[weight[order] > 0]
        self.x, self.weight, y = risk[order], weight[order], truth.y[order]
        self.size = max(int(span * len(y) + 1e-7), 1)
        self.middle = len(y) // 2
        self.turning = (self.x[: -self.size] + self.x[self.size :]) / 2  # past these, the window moves up by one
        self.of_rows = self._running(self.weight, 10 + 2 * self.degree)
        self.of_events = self._running(self.weight * y, 10 + self.degree)

    def fit(self, at: Floats) -> tuple[Floats, Floats]:
        """The smooth at each point, and the first row of the inverse of that point's normal equations."""
        normal = self._hankel(self._sums(self.of_rows, at, 3))
        # Where a window holds too few distinct risks for a polynomial, this leaves their weighted mean.
        normal += normal[:, :1, :1] * np.diag([0, 1e-13, 1e-13][: self.degree + 1])
        rows = np.linalg.solve(normal, np.eye(self.degree + 1)[0])
        return (rows * self._sums(self.of_events, at, 3).T).sum(axis=1), rows

    def variance_factor(self, at: Floats, rows: Floats) -> Floats:
        """The sum of the squared weights that the smooth gives to the patients."""
        squares = self._hankel(self._sums(self._running(self.weight**2, 19 + 2 * self.degree), at, 6))
        return np.clip(np.einsum("ni,nij,nj->n", rows, squares, rows), 1 / len(self.x), 1e6)

    def _hankel(self, sums: Floats) -> Floats:
        order = np.arange(self.degree + 1)
        return sums.T[:, order[:, None] + order]

    def _running(self, values: Floats, powers: int) -> Floats:
        """Σ values · (x − median)^k from the median to each position, negative on the way down."""
        centred = self.x - self.x[self.middle]
        running = np.zeros((powers, len(values) + 1))
        for row in running:
            row[self.middle + 1 :] = np.cumsum(values[self.middle :])
            row[: self.middle] = -np.cumsum(values[: self.middle][::-1])[::-1]
            values = values * centred
        return running

    def _sums(self, running: Floats, at: Floats, power: int) -> Floats:
        """Σ values · (1 − |u|³)^power · u^j for each j, where u runs from −1 to 1 over the window."""
        first = np.searchsorted(self.turning, at)
        reach = np.maximum(np.maximum(at - self.x[first], self.x[first + self.size - 1] - at), 1e-9)
        edges = np.searchsorted(self.x, [at - reach, at, at + reach])
        sides = np.diff(running[:, edges], axis=1)
        scale = np.ones(len(at))
        for row in sides:
            row *= scale
            scale /= reach
        shift = (self.x[self.middle] - at) / reach
        for lowest in range(1, len(sides)):  # the binomial theorem, moving the origin from the median to each point
            sides[lowest:] += shift * sides[lowest - 1 : -1]
        below, above = sides[:, 0], sides[:, 1]
        orders = len(sides) - 3 * power
        return np.sum(
            [
                comb(power, term) * (below + (-1) ** term * above)[3 * term : 3 * term + orders]
                for term in range(power + 1)
            ],
            axis=0,
        )
