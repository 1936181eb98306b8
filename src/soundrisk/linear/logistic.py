"""Logistic regression as a scikit-learn estimator."""

import warnings
from typing import Any, ClassVar, Self, cast

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from soundrisk import inputs
from soundrisk.arrays import Floats
from soundrisk.cohort.codes import extreme_values
from soundrisk.columns import Conventions, Predictors, as_numbers
from soundrisk.design import INTERCEPT, Numeric, Recipe, design_of
from soundrisk.errors import DataError, DataWarning
from soundrisk.linear.problem import Problem, fit
from soundrisk.linear.sample import collinear_in_words
from soundrisk.linear.unshrunk import Unshrunk
from soundrisk.text import listing

METHODS = ("ridge", "firth", "flic", "flac", "ml")


class LogisticRisk(ClassifierMixin, BaseEstimator):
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

    __metadata_request__fit: ClassVar = {"site": True}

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
        shift = inputs.per_row(offset, table.rows, "offset", 0.0)
        rows = np.flatnonzero(weight)
        data = (outcome, weight, shift) if len(rows) == table.rows else (outcome[rows], weight[rows], shift[rows])
        found = fit(self.method, design_of(table, rows, data[1], recipe), rows, data)
        inputs.note_columns(self, table.names, named=table.named)
        self.classes_, self.equation_, self.penalties_ = classes, found.equation, found.penalties
        self.collinear_ = found.unshrunk.sample.collinear if found.unshrunk else {}
        self.conventions_, self.has_offset_ = Conventions(), offset is not None
        self._summary: Unshrunk | pd.DataFrame | None = found.unshrunk
        if found.unshrunk:
            self._warn(found.unshrunk, table)
        return self

    def refitter(self, X: pd.DataFrame, y: Floats, site: Any = None, *, compared: bool = False) -> Problem:
        """For validation: these settings bound to one table, whose columns are then coded only once.

        In a model that is only `compared` with another, maximum likelihood on separated rows stops after 25 steps.
        """
        return Problem(X, y, self.method, self._recipe(), stop=compared)

    def decision_function(self, X: Any, *, offset: Any = None) -> Floats:
        """The log-odds of the event. Named columns may come in any order, and others are ignored."""
        check_is_fitted(self, "equation_")
        if self.has_offset_ and offset is None:
            raise DataError("This model was fitted with an offset, so it needs one to predict. Pass offset=..., or 0.")
        names, needed = ([part.name for part in parts] for parts in (self.equation_.predictors, self.equation_.used))
        table = inputs.new_table(self, X, names, needed)
        return self.equation_(table, self.conventions_.rules) + inputs.per_row(offset, len(table), "offset", 0.0)

    def predict_proba(self, X: Any, *, offset: Any = None) -> Floats:
        """A row for each patient: the probability of no event, and the risk."""
        log_odds = self.decision_function(X, offset=offset)
        return expit(np.column_stack([-log_odds, log_odds]))

    def predict(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """The likelier label. Clinical decisions rarely turn at 50%: use `predict_proba`."""
        event = self.decision_function(X, offset=offset) > 0
        return self.classes_[event.astype(int)]

    def summary(self) -> pd.DataFrame:
        """The coefficients in the user's units, with 95% profile-likelihood limits and likelihood-ratio tests.

        Under ridge there is only `coef`: shrunk coefficients have no honest intervals or tests. The other methods
        work theirs out at the first call. docs/logistic.md describes the columns.
        """
        check_is_fitted(self, "equation_")
        if isinstance(fitted := self._summary, Unshrunk):
            self._summary, self.equation_ = fitted.table(), fitted.equation
        if self._summary is None:
            terms = pd.Index([INTERCEPT, *self.term_names_], name="term")
            return pd.DataFrame({"coef": np.append(self.intercept_, self.coef_)}, index=terms)
        return cast(pd.DataFrame, self._summary).copy(deep=False)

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

    def _warn(self, fitted: Unshrunk, table: Predictors) -> None:
        if self.collinear_:
            warnings.warn(f"Left out as collinear: {collinear_in_words(self.collinear_)}.", DataWarning, stacklevel=3)
        if fitted.firth and fitted.firth.delicate:
            for name in (part.name for part in self.equation_.used if isinstance(part, Numeric)):
                if notice := extreme_values(name, as_numbers(table.frame()[name])):
                    warnings.warn(str(notice), DataWarning, stacklevel=3)

    def __getstate__(self) -> dict[str, Any]:
        # Until its summary is worked out, a model holds its training rows. A pickle must not.
        if isinstance(getattr(self, "_summary", None), Unshrunk):
            self.summary()
        return super().__getstate__()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags
