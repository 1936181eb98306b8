"""A table as a network's input: each column in a few numbers of unit size."""

from collections.abc import Collection, Iterable, Mapping, Sequence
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
LONGEST, BEND = 3.0, 0.3  # the step of a 0/1 input, and the SD of a bend
_RECIPE = Recipe(splines=False, indicators=True, reference=False)


@dataclass(frozen=True)
class Scale:
    """One predictor's inputs are (terms − `centre`) × `factor`. With `knots`, the last two are its rank and a bend."""

    centre: Sequence[float]
    factor: Sequence[float]
    knots: Sequence[float] = ()
    ranks: Sequence[float] = ()


@dataclass(frozen=True)
class Features:
    """The terms of a linear model without splines, each number's rank, which tames a skewed one, and its bend.

    A number outside the training range counts as the nearer end, so that no typing error can make a risk certain.
    """

    predictors: Sequence[Predictor]
    scales: Sequence[Scale]

    @classmethod
    def learn(cls, columns: Sequence[Coded], rows: Ints, weight: Floats, without: Collection[str] = ()) -> Self:
        """From these rows alone. The columns named in `without` get no inputs."""
        predictors, scales = [], []
        for column in columns:
            predictor, _, counts = learn_predictor(column, rows, weight, _RECIPE)
            predictor = type(predictor)(column.name) if column.name in without else predictor
            predictors.append(predictor)
            scales.append(_scale(predictor, column.values, counts))
        found = cls(predictors, scales)
        check_size(found.width, len(rows), 0)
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
    if not len(knots):
        return terms
    rank = np.interp(terms[0], knots, ranks) - 0.5
    return np.vstack([terms, rank, rank * rank])


def _scale(predictor: Predictor, values: Any, counts: Floats) -> Scale:
    seen, knots, ranks = np.flatnonzero(counts > 0), np.empty(0), np.empty(0)
    known = seen[seen < len(counts) - 1]
    if isinstance(predictor, Numeric) and predictor.varies and len(known) > 2:
        middles = (np.cumsum(counts[known]) - counts[known] / 2) / counts[known].sum()
        at = np.unique(np.searchsorted(middles[:-1], np.linspace(0, 1, RANKS)))
        knots, ranks = values[known[at]], middles[at]
    terms = _terms(
        predictor, values[seen] if isinstance(values, np.ndarray) else [values[it] for it in seen], knots, ranks
    )
    share = counts[seen] / counts[seen].sum()
    centre = terms @ share
    sd = np.sqrt((terms - centre[:, None]) ** 2 @ share)
    # Each input gets an SD of ½, unless that would take a rare level's step past LONGEST.
    factor = 1 / np.maximum(2 * sd, np.maximum(np.ptp(terms, axis=1) / LONGEST, 1e-300))
    if len(knots):
        factor[[0, -2, -1]] = np.array([0.5, 0.5, BEND]) / np.maximum(sd[[0, -2, -1]], [1e-300, 0.01, 0.01])
    return Scale(centre.tolist(), factor.tolist(), knots.tolist(), ranks.tolist())
