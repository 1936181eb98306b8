"""A fitted discrete hazard model in the user's units: all that prediction needs."""

from dataclasses import dataclass

import numpy as np

from soundrisk.arrays import Floats, Ints
from soundrisk.design.equation import Equation
from soundrisk.design.grid import Grid
from soundrisk.solver.binomial import Binomial
from soundrisk.solver.cloglog import Cloglog

LINKS = {"logit": Binomial, "cloglog": Cloglog}


@dataclass(frozen=True, eq=False)
class Hazards:
    """For cause c in bin k, link(hazard) = baseline[c, k] + level + trend[k] · change.

    `linear` has two outputs for each cause in turn: the level and the change. Within a bin each cause's rate is
    constant, so the cumulative incidences sum to 1 − survival.
    """

    linear: Equation
    grid: Grid
    baseline: Floats
    link: str

    def risk(self, linear: Floats, times: Floats, cause: int | None = 1) -> Floats:
        """A row for each patient, from `linear`'s values. None is any cause. Past the grid the risk is NaN."""
        bins, share = self.grid.locate(times)
        used, risk = slice(bins.max() + 1), np.empty((linear.shape[1], len(times)))
        step = max(2**15 // (used.stop + len(times)), 64)
        for rows in (slice(start, start + step) for start in range(0, len(risk), step)):
            eta = self.grid.trend[used, None] * linear[1::2, None, rows]
            eta += linear[::2, None, rows]
            eta += self.baseline[:, used, None]
            risk[rows] = cumulative_incidence(LINKS[self.link].hazard(eta), bins, share, cause).T
        risk[:, ~self.grid.covers(times)] = np.nan
        return risk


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
