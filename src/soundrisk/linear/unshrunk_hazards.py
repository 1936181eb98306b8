"""Hazard models whose coefficients have intervals and tests: Firth's and maximum likelihood."""

from functools import cached_property

import numpy as np

from soundrisk.arrays import Flags, Floats, Ints
from soundrisk.design import INTERCEPT, Design
from soundrisk.design.grid import Grid, cells
from soundrisk.design.hazards import LINKS
from soundrisk.errors import FitError
from soundrisk.linear.sample import two_valued_counts
from soundrisk.linear.unshrunk import STOP, Unshrunk
from soundrisk.solver import fits
from soundrisk.solver.binomial import Binomial
from soundrisk.solver.newton import maximise
from soundrisk.solver.periods import Periods
from soundrisk.solver.rank import collinear
from soundrisk.text import listing

CERTAIN = 30.0  # stands for an infinite intercept


def term_names(names: list[str], varying: Ints) -> list[str]:
    """From a design's, those that follow the bins."""
    return [*names[1:], *(with_time(names[1 + term]) for term in varying)]


def with_time(term: str) -> str:
    """The name of a term's change over time."""
    return f"{term} × time"


def hazard_conversion(design: Design, grid: Grid, varying: Ints) -> Floats:
    """Takes the coefficients of the bins, the standardised terms and their changes to the user's units."""
    own, bins = design.conversion(), len(grid)
    trends = bins + len(own) - 1
    conversion = np.eye(trends + len(varying))
    conversion[:bins, bins:trends], conversion[bins:trends, bins:trends] = own[0, 1:], own[1:, 1:]
    conversion[:bins, trends:] = np.outer(grid.trend, own[0, 1 + varying])
    conversion[trends:, trends:] = own[np.ix_(1 + varying, 1 + varying)]
    return conversion


class HazardSample:
    """What `Sample` is to a logistic fit. Maximum likelihood must `skip` the bins where all or none have the event."""

    def __init__(
        self,
        design: Design,
        grid: Grid,
        varying: Ints,
        last: tuple[Ints, Floats, Flags],
        weight: Floats,
        link: str,
        skip: bool,
    ) -> None:
        self.design, self.grid, self.varying, self.event, self.weight = design, grid, varying, last[2], weight
        self.names, self.filled = [*grid.names, *term_names(design.names, varying)], design.filled
        owners = [predictor.name for predictor in design.predictors for _ in predictor.terms]
        self.owners = [*[INTERCEPT] * len(grid), *owners, *(owners[term] for term in varying)]
        y, weights = cells(*last, weight)
        rates = np.sum(weights, axis=1, where=y) / np.maximum(weights.sum(axis=1), 1e-300)
        self.fill = np.pad(np.where(rates > 0, CERTAIN, -CERTAIN), (0, len(self.names) - len(grid)))
        bins = np.flatnonzero((rates % 1 > 0) if skip else weights.any(axis=1))
        if not bins.size:
            raise FitError("No bin has patients both with and without the event. Use method=firth.")
        y, weights = (y, weights) if len(bins) == len(grid) else (y[bins], weights[bins])
        self.remarks = {
            grid.names[it]: "left out: all or none had the event" for it in range(len(grid)) if it not in bins
        }
        terms = np.concatenate([bins, np.arange(len(grid), len(self.names))])
        whole = Periods(design.matrix[1:], len(bins), grid.trend[bins], varying)
        sizes, axes = np.linalg.eigh(whole.gram(np.sign(weights.ravel())))
        dropped = collinear(axes * np.sqrt(np.maximum(sizes, 0)))  # any matrix with the same products has the same rank
        plain = np.array([term for term in range(len(owners)) if len(bins) + term not in dropped], dtype=np.intp)
        trends = [at for at, term in enumerate(varying) if whole.plain.stop + at not in dropped and term in plain]
        self.kept = np.concatenate([bins, len(grid) + plain, len(grid) + len(owners) + np.array(trends, dtype=np.intp)])
        self.collinear = {
            self.names[terms[at]]: [self.names[other] for other in terms[dropped.get(at, [])] if other >= len(grid)]
            for at in range(len(terms))
            if terms[at] not in self.kept
        }
        matrix = design.matrix[1:] if len(plain) == len(owners) else design.matrix[1 + plain]
        periods = Periods(matrix, len(bins), grid.trend[bins], np.searchsorted(plain, varying[trends]))
        self.likelihood: Binomial = LINKS[link](periods, y.ravel(), weights.ravel())

    @cached_property
    def conversion(self) -> Floats:
        """Takes the kept terms' coefficients to the user's units."""
        return hazard_conversion(self.design, self.grid, self.varying)[np.ix_(self.kept, self.kept)]

    @cached_property
    def counts(self) -> Floats:
        """For each term with two values, the patients and the events at the higher one. NaN for other terms."""
        counts = two_valued_counts(self.design.matrix, self.event.astype(float), self.weight)[:, 1:]
        return np.pad(counts, [(0, 0), (len(self.grid), len(self.varying))], constant_values=np.nan)


class UnshrunkHazards(Unshrunk):
    """One cause's fit."""

    stopped = False

    @property
    def every(self) -> Floats:
        """The standardised coefficient of each term. A collinear one has 0."""
        coef = self.sample.fill.copy()
        coef[self.sample.kept] = self.coef
        return coef

    def _maximum_likelihood(self, rows: Ints, stop: bool) -> Floats:
        found, finite = fits.try_ml(self.likelihood)
        if not finite:
            found = maximise(self.likelihood, found.coef, max_steps=STOP - fits.FIRST_STEPS, tolerance=1e-9)
            step = np.linalg.lstsq(found.point.information, found.point.score, rcond=1e-15)[0]
            running = np.abs(step) > 0.01
            self.stopped = bool(running.any() or not found.converged)
            if self.stopped and not stop:
                names = [self.sample.names[term] for term in self.sample.kept[running] if term >= len(self.sample.grid)]
                mend = "Use method=firth for hazard ratios, or the default ridge for risks."
                raise FitError(
                    f"Maximum likelihood has no finite estimate of {listing(names) or 'some terms'}. {mend}",
                    f"Maximum likelihood has no finite estimate. {mend}",
                )
        return found.coef
