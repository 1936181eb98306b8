"""A table as a network's input: each column in a few numbers of unit size."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from soundrisk.arrays import Floats, Ints
from soundrisk.columns import Rule
from soundrisk.design.equation import read_column
from soundrisk.design.matrix import Coded, Recipe, check_size, learn_predictor
from soundrisk.design.predictors import Numeric, Predictor

RANKS = 32  # points of the curve from a value to its rank
_RECIPE = Recipe(splines=False, indicators=True, reference=False)


@dataclass(frozen=True)
class Scale:
    """Of one predictor. Its inputs are (terms − `centre`) × `factor`. With `knots`, the last term is its rank."""

    centre: Sequence[float]
    factor: Sequence[float]
    knots: Sequence[float] = ()
    ranks: Sequence[float] = ()


@dataclass(frozen=True)
class Features:
    """The terms of a linear model without splines, and each number's rank, which tames a skewed one.

    A number outside the training range counts as the nearer end, so that no typing error can make a risk certain.
    """

    predictors: Sequence[Predictor]
    scales: Sequence[Scale]

    @classmethod
    def learn(cls, columns: Sequence[Coded], rows: Ints, weight: Floats) -> Self:
        """From these rows alone."""
        predictors, scales = [], []
        for column in columns:
            predictor, _, counts = learn_predictor(column, rows, weight, _RECIPE)
            predictors.append(predictor)
            scales.append(_scale(predictor, column.values, counts))
        found = cls(predictors, scales)
        check_size(found.width, len(rows))
        return found

    @property
    def width(self) -> int:
        return sum(len(scale.centre) for scale in self.scales)

    def of_rows(self, columns: Sequence[Coded], rows: Ints | slice) -> np.ndarray:
        """Patients by inputs, for any rows of a coded table."""
        read = ((column.values, column.codes[rows]) for column, _, _ in self._used(columns))
        return self._matrix(read, len(columns[0].codes[rows]))

    def __call__(self, table: pd.DataFrame, rules: Mapping[str, Rule]) -> np.ndarray:
        """The same from raw columns under the predictors' names."""
        return self._matrix([read_column(it, table, rules) for it in self.predictors if it.terms], len(table))

    def _used(self, beside: Iterable[Any]) -> list[tuple[Any, Predictor, Scale]]:
        return [parts for parts in zip(beside, self.predictors, self.scales, strict=True) if parts[1].terms]

    def _matrix(self, read: Iterable[tuple[Any, Ints | slice]], rows: int) -> np.ndarray:
        matrix, start = np.empty((rows, self.width), np.float32), 0
        for (values, codes), (_, predictor, scale) in zip(read, self._used(self.scales), strict=True):
            inputs = (_terms(predictor, values, scale.knots, scale.ranks).T - scale.centre) * scale.factor
            matrix[:, start : (start := start + len(scale.centre))] = inputs.astype(np.float32)[codes]
        return matrix


def _terms(predictor: Predictor, values: Any, knots: Any, ranks: Any) -> Floats:
    if not (isinstance(predictor, Numeric) and predictor.varies):
        return predictor.basis(values)
    terms = predictor.basis(np.clip(values, predictor.low, predictor.high))
    return np.vstack([terms, np.interp(terms[0], knots, ranks)]) if len(knots) else terms


def _scale(predictor: Predictor, values: Any, counts: Floats) -> Scale:
    seen, knots, ranks = np.flatnonzero(counts > 0), np.empty(0), np.empty(0)
    known = seen[seen < len(counts) - 1]
    if isinstance(predictor, Numeric) and len(known) > 2:
        middles = (np.cumsum(counts[known]) - counts[known] / 2) / counts[known].sum()
        at = np.unique(np.searchsorted(middles[:-1], np.linspace(0, 1, RANKS)))
        knots, ranks = values[known[at]], middles[at]
    terms = _terms(
        predictor, values[seen] if isinstance(values, np.ndarray) else [values[it] for it in seen], knots, ranks
    )
    share = counts[seen] / counts[seen].sum()
    centre, factor = terms @ share, np.ones(len(terms))
    if len(knots):
        factor[[0, -1]] = 0.5 / np.sqrt((terms[[0, -1]] - centre[[0, -1], None]) ** 2 @ share)
    elif isinstance(predictor, Numeric) and predictor.varies:
        factor[0] = 1 / np.ptp(terms[0])
    return Scale(centre.tolist(), factor.tolist(), knots.tolist(), ranks.tolist())
