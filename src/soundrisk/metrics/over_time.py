"""Whole predicted curves: the integrated Brier score and D-calibration."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from soundrisk import outcomes
from soundrisk.arrays import Floats, Ints
from soundrisk.endpoint import outlasting, through_censoring
from soundrisk.errors import DataError
from soundrisk.estimate import ChiSquare, Estimate
from soundrisk.followup import TIE, as_followup, as_times, of_cause
from soundrisk.metrics.accuracy import mean_loss


class Curves:
    """Each patient's risk at some times. Between them −log(1 − risk) is linear, by default from 0 at time 0."""

    def __init__(self, risk: ArrayLike, times: Any, rows: int) -> None:
        self.times, self.risk = as_times(times), outcomes.numbers(risk, "risk", "Give a column of risks for each time.")
        if self.risk.shape != (rows, len(self.times)):
            raise DataError(
                f"risk has the shape {self.risk.shape}. It needs a row for each of the {rows:,} patients and a column "
                f"for each of the {len(self.times):,} times."
            )
        if (np.diff(self.times) <= 0).any():
            raise DataError("times should increase. Sort them, and the columns of risk with them.")
        if not outcomes.within_unit(self.risk):
            for column in self.risk.T:
                outcomes.risks(column, rows)
        if (self.risk[:1000, -1] - self.risk[:1000, 0]).mean() < -1e-6:
            raise DataError("risk falls with time, as survival does. Pass 1 − survival.")

    @cached_property
    def hazards(self) -> Floats:
        """The cumulative hazards: a row for time 0, and one for each later time."""
        hazards = outcomes.cumulative_hazard(np.ascontiguousarray(self.risk.T))
        return hazards if self.times[0] == 0 else np.vstack([np.zeros(len(self.risk)), hazards])

    def locate(self, time: Floats) -> tuple[Ints, Floats]:
        """The interval that holds each time, and how far into it the time lies."""
        edges = np.union1d(0, self.times)
        interval = np.searchsorted(edges[1:-1], time)
        return interval, np.minimum((time - edges[interval]) / np.diff(edges)[interval], 1)

    def at(self, time: Floats) -> Floats:
        """Each patient's cumulative hazard at a time of their own."""
        (interval, share), rows = self.locate(time), np.arange(len(time))
        column = interval + int(self.times[0] == 0)
        start = np.where(column > 0, outcomes.cumulative_hazard(self.risk[rows, column - 1]), 0)
        return start + share * (outcomes.cumulative_hazard(self.risk[rows, column]) - start)

    def keep_their_order(self) -> bool:
        """Whether the patients rank alike at all times, ties included."""
        order = np.argsort(self.hazards[-1])
        steps = np.sign(np.diff(self.hazards[-1, order]))
        return all((np.sign(np.diff(row[order])) == steps).all() for row in self.hazards[:-1] if row.any())


def integrated_brier(y: Any, risk: ArrayLike, times: ArrayLike, *, cause: int | None = 1, ci: bool = True) -> Estimate:
    """The mean Brier score from the first of the `times` to the last, by the trapezoid rule.

    `risk` has a column for each time.
    """
    outcomes.same_patients(y, risk, "y and risk")
    followup, cause = of_cause(y, cause)
    curves = Curves(risk, times, len(followup))
    if len(curves.times) < 2:
        raise DataError("The integrated Brier score needs two or more times. For one, use brier.")
    if not followup.reaches(curves.times[-1]):
        return Estimate(reason=f"not estimable: follow-up ends before {curves.times[-1]:g}")
    gaps, place = curves.times[1:] - curves.times[:-1], followup.place
    shares, passed = np.convolve(gaps, [0.5, 0.5]) / gaps.sum(), followup.passed(curves.times)
    factors, count = outlasting(followup, curves.times, passed), len(shares)
    # At how many of the times each patient is event-free. After them, the status is known only if an event ended it.
    span = len(followup.times) + 1
    before = np.concatenate([np.bincount(it, minlength=span).cumsum() for it in (passed, factors)])
    before = before.take(place + span * (followup.cause == 0))
    is_after, free_shares = 1 - np.tri(count + 1, count, -1), shares / followup.followed[factors]
    (squares, plain, free), by_time = np.empty((3, len(place))), np.zeros(count)
    step = max(2**14 // count, 1)
    for rows in (slice(start, start + step) for start in range(0, len(place), step)):
        risks, after = curves.risk[rows], is_after.take(before[rows], axis=0)
        after *= risks
        plain[rows] = after @ shares
        while_free = np.square(risks)
        after *= after
        while_free -= after
        squares[rows], free[rows] = after @ shares, while_free @ free_shares
        by_time += np.ones(len(risks)) @ while_free if ci else 0
    ended = squares + (followup.cause == cause) * ((is_after @ shares).take(before) - 2 * plain)
    ended *= (followup.cause > 0) / followup.followed.take(place)
    mean = float(free.sum() + ended.sum()) / len(place)
    if not ci:
        return Estimate(mean)
    terms = np.append(followup.total(ended), 0)
    np.add.at(terms, factors, by_time * free_shares)
    return mean_loss(mean, free + ended + through_censoring(followup, terms))


def d_calibration(y: Any, risk: ArrayLike, times: ArrayLike | None = None, *, bins: int = 10) -> ChiSquare:
    """Haider's test that the survival probabilities at the patients' events are spread evenly over 0 to 1.

    `risk` has a column for each of the `times`, or without them is each patient's risk by their own time. Under much
    censoring the test hardly ever rejects, so a pass says little.
    """
    outcomes.same_patients(y, risk, "y and risk")
    followup = as_followup(y)
    if followup.cause.max() > 1:
        return ChiSquare(reason="not defined for one of several causes: test the risk of any event")
    event = followup.cause > 0
    if times is None:
        survival = 1 - outcomes.risks(risk, len(followup))
    else:
        curves = Curves(risk, times, len(followup))
        survival, event = np.exp(-curves.at(followup.time)), event & (followup.time <= curves.times[-1] * (1 + TIE))
    place, survival = np.minimum((survival * bins).astype(np.intp), bins - 1), np.maximum(survival, 1e-300)
    # A censored patient is spread evenly over the values below their own.
    each_lower = np.bincount(place, ~event * (place > 0) / (bins * survival), bins)
    counts = np.bincount(place, np.where(event, 1, 1 - place / (bins * survival)), bins)
    counts += each_lower.sum() - np.cumsum(each_lower)
    expected = len(followup) / bins
    groups = {"low": np.arange(bins) / bins, "observed": counts, "expected": np.full(bins, expected)}
    return ChiSquare(float(((counts - expected) ** 2).sum() / expected), bins - 1, groups)
