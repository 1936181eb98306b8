"""What the linear estimators share."""

import warnings
from typing import Any, ClassVar

import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from soundrisk import inputs
from soundrisk.arrays import Floats
from soundrisk.cohort.codes import extreme_values
from soundrisk.columns import Conventions, Predictors, as_numbers
from soundrisk.design import Equation, Numeric, Recipe
from soundrisk.errors import DataError, DataWarning
from soundrisk.linear.sample import collinear_in_words
from soundrisk.linear.unshrunk import Unshrunk
from soundrisk.text import listing


class LinearModel(BaseEstimator):
    """An unshrunk fit holds its training rows until `_settle` has worked out its tables."""

    __metadata_request__fit: ClassVar = {"site": True}
    METHODS: ClassVar[tuple[str, ...]]
    method: str
    equation_: Equation
    _tables: list[pd.DataFrame]

    def _choice(self, name: str, choices: Any) -> str:
        if (value := getattr(self, name)) not in choices:
            raise DataError(f"There is no {name} {value!r}. The {name}s are {listing(choices)}.")
        return value

    def _switch(self, name: str) -> bool:
        """A setting that, left at "auto", is on with ridge only."""
        if (value := getattr(self, name)) not in ("auto", True, False):
            raise DataError(f"{name} should be 'auto', True or False, not {value!r}.")
        return self.method == "ridge" if value == "auto" else bool(value)

    def _recipe(self) -> Recipe:
        ridge = self._choice("method", self.METHODS) == "ridge"
        return Recipe(self._switch("splines"), self._switch("indicators"), reference=not ridge)

    def _finish(self, table: Predictors, unshrunk: list[Any]) -> None:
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

    def _linear(self, X: Any) -> Floats:
        check_is_fitted(self, "equation_")
        names, needed = ([part.name for part in parts] for parts in (self.equation_.predictors, self.equation_.used))
        return self.equation_(inputs.new_table(self, X, names, needed), self.conventions_.rules)

    def _settle(self) -> list[pd.DataFrame]:
        """The unshrunk fits' tables. Working them out can move a fit to a higher maximum."""
        if unshrunk := getattr(self, "_unshrunk", None):
            self._tables = [fit.table() for fit in unshrunk]
            self._reread(unshrunk)
            self._unshrunk = []
        return getattr(self, "_tables", [])

    def summary(self) -> pd.DataFrame:
        raise NotImplementedError

    def _reread(self, unshrunk: list[Unshrunk]) -> None:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        self._settle()  # a pickle must hold no training rows
        return super().__getstate__()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.target_tags.required = True
        return tags
