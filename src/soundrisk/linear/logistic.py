"""Logistic regression as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from soundrisk import inputs, outcomes
from soundrisk.arrays import Floats
from soundrisk.design import INTERCEPT, Equation, design_of
from soundrisk.errors import DataError
from soundrisk.estimators import YesNoModel
from soundrisk.linear.base import LinearModel
from soundrisk.linear.problem import Problem, fit
from soundrisk.linear.uncertainty import MOST_TERMS, Covariance, Uncertainty
from soundrisk.linear.unshrunk import Unshrunk


class LogisticRisk(YesNoModel, LinearModel):
    """Logistic regression for risks that hold in new patients.

    It takes a DataFrame as it comes, with text and gaps, and learns fills, knots, levels and penalties in `fit`.

    Parameters
    ----------
    method : {"ridge", "firth", "flic", "flac", "ml"}
        Ridge, with penalties chosen by marginal likelihood, gives the best risks. Firth's penalised likelihood gives
        odds ratios that stay finite under separation; FLIC and FLAC also correct its mean risk. Maximum likelihood
        raises `FitError` on separated data.
    splines : "auto", True or False
        A restricted cubic spline for each column with ten or more values. "auto" means with ridge only.
    indicators : "auto", True or False
        A term that marks the gaps of each column that has any. "auto" means with ridge only.

    Attributes
    ----------
    coef_ : array of shape (1, terms)
        In the user's units, in the order of `term_names_`.
    intercept_ : array of shape (1,)
    classes_ : the two labels; the second is the event.
    penalties_ : the ridge penalty of each group of terms.
    collinear_ : the terms that a method other than ridge left out, each with the earlier terms that explain it.
    equation_ : the coefficients with each column's fill, knots, levels and training range.
    """

    METHODS = ("ridge", "firth", "flic", "flac", "ml")

    def __init__(self, method: str = "ridge", *, splines: bool | str = "auto", indicators: bool | str = "auto") -> None:
        self.method = method
        self.splines = splines
        self.indicators = indicators

    def fit(self, X: Any, y: Any, *, site: Any = None, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit the model. Weights are frequencies, and an offset is added to the log-odds. `site` is not used."""
        recipe = self._recipe()
        table = inputs.training_table(X)
        classes, outcome = inputs.two_classes(y, table.rows)
        weight = inputs.frequencies(sample_weight, table.rows)
        shift = None if offset is None else inputs.per_row(offset, table.rows, "offset", 0.0)
        outcomes.same_patients(y, X, "X and y")
        rows = np.flatnonzero(weight)
        if len(rows) < table.rows:
            outcome, weight, shift = outcome[rows], weight[rows], None if shift is None else shift[rows]
        design = design_of(table, rows, weight, recipe)
        found = fit(self.method, design, rows, (outcome, weight, shift), whole=MOST_TERMS)
        self.classes_, self.equation_, self.penalties_ = classes, found.equation, found.penalties
        self.has_offset_ = offset is not None
        uncertainty = None
        if found.ridge and len(design.groups) <= MOST_TERMS:
            uncertainty = Uncertainty([Covariance(design.conversion(), found.ridge.precision)])
        self._finish(table, [found.unshrunk] if found.unshrunk else [], uncertainty)
        return self

    def refitter(
        self, X: pd.DataFrame, y: Floats, site: Any = None, *, patient: Any = None, compared: bool = False
    ) -> Problem:
        """For validation: these settings bound to one table, whose columns are then coded only once.

        In a model that is only `compared` with another, maximum likelihood on separated rows stops after 25 steps.
        """
        return Problem(X, y, self.method, self._recipe(), stop=compared)

    def decision_function(self, X: Any, *, offset: Any = None) -> Floats:
        """The log-odds of the event. Named columns may come in any order, and others are ignored."""
        check_is_fitted(self, "equation_")
        if self.has_offset_ and offset is None:
            raise DataError("This model was fitted with an offset, so it needs one to predict. Pass offset=..., or 0.")
        linear = self._outputs(X)
        return linear + inputs.per_row(offset, len(linear), "offset", 0.0)

    def adjusted(self, shifts: Floats, factors: Floats) -> Self:
        new, (factor,) = self._copy(factors), factors
        slopes = [factor * it for it in new.equation_.slopes]
        new.equation_ = Equation(new.predictors_, float(shifts[0, 0] + factor * new.equation_.intercept), slopes)
        return new

    def predict_interval(self, X: Any) -> Floats:
        if getattr(self, "has_offset_", False):
            raise DataError("A model that was fitted with an offset gives no intervals for its risks.")
        return super().predict_interval(X)

    def summary(self) -> pd.DataFrame:
        """The coefficients in the user's units, with 95% profile-likelihood limits and likelihood-ratio tests.

        Under ridge there is only `coef`: shrunk coefficients have no honest intervals or tests. The other methods
        work theirs out at the first call. docs/logistic.md describes the columns.
        """
        check_is_fitted(self, "equation_")
        if tables := self._settle():
            return tables[0].copy(deep=False)
        terms = pd.Index([INTERCEPT, *self.term_names_], name="term")
        return pd.DataFrame({"coef": np.append(self.intercept_, self.coef_)}, index=terms)

    @property
    def coef_(self) -> Floats:
        return np.concatenate(self.equation_.slopes)[None]

    @property
    def intercept_(self) -> Floats:
        return np.array([self.equation_.intercept])

    @property
    def term_names_(self) -> list[str]:
        return self.equation_.names

    def _reread(self, unshrunk: list[Unshrunk]) -> None:
        self.equation_ = unshrunk[0].equation
