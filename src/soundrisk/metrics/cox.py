"""The calibration slope of a time-to-event outcome: a Cox regression on the predicted log cumulative hazard."""

import numpy as np

from soundrisk import outcomes
from soundrisk.arrays import Floats, Ints
from soundrisk.endpoint import ByHorizon
from soundrisk.estimate import Estimate
from soundrisk.followup import from_the_end
from soundrisk.solver.cloglog import Cloglog
from soundrisk.solver.newton import Point, maximise


def cox_slope(truth: ByHorizon, risk: Floats, *, site: Ints | None = None, ci: bool = True) -> Estimate:
    """The coefficient of log(−log(1 − risk)), with follow-up cut at the horizon and a baseline for each `site`."""
    if not truth.events:
        return Estimate(reason="no events by the horizon")
    x = Cloglog.link(outcomes.floored(risk))
    if np.ptp(x) < 1e-6:
        return Estimate(reason="all patients have the same risk")
    found = maximise(_Partial(truth, x - x.mean(), site), np.ones(1), max_steps=25)
    information = found.point.information[0, 0]
    if not found.converged or information < 1e-7 * x.var():
        return Estimate(reason="the risks put the events in perfect order, or are all alike, so there is no slope")
    return Estimate.wald(found.coef[0], information**-0.5) if ci else Estimate(float(found.coef[0]))


class _Partial:
    """The partial likelihood, with Efron's rule for ties.

    As in Fine and Gray's model, patients with a competing event stay at risk, weighted by their chance of still being
    followed. A stage is a site's distinct event time; each patient is at risk up to some stage.
    """

    def __init__(self, truth: ByHorizon, x: Floats, site: Ints | None) -> None:
        followup, span = truth.followup, len(truth.followup.times)
        self.x, self.cases = x, np.flatnonzero(truth.y)
        key = followup.place if site is None else site * span + followup.place
        stages, self.stage, ties = np.unique(key[self.cases], return_inverse=True, return_counts=True)
        lookup = np.cumsum(np.bincount(stages, minlength=span)) if site is None else None
        self.last = np.searchsorted(stages, key, side="right") if lookup is None else lookup[key]  # counted from 1
        self.opening, self.closing = np.searchsorted(stages // span, [stages // span, stages // span + 1])
        first_own = 0 if site is None else np.searchsorted(stages // span, site)
        self.rivals = np.flatnonzero(truth.ended & (truth.y == 0))
        self.next = self.last[self.rivals]
        self.last = np.where(self.last > first_own, self.last, 0)
        same_site = np.append(stages // span, -1)[self.next] == key[self.rivals] // span
        self.rival_weight, self.followed = truth.weight[self.rivals] * same_site, followup.followed[stages % span]
        self.each = np.repeat(np.arange(len(stages)), ties)
        self.gone = (np.arange(len(self.each)) - (np.cumsum(ties) - ties)[self.each]) / ties[self.each]

    @np.errstate(all="ignore")
    def __call__(self, coef: Floats) -> Point:
        hazard = np.exp(coef[0] * self.x)
        total, first, second = map(self._at_risk, (hazard, hazard * self.x, hazard * self.x**2))
        mean, own = first / total, self.x[self.cases].sum()
        value = coef[0] * own - np.log(total).sum()
        derivatives = np.array([own - mean.sum()]), np.array([[(second / total - mean**2).sum()]])
        return Point(coef, value if np.isfinite(value) else -np.inf, lambda: derivatives)

    def _at_risk(self, values: Floats) -> Floats:
        """The sum over the patients at risk at each event."""
        size = len(self.followed) + 1
        running = np.append(from_the_end(np.bincount(self.last, values, size)[1:].astype(float)), 0)
        sums = running[:-1] - running[self.closing]
        if self.rivals.size:
            running = np.append(0, np.cumsum(np.bincount(self.next, values[self.rivals] * self.rival_weight, size)))
            sums += self.followed * (running[1:-1] - running[self.opening])
        if len(self.each) < size:
            return sums
        return sums[self.each] - self.gone * np.bincount(self.stage, values[self.cases])[self.each]
