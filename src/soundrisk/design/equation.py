"""A fitted linear predictor in the user's units: all that prediction needs."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from soundrisk.arrays import Floats, Ints
from soundrisk.columns import NO_RULE, Rule, as_levels, as_numbers
from soundrisk.design.predictors import Categorical, Predictor
from soundrisk.errors import DataWarning
from soundrisk.text import count, listing


@dataclass(frozen=True)
class Equation:
    """The intercept, and for each predictor the coefficients of its terms. A leading axis stands for many outputs."""

    predictors: Sequence[Predictor]
    intercept: Any
    slopes: Sequence[Floats]

    @property
    def names(self) -> list[str]:
        """Every term but the intercept."""
        return [term for predictor in self.predictors for term in predictor.terms]

    @property
    def used(self) -> list[Predictor]:
        """The predictors that have a term."""
        return [predictor for predictor in self.predictors if predictor.terms]

    def __call__(self, table: pd.DataFrame, rules: Mapping[str, Rule]) -> Floats:
        """The linear predictor, from raw columns under the predictors' names."""
        total = np.add.outer(self.intercept, np.zeros(len(table)))
        for predictor, slopes in zip(self.predictors, self.slopes, strict=True):
            if slopes.size:
                values, codes = read_column(predictor, table, rules)
                total += (slopes @ predictor.basis(values))[..., codes]
        return total


def read_column(predictor: Predictor, table: pd.DataFrame, rules: Mapping[str, Rule]) -> tuple[Any, Ints | slice]:
    """Its raw column as values for its `basis`, and each row's place among them."""
    column, rule = table[predictor.name], rules.get(predictor.name, NO_RULE)
    if not isinstance(predictor, Categorical):
        return as_numbers(column, rule), slice(None)
    levels = as_levels(column, rule.extended(Rule(keep=predictor.levels)))
    _warn_of_unseen(predictor, levels)
    return [*levels.categories, None], levels.codes


def _warn_of_unseen(predictor: Categorical, levels: pd.Categorical) -> None:
    unseen = predictor.positions([*levels.categories, None]) == -2
    rows = np.flatnonzero(unseen[levels.codes])
    if rows.size:
        warnings.warn(
            f"Column '{predictor.name}' holds {listing(levels.categories[unseen[:-1]])} in {count(rows.size, 'row')} "
            f"(the first is row {rows[0] + 1}), which the model has not seen. "
            f"It predicts for them as for '{predictor.fill}', the commonest level.",
            DataWarning,
            stacklevel=7,
        )
