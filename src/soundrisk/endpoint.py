"""What a risk is judged against: a yes/no outcome, or the status at a horizon, which censoring may hide."""

from functools import cached_property
from math import nan
from typing import Any

import numpy as np

from soundrisk import outcomes
from soundrisk.arrays import Floats, Ints
from soundrisk.errors import DataError
from soundrisk.followup import TIE, Followup, as_followup, as_times, from_the_end, is_timed, of_cause

FEWEST_EVENTS = 5  # and non-events, for a site to have a ranking, a slope or effects of its own


class Endpoint:
    """A yes/no outcome. `y` is 1 for the event. `reason` says why nothing can be estimated, if so."""

    horizon = nan
    reason = ""
    weight: Any = 1.0

    def __init__(self, y: Floats) -> None:
        self.y = y

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Any) -> Endpoint:
        return Endpoint(self.y[rows])

    @cached_property
    def events(self) -> int:
        return int(self.y.sum())

    @property
    def others(self) -> int:
        """The patients known not to have had the event."""
        return len(self) - self.events

    @property
    def rate(self) -> float:
        """The share who had the event."""
        return self.events / len(self)

    @property
    def effective(self) -> float:
        """Among so many patients with a known outcome, the rate would be as precise."""
        return len(self)

    def influence(self, terms: Floats) -> Floats:
        """Each patient's part in the error of the mean of these terms, which already hold the weights."""
        return terms


class ByHorizon(Endpoint):
    """Whether one cause came by the horizon. The patients whose status is known are weighted to stand for all.

    A `conservative` one takes those weights for known, which mostly widens intervals.
    """

    def __init__(self, followup: Followup, horizon: float, cause: int = 1, *, conservative: bool = False) -> None:
        self.followup, self.horizon, self.cause, self.conservative = followup, horizon, cause, conservative
        passed = followup.passed(horizon)
        self.outlasting = outlasting(followup, horizon, passed)
        self.ended = (followup.place < passed) & (followup.cause > 0)
        self.y = (self.ended & (followup.cause == cause)).astype(float)
        if not followup.reaches(horizon):
            self.reason = f"not estimable: follow-up ends before {horizon:g}"

    def __getitem__(self, rows: Any) -> ByHorizon:
        return ByHorizon(self.followup[rows], self.horizon, self.cause)

    @cached_property
    def weight(self) -> Floats:
        """1 / G just before an event, 1 / G at the horizon for those who outlast it, and 0 for the rest."""
        last = self.outlasting
        weight = (1 / self.followup.followed[: last + 1]).take(self._factors)
        weight *= self.ended | (self.followup.place >= last)
        return weight

    @property
    def others(self) -> int:
        return 0 if self.reason else int(np.count_nonzero(self.weight > 0)) - self.events

    @cached_property
    def observed(self) -> tuple[float, float]:
        """The rate and its standard error."""
        rate, se = self.followup.incidence(self.cause, self.horizon)
        return float(rate), float(se)

    @property
    def rate(self) -> float:
        return self.observed[0]

    @property
    def effective(self) -> float:
        rate, se = self.observed
        if se > 0 or self.reason:
            return rate * (1 - rate) / se**2
        return float(len(self) ** 2 / (self.weight @ self.weight))

    def influence(self, terms: Floats) -> Floats:
        if self.conservative:
            return terms
        return terms + through_censoring(self.followup, np.bincount(self._factors, terms, len(self.followup.times) + 1))

    @cached_property
    def _factors(self) -> Ints:
        """How many of G's factors each patient's weight holds."""
        return np.minimum(self.followup.place, self.outlasting)


def outlasting(followup: Followup, horizon: Any, passed: Any) -> Any:
    """The first place of the patients who count as event-free at the horizon, unless they have an event by then.

    Those censored exactly at the horizon count too if they outnumber those who outlast it, as in a five-year file.
    Either choice is unbiased, but a few patients must not stand for all the rest.
    """
    last = np.maximum(passed - 1, 0)
    exactly, censored = followup.times[last] * (1 + TIE) >= horizon, followup.censored[last]
    outnumber = (passed > 0) & exactly & (2 * censored > followup.at_risk[last] - followup.ended[last])
    return np.minimum(passed - outnumber, len(followup.times) - 1)


def through_censoring(followup: Followup, terms: Any) -> Floats:
    """Each patient's influence on a sum by way of G. `terms` are totalled by how many of G's factors they hold."""
    exposed = followup.at_risk - followup.ended
    jump = from_the_end(terms)[1:] / np.maximum(exposed - followup.censored, 1)
    drift = jump * followup.censored / np.maximum(exposed, 1)
    before = np.cumsum(drift) - drift
    return np.concatenate([-before, jump - drift - before]).take(followup.place + len(jump) * (followup.cause == 0))


def endpoint(
    y: Any, risk: Any, horizon: float | None, cause: int | None = 1, *, conservative: bool = False
) -> Endpoint:
    """From a metric's arguments."""
    if isinstance(y, Endpoint):
        return y
    outcomes.same_patients(y, risk, "y and risk")
    if not is_timed(y):
        if horizon is not None:
            as_followup(y)  # which says how to give the times
        return Endpoint(outcomes.binary(y))
    if horizon is None or len(times := as_times(horizon, "horizon")) != 1:
        raise DataError("y has times, so give the one time that the risks are for, as in horizon=365.")
    followup, cause = of_cause(y, cause)
    return ByHorizon(followup, float(times[0]), cause, conservative=conservative)
