"""A discrete hazard model, fitted once or on any rows of one table."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from soundrisk.arrays import Floats, Ints
from soundrisk.design import Coded, Design, Equation, Group, Narrowed, Recipe, for_ridge
from soundrisk.design.grid import Grid, cells, life_table
from soundrisk.design.hazards import LINKS, Hazards
from soundrisk.design.matrix import check_size, unseen_levels
from soundrisk.followup import Followup
from soundrisk.linear.ridge import RidgeFit, fit_ridge
from soundrisk.linear.uncertainty import MOST_TERMS, Covariance, Uncertainty
from soundrisk.linear.unshrunk_hazards import HazardSample, UnshrunkHazards, hazard_conversion, term_names
from soundrisk.refitting import Refit, check_outcomes
from soundrisk.solver.newton import TOLERANCE, Likelihood, summed
from soundrisk.solver.periods import Periods

BLOCK = 2_048  # patients, whose cells stay in the processor's cache
STALE = 0.3  # the information is summed afresh once some log-odds has moved this far
BASELINE_PENALTY = 0.002  # so slight that it only keeps a bin without events, or without survivors, finite


@dataclass(frozen=True)
class Settings:
    """An estimator's settings, checked and with "auto" resolved."""

    method: str
    recipe: Recipe
    link: str
    bins: int | Sequence[float]
    varying: bool
    exposure: str = "fraction"
    horizons: Sequence[float] = ()


@dataclass(frozen=True)
class HazardFit:
    """For each cause, the standardised coefficients with the fit that gave them."""

    design: Design
    fitted: Design | Narrowed  # the terms that the coefficients are of
    grid: Grid
    link: str
    varying: Ints
    ridges: list[RidgeFit] = field(default_factory=list)
    origins: list[Floats] = field(default_factory=list)
    unshrunk: list[UnshrunkHazards] = field(default_factory=list)

    @property
    def hazards(self) -> Hazards:
        coefs = [fit.coef + origin for fit, origin in zip(self.ridges, self.origins, strict=True)]
        bins, terms = len(self.grid), len(self.fitted.groups) - 1
        outputs: list[Equation] = []
        baseline = []
        for coef in coefs or [fit.every for fit in self.unshrunk]:
            level, change = np.zeros((2, 1 + terms))
            level[1:], change[1 + self.varying] = coef[bins : bins + terms], coef[bins + terms :]
            outputs += map(self.fitted.equation, (level, change))
            baseline.append(coef[:bins] + outputs[-2].intercept + self.grid.trend * outputs[-1].intercept)
        slopes = [np.array(parts) for parts in zip(*(output.slopes for output in outputs), strict=True)]
        linear = Equation(self.design.predictors, np.zeros(len(outputs)), slopes)
        return Hazards(self.grid, self.link, len(baseline), linear, np.array(baseline))

    @property
    def uncertainty(self) -> Uncertainty | None:
        """Of a ridge fit."""
        if not self.ridges or self.fitted is not self.design or len(self.ridges[0].coef) > MOST_TERMS:
            return None
        conversion = hazard_conversion(self.design, self.grid, self.varying)
        return Uncertainty([Covariance(conversion, fit.precision) for fit in self.ridges], self.varying)


class HazardProblem:
    """Coded columns and their outcomes. With `stop`, maximum likelihood that has no estimate ends after 25 steps."""

    def __init__(self, columns: list[Coded], followup: Followup, settings: Settings, *, stop: bool = False) -> None:
        self.columns, self.followup, self.settings, self.stop = columns, followup, settings, stop

    def __call__(
        self, train: Ints, counts: Floats, score: Ints | slice, *, warm: bool = False, times: Floats | None = None
    ) -> Refit:
        assert times is not None
        found = self.fit(train, counts, self._start if warm and self.settings.method == "ridge" else (), scoring=True)
        hazards = found.hazards
        return Refit(
            risk=hazards.risk(found.design.log_odds(hazards.linear, score), times),
            unseen=unseen_levels(self.columns, found.design.predictors, score),
            constant=[predictor.name for predictor in found.design.predictors if not predictor.varies],
            equation=hazards,
            separated=any(fit.stopped for fit in found.unshrunk),
        )

    def fit(
        self,
        rows: Ints,
        weight: Floats,
        starts: Sequence[RidgeFit] = (),
        *,
        scoring: bool = False,
        ordered: bool = False,
        causes: int | None = None,
    ) -> HazardFit:
        """One fit for each cause, or for the first `causes`. Unless `ordered`, the rows are sorted by time."""
        settings, followup = self.settings, self.followup[rows]
        check_outcomes(followup.cause, timed=True)
        grid = Grid.learn(followup, weight, settings.bins, settings.horizons)
        used = np.flatnonzero(
            (followup.time > 0) | (followup.cause > 0) | (grid.cuts[1] == 0)
        )  # those with any exposure
        used = used if ordered else used[np.argsort(followup.time[used], kind="stable")]
        rows, weight, followup = rows[used], weight[used], followup[used]
        design = Design(self.columns, rows, weight, settings.recipe, scoring=scoring)
        fitted = for_ridge(design, 0 if scoring else MOST_TERMS // 2) if settings.method == "ridge" else design
        varying = np.flatnonzero((fitted.groups[1:] == Group.LINEAR) & (settings.varying and len(grid) > 1))
        check_size(len(grid) + len(design.groups) + len(varying), 1, len(grid) + len(fitted.groups) + len(varying))
        found = HazardFit(design, fitted, grid, settings.link, varying)
        for cause in range(1, (causes or followup.cause.max()) + 1):
            last = grid.last_cells(followup, cause, settings.exposure)
            if settings.method == "ridge":
                self._ridge(found, last, weight, starts[cause - 1] if cause <= len(starts) else None)
            else:
                sample = HazardSample(design, grid, varying, last, weight, settings.link, settings.method == "ml")
                found.unshrunk.append(UnshrunkHazards(settings.method, sample, rows, stop=self.stop))
        return found

    def _ridge(
        self, found: HazardFit, last: tuple[Ints, Floats, np.ndarray], weight: Floats, start: RidgeFit | None
    ) -> None:
        design, bins, family = found.fitted, len(found.grid), LINKS[found.link]

        def likelihood(step: int) -> Likelihood:
            """Of every `step`th patient."""
            blocks, parts = range(0, len(weight), BLOCK * step), []
            for rows in (slice(first, first + BLOCK * step, step) for first in blocks):
                y, weights = cells(last[0][rows], last[1][rows], last[2][rows], weight[rows])
                matrix = design.matrix[1:, rows] if step == 1 else design.matrix[1:, rows].copy()
                periods = Periods(matrix, bins, found.grid.trend[: len(y)], found.varying)
                parts.append(family(periods, y.ravel(), weights.ravel(), rough=True, stale=STALE, fits=len(blocks)))
            return summed(parts, origin)

        groups = np.concatenate([np.full(bins, -1), design.groups[1:], np.full(len(found.varying), Group.TIME)])
        # The intercepts are measured from the life table, which is where the fit starts and where their penalty is 0.
        origin = np.zeros(len(groups))
        origin[:bins] = family.link(life_table(*last, weight, bins))
        names = [*map(str, range(bins)), *(f"+{name}" for name in term_names(design.names, found.varying))]
        free, step = (groups < 0).astype(float), min(len(weight) // (20 * len(groups)), 10)
        if start is None and step > 3 and len(weight) > 2 * BLOCK:
            start = fit_ridge(likelihood(step), names, groups, 0 * origin, None, free, tolerance=len(groups) / 10)
        tolerance = TOLERANCE if len(weight) <= BLOCK else 2e-4  # the last step, of 0.014 standard errors, is taken
        found.ridges.append(
            fit_ridge(likelihood(1), names, groups, 0 * origin, start, BASELINE_PENALTY * free, tolerance)
        )
        found.origins.append(origin)

    @cached_property
    def _start(self) -> list[RidgeFit]:
        return self.fit(np.arange(len(self.followup)), np.ones(len(self.followup))).ridges
