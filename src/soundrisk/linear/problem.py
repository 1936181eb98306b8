"""One table and one set of settings, ready to be fitted on any of its rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import expit

from soundrisk.arrays import Floats, Ints
from soundrisk.design import Design, Equation, Group, Recipe, encode
from soundrisk.errors import FitError
from soundrisk.linear.ridge import RidgeFit, fit_ridge
from soundrisk.refitting import Refit
from soundrisk.solver.binomial import Binomial
from soundrisk.solver.newton import maximise


@dataclass(frozen=True)
class Fit:
    """A fitted model, with the design that it was fitted on."""

    design: Design
    equation: Equation
    penalties: dict[str, float]
    solution: RidgeFit | None = None


class Problem:
    """Both `LogisticRisk.fit` and validation's refits go through `fit`, so they cannot drift apart."""

    def __init__(self, table: pd.DataFrame, y: Floats, method: str, recipe: Recipe) -> None:
        self.columns = [encode(name, table[name]) for name in table.columns]
        self.y, self.method, self.recipe = y, method, recipe

    def fit(self, rows: Ints, weight: Floats, start: RidgeFit | None = None) -> Fit:
        """Learn the terms, the penalties and the coefficients from these rows alone."""
        y = self.y[rows]
        if not len(y) or y.min() == y.max():
            raise FitError("The training rows hold only one class of outcome.")
        design = Design(self.columns, rows, weight, self.recipe)
        if self.method == "ridge":
            ridge = fit_ridge(design, y, weight, np.zeros(len(y)), start)
            penalties = {group.name.lower(): float(ridge.tau[group] ** -2) for group in Group if group in design.groups}
            return Fit(design, design.equation(ridge.coef), penalties, ridge)
        likelihood = Binomial(design.matrix, y, weight)
        found = maximise(likelihood, likelihood.start(), max_steps=25)
        if not found.converged:
            raise FitError("Maximum likelihood has no finite estimate on these rows. Use method='ridge'.")
        return Fit(design, design.equation(found.coef), {})

    @cached_property
    def _start(self) -> RidgeFit | None:
        return self.fit(np.arange(len(self.y)), np.ones(len(self.y))).solution

    def __call__(self, train: Ints, counts: Floats, score: Ints | slice, *, warm: bool = False) -> Refit:
        fit = self.fit(train, counts, self._start if warm else None)
        return Refit(
            risk=expit(fit.design.log_odds(fit.equation, score)),
            unseen=fit.design.unseen(score),
            constant=[predictor.name for predictor in fit.equation.predictors if not predictor.varies],
            equation=fit.equation,
        )
