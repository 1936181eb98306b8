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
from soundrisk.arrays import Floats, Ints, ascending
from soundrisk.endpoint import ByHorizon, Endpoint, endpoint
from soundrisk.errors import DataError
from soundrisk.estimate import Estimate, wilson

SMOOTHERS = {"loess": (0.75, 2), "lowess": (2 / 3, 1)}  # share of patients in a window, degree
FEWEST = 10
MOST_EXACT = 50_000  # distinct risks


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
    risk = windows.x if len(windows.x) == len(risk) else np.sort(risk)
    points = risk[np.append(True, risk[1:] != risk[:-1])]
    # Chance, and any censoring weights, move the curve far more than interpolation does.
    exact, knots = (200, 100) if isinstance(truth, ByHorizon) else (MOST_EXACT, 2_000)
    if len(points) > exact:
        points = np.union1d(points[:: len(points) // knots], np.linspace(points[0], points[-1], knots))
    smooth = [windows.fit(some)[0] for some in np.array_split(points, len(points) // 4_096 + 1)]  # each fits the cache
    distance = np.abs(np.interp(risk, points, np.concatenate(smooth)) - risk)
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
        weight, order = np.broadcast_to(truth.weight, len(truth)), ascending(risk)
        order = order if weight.all() else order[weight[order] > 0]
        self.x, self.weight, y = risk.take(order), weight[order], truth.y.take(order)
        self.size = max(int(span * len(y) + 1e-7), 1)
        self.middle = len(y) // 2
        self.turning = (self.x[: -self.size] + self.x[self.size :]) / 2  # past these, the window moves up by one
        self.events = self.weight * y

    def fit(self, at: Floats) -> tuple[Floats, Floats]:
        """The smooth at each point, and the first row of the inverse of that point's normal equations."""
        normal = self._hankel(self._sums(self.weight, at, 3, 2 * self.degree))
        # Where a window holds too few distinct risks for a polynomial, this leaves their weighted mean.
        normal += normal[:, :1, :1] * np.diag([0, 1e-13, 1e-13][: self.degree + 1])
        rows = np.linalg.solve(normal, np.eye(self.degree + 1)[0])
        return (rows * self._sums(self.events, at, 3, self.degree).T).sum(axis=1), rows

    def variance_factor(self, at: Floats, rows: Floats) -> Floats:
        """The sum of the squared weights that the smooth gives to the patients."""
        squares = self._hankel(self._sums(self.weight**2, at, 6, 2 * self.degree))
        return np.clip(np.einsum("ni,nij,nj->n", rows, squares, rows), 1 / len(self.x), 1e6)

    def _hankel(self, sums: Floats) -> Floats:
        order = np.arange(self.degree + 1)
        return sums.T[:, order[:, None] + order]

    def _running(self, values: Floats, powers: int, edges: Ints) -> Floats:
        """Σ values · (x − median)^k from the median to each of these positions, negative on the way down."""
        stops, place = np.unique(np.append(edges, [0, self.middle, len(values)]), return_inverse=True)
        some = np.flatnonzero(values)
        values, centred, starts = values[some], self.x[some] - self.x[self.middle], np.searchsorted(some, stops)
        filled, parts = np.flatnonzero(np.diff(starts)), np.zeros((powers, len(stops) - 1))
        for part in parts:
            part[filled] = np.add.reduceat(values, starts[filled])
            values *= centred
        down, up = np.split(parts, [place[-2]], axis=1)
        running = np.hstack([-down[:, ::-1].cumsum(axis=1)[:, ::-1], np.zeros((powers, 1)), up.cumsum(axis=1)])
        return running[:, place[:-3].reshape(edges.shape)]

    def _sums(self, values: Floats, at: Floats, power: int, highest: int) -> Floats:
        """Σ values · (1 − |u|³)^power · u^j for each j up to `highest`. u runs from −1 to 1 over the window."""
        first = np.searchsorted(self.turning, at)
        reach = np.maximum(np.maximum(at - self.x[first], self.x[first + self.size - 1] - at), 1e-9)
        edges = np.searchsorted(self.x, [at - reach, at, at + reach])
        sides = np.diff(self._running(values, 3 * power + highest + 1, edges), axis=1)
        scale = np.ones(len(at))
        for row in sides:
            row *= scale
            scale /= reach
        shift = (self.x[self.middle] - at) / reach
        for lowest in range(1, len(sides)):  # the binomial theorem, moving the origin from the median to each point
            sides[lowest:] += shift * sides[lowest - 1 : -1]
        below, above = sides[:, 0], sides[:, 1]
        return np.sum(
            [
                comb(power, term) * (below + (-1) ** term * above)[3 * term : 3 * term + highest + 1]
                for term in range(power + 1)
            ],
            axis=0,
        )
