"""Logistic regression as a scikit-learn estimator."""

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from soundrisk import inputs
from soundrisk.arrays import Floats
from soundrisk.columns import Conventions
from soundrisk.design import Recipe
from soundrisk.errors import DataError
from soundrisk.linear.problem import Problem
from soundrisk.text import listing

METHODS = ("ridge", "ml")


class LogisticRisk(ClassifierMixin, BaseEstimator):
    """Logistic regression for risks that hold in new patients.

    It takes a DataFrame as it comes, with text and gaps, and learns fills, knots, levels and penalties in `fit`.

    Parameters
    ----------
    method : {"ridge", "ml"}
        Ridge with penalties chosen by marginal likelihood, or plain maximum likelihood.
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
    equation_ : the coefficients with each column's fill, knots, levels and training range.
    """

    __metadata_request__fit: ClassVar = {"site": True}

    def __init__(self, method: str = "ridge", *, splines: bool | str = "auto", indicators: bool | str = "auto") -> None:
        self.method = method
        self.splines = splines
        self.indicators = indicators

    def fit(self, X: Any, y: Any, *, site: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model. Weights are frequencies. `site` is accepted as by every soundrisk estimator, and not used."""
        recipe = self._recipe()
        table = inputs.training_table(self, X)
        classes, outcome = inputs.two_classes(y, len(table))
        weight = inputs.frequencies(sample_weight, len(table))
        rows = np.flatnonzero(weight)
        fit = Problem(table, outcome, self.method, recipe).fit(rows, weight[rows])
        self.classes_, self.equation_, self.penalties_ = classes, fit.equation, fit.penalties
        self.conventions_ = Conventions()
        return self

    def refitter(self, X: pd.DataFrame, y: Floats, site: Any = None) -> Problem:
        """For validation: these settings bound to one table, whose columns are then coded only once."""
        return Problem(X, y, self.method, self._recipe())

    def decision_function(self, X: Any) -> Floats:
        """The log-odds of the event. Named columns may come in any order, and others are ignored."""
        check_is_fitted(self, "equation_")
        names, needed = ([part.name for part in parts] for parts in (self.equation_.predictors, self.equation_.used))
        return self.equation_(inputs.new_table(self, X, names, needed), self.conventions_.rules)

    def predict_proba(self, X: Any) -> Floats:
        """A row for each patient: the probability of no event, and the risk."""
        log_odds = self.decision_function(X)
        return expit(np.column_stack([-log_odds, log_odds]))

    def predict(self, X: Any) -> np.ndarray:
        """The likelier label. Clinical decisions rarely turn at 50%: use `predict_proba`."""
        event = self.decision_function(X) > 0
        return self.classes_[event.astype(int)]

    def summary(self) -> pd.DataFrame:
        """The coefficients in the user's units. Shrunk coefficients have no honest intervals or tests."""
        check_is_fitted(self, "equation_")
        terms = pd.Index(["(Intercept)", *self.term_names_], name="term")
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

    def _recipe(self) -> Recipe:
        if self.method not in METHODS:
            raise DataError(f"There is no method {self.method!r}. The methods are {listing(METHODS)}.")
        ridge = self.method == "ridge"
        switches = {"splines": self.splines, "indicators": self.indicators}
        for name, value in switches.items():
            if value not in ("auto", True, False):
                raise DataError(f"{name} should be 'auto', True or False, not {value!r}.")
        splines, indicators = (ridge if value == "auto" else bool(value) for value in switches.values())
        return Recipe(splines, indicators, reference=not ridge)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags
