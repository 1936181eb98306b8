"""A fitted discrete hazard model in the user's units: all that prediction needs."""

from dataclasses import dataclass

import numpy as np

from soundrisk.arrays import Floats, Ints
from soundrisk.design.equation import Equation
from soundrisk.design.grid import Grid
from soundrisk.errors import DataError
from soundrisk.solver.binomial import Binomial
from soundrisk.solver.cloglog import Cloglog

LINKS = {"logit": Binomial, "cloglog": Cloglog}


@dataclass(frozen=True, eq=False)
class BinHazards:
    """Turns a model's outputs, here link(hazard) by cause, bin and patient, into risks.

    Within a bin each cause's rate is constant, so the cumulative incidences sum to 1 − survival.
    """

    grid: Grid
    link: str
    causes: int

    def risk(self, outputs: Floats, times: Floats, cause: int | None = 1) -> Floats:
        """A row for each patient. None is any cause. Past the grid the risk is NaN."""
        bins, share = self.grid.locate(times)
        used, risk = slice(int(bins.max()) + 1), np.empty((outputs.shape[-1], len(times)))
        step = max(2**15 // (used.stop + len(times)), 64)
        for rows in (slice(start, start + step) for start in range(0, len(risk), step)):
            rates = LINKS[self.link].hazard(self.eta(outputs[..., rows], used))
            risk[rows] = cumulative_incidence(rates, bins, share, cause).T
        risk[:, ~self.grid.covers(times)] = np.nan
        return risk

    def within(self, times: Floats) -> Floats:
        """The times, if the model reaches them all."""
        if not self.grid.covers(times).all():
            raise DataError(
                f"There is no risk at time {times.max():.8g}: the model's follow-up ends at {self.grid.cuts[-1]:.8g}. "
                "Choose an earlier time, in the same unit."
            )
        return times

    def gradient(self, outputs: Floats, time: float) -> Floats:
        """The derivative of cause 1's risk at this time by each cause's link(hazard): causes by bins by patients."""
        exposure = self.grid.exposures(np.array([time])).T
        rates = LINKS[self.link].hazard(self.eta(outputs, slice(None)))
        total = np.maximum(rates.sum(axis=0), 1e-150)
        alive, ending, own = np.exp(-_before(exposure * total)), -np.expm1(-exposure * total), rates[0] / total
        steps = alive * own * ending
        shared = alive * own * (exposure * (1 - ending) - ending / total) - exposure * _before(steps[::-1])[::-1]
        by_rate = shared + (np.arange(self.causes) == 0)[:, None, None] * alive * ending / total
        return by_rate * (-np.expm1(-rates) if self.link == "logit" else rates)

    def eta(self, outputs: Floats, bins: slice) -> Floats:
        """link(hazard) in these bins."""
        return outputs[:, bins].astype(float)


@dataclass(frozen=True, eq=False)
class Hazards(BinHazards):
    """For cause c in bin k, link(hazard) = baseline[c, k] + level + trend[k] · change.

    `linear` gives the outputs, two for each cause in turn: the level and the change.
    """

    linear: Equation
    baseline: Floats

    def eta(self, outputs: Floats, bins: slice) -> Floats:
        eta = self.grid.trend[bins, None] * outputs[1::2, None]
        eta += outputs[::2, None]
        eta += self.baseline[:, bins, None]
        return eta


def cumulative_incidence(rates: Floats, bins: Ints, share: Floats, cause: int | None) -> Floats:
    """A row for each time, given by `Grid.locate`. `rates` are what each cause, bin and patient adds to the hazard."""
    total = rates.sum(axis=0)
    before, within = _before(total), share[:, None] * total[bins]
    if cause is None or len(rates) == 1:
        return -np.expm1(-before[bins] - within)
    own = np.exp(-before) * rates[cause - 1] / np.maximum(total, 1e-300)
    return np.minimum(_before(own * -np.expm1(-total))[bins] - own[bins] * np.expm1(-within), 1)


def _before(steps: Floats) -> Floats:
    """The sum of the earlier rows."""
    sums = np.zeros_like(steps)
    for row in range(1, len(steps)):
        np.add(sums[row - 1], steps[row - 1], out=sums[row])
    return sums
