"""What the linear estimators share."""

import copy
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from soundrisk import inputs
from soundrisk.arrays import Floats
from soundrisk.cohort.codes import extreme_values
from soundrisk.columns import Rule, as_numbers
from soundrisk.conventions import Conventions
from soundrisk.design import Equation, Numeric, Predictor, Recipe
from soundrisk.design.hazards import Hazards
from soundrisk.errors import DataWarning
from soundrisk.estimate import Z95
from soundrisk.estimators import RiskModel
from soundrisk.followup import as_times
from soundrisk.given import GivenTable
from soundrisk.linear.sample import collinear_in_words
from soundrisk.linear.uncertainty import MOST_TERMS, Uncertainty
from soundrisk.linear.unshrunk import Unshrunk
from soundrisk.text import listing


class LinearModel(RiskModel):
    """An unshrunk fit holds its training rows until `_settle` has worked out its tables."""

    KIND, BEYOND_RANGE = "linear", "each effect goes on as a straight line"
    METHODS: ClassVar[tuple[str, ...]]
    method: str
    equation_: Equation
    _tables: list[pd.DataFrame]
    _uncertainty: Uncertainty | None

    @property
    def predictors_(self) -> Sequence[Predictor]:
        return self.equation_.predictors

    def outputs(self, table: pd.DataFrame, rules: Mapping[str, Rule]) -> Floats:
        return self.equation_(table, rules)

    def _with_errors(
        self, table: pd.DataFrame, rules: Mapping[str, Rule], horizons: ArrayLike
    ) -> tuple[Floats, Floats]:
        self._settle()
        risks = self.risks(self.outputs(table, rules), horizons)
        if self._uncertainty is None:
            return risks, np.nan * risks
        if isinstance(hazards := getattr(self, "hazards_", None), Hazards):
            error = self._uncertainty.of_risks(hazards, table, rules, as_times(horizons))
            error /= np.maximum(risks * (1 - risks), 1e-300)
        else:
            error = self._uncertainty.of_log_odds(self.equation_, table, rules)[:, None]
        return risks, Z95 * self.conventions_.inflation**0.5 * error

    def _copy(self, factors: Floats) -> Self:
        """For `adjusted`, after which the tables of intervals and tests no longer hold."""
        self._settle()
        new = copy.copy(self)
        new._tables, new._uncertainty = [], self._uncertainty and self._uncertainty.scaled(factors)
        return new

    def _recipe(self) -> Recipe:
        ridge = self._choice("method", self.METHODS) == "ridge"
        return Recipe(self._switch("splines", ridge), self._switch("indicators", ridge), reference=not ridge)

    def _finish(self, table: GivenTable, unshrunk: list[Any], uncertainty: Uncertainty | None) -> None:
        self._uncertainty = uncertainty
        inputs.note_columns(self, table.names, named=table.named)
        self.conventions_, self._unshrunk, self._tables = Conventions(), unshrunk, []
        self.collinear_ = unshrunk[0].sample.collinear if unshrunk else {}
        if self.collinear_:
            warnings.warn(f"Left out as collinear: {collinear_in_words(self.collinear_)}.", DataWarning, stacklevel=3)
        if unshrunk and (constant := [it.name for it in self.equation_.predictors if not it.terms]):
            warnings.warn(f"Left out as constant or empty: {listing(constant)}.", DataWarning, stacklevel=3)
        if any(fit.firth and fit.firth.delicate for fit in unshrunk):
            for name in (part.name for part in self.equation_.used if isinstance(part, Numeric)):
                if notice := extreme_values(name, as_numbers(table.frame()[name])):
                    warnings.warn(str(notice), DataWarning, stacklevel=3)

    def _settle(self) -> list[pd.DataFrame]:
        """The unshrunk fits' tables. Working them out can move a fit to a higher maximum."""
        if unshrunk := getattr(self, "_unshrunk", None):
            self._tables = [fit.table() for fit in unshrunk]
            self._reread(unshrunk)
            if len(unshrunk[0].sample.names) <= MOST_TERMS:
                varying = getattr(unshrunk[0].sample, "varying", np.empty(0, np.intp))
                self._uncertainty = Uncertainty([fit.covariance for fit in unshrunk], varying)
            self._unshrunk = []
        return getattr(self, "_tables", [])

    def summary(self) -> pd.DataFrame:
        raise NotImplementedError

    def _reread(self, unshrunk: list[Unshrunk]) -> None:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        self._settle()  # a pickle must hold no training rows
        return super().__getstate__()
