"""One set of settings, fitted once or on any rows of one table."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import expit

from soundrisk.arrays import Floats, Ints
from soundrisk.design import AnyDesign, Design, Equation, Recipe, encode, for_ridge
from soundrisk.design.matrix import unseen_levels
from soundrisk.linear.ridge import RidgeFit, fit_ridge
from soundrisk.linear.sample import Sample
from soundrisk.linear.unshrunk import Unshrunk
from soundrisk.refitting import Refit, check_outcomes
from soundrisk.solver.binomial import Binomial
from soundrisk.solver.newton import TOLERANCE

WARM_TOLERANCE = 1e-5  # a resample stops after a step of 0.003 standard errors


@dataclass(frozen=True)
class Fit:
    """A fitted model, by ridge or unshrunk."""

    equation: Equation
    penalties: dict[str, float] = field(default_factory=dict)
    ridge: RidgeFit | None = None
    unshrunk: Unshrunk | None = None


def fit(
    method: str,
    design: AnyDesign,
    rows: Ints,
    data: tuple[Floats, Floats, Floats | None],
    *,
    start: RidgeFit | None = None,
    stop: bool = False,
    whole: int = 0,
) -> Fit:
    """`data` is the outcome, weight and offset of these `rows`. Single fits and validation's refits both come here.

    A ridge fit of up to `whole` terms keeps them all, as each patient's interval needs.
    """
    check_outcomes(data[0], timed=False)
    if method == "ridge":
        own = for_ridge(design, whole)
        likelihood = Binomial(own.matrix, *data, rough=True)
        ridge = fit_ridge(
            likelihood,
            own.names,
            own.groups,
            likelihood.start(),
            start,
            tolerance=WARM_TOLERANCE if start else TOLERANCE,
        )
        return Fit(own.equation(ridge.coef), ridge.penalties, ridge)
    unshrunk = Unshrunk(method, Sample(design, *data), rows, stop=stop)
    return Fit(unshrunk.equation, unshrunk=unshrunk)


class Problem:
    """A table whose columns are coded once, for all the folds and resamples. `stop` is as in `Unshrunk`."""

    def __init__(self, table: pd.DataFrame, y: Floats, method: str, recipe: Recipe, *, stop: bool = False) -> None:
        self.columns = [encode(name, table[name]) for name in table.columns]
        self.y, self.method, self.recipe, self.stop = y, method, recipe, stop

    def __call__(
        self, train: Ints, counts: Floats, score: Ints | slice, *, warm: bool = False, times: Floats | None = None
    ) -> Refit:
        design, found = self._fit(train, counts, self._start if warm and self.method == "ridge" else None)
        separation = found.unshrunk and found.unshrunk.separation
        return Refit(
            risk=expit(design.log_odds(found.equation, score)),
            unseen=unseen_levels(self.columns, design.predictors, score),
            constant=[predictor.name for predictor in found.equation.predictors if not predictor.varies],
            equation=found.equation,
            separated=separation.condensed() if separation else None,
        )

    def _fit(self, rows: Ints, weight: Floats, start: RidgeFit | None = None) -> tuple[Design, Fit]:
        design = Design(self.columns, rows, weight, self.recipe, scoring=True)
        data = self.y[rows], weight, None
        return design, fit(self.method, design, rows, data, start=start, stop=self.stop)

    @cached_property
    def _start(self) -> RidgeFit | None:
        return self._fit(np.arange(len(self.y)), np.ones(len(self.y)))[1].ridge
