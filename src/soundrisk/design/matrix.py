"""The standardised design matrix of any subset or resample of a table.

Columns are coded once, as distinct values and a code per row. A fold then learns its terms from counts, evaluates
them on the distinct values, and spreads them over its rows by look-up: it never sorts or touches text again.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_numeric_dtype

from soundrisk.arrays import Floats, Ints
from soundrisk.columns import ANY_NOTATION, Rule, as_levels, as_numbers
from soundrisk.design.equation import Equation
from soundrisk.design.predictors import INTERCEPT, Categorical, Group, Numeric, Predictor
from soundrisk.errors import DataError

MAX_LEVELS = 1_000
MAX_TERMS = 5_000
MAX_CELLS = 1_500_000_000
_FEW_LEVELS = 20


@dataclass(frozen=True)
class Coded:
    """A column as its distinct values, the last of which is the gap, and each row's place among them."""

    name: str
    values: Any  # an array of sorted numbers, or a list of levels
    codes: Ints


@dataclass(frozen=True)
class Recipe:
    """Which kinds of term to build. `reference` leaves one level of each column without a term."""

    splines: bool
    indicators: bool
    reference: bool


def encode(name: str, column: pd.Series) -> Coded:
    """Code a column. Text is categorical, unless it spells many different numbers. Declared categories are all real."""
    kind = infer_dtype(column) if column.dtype == object else None
    if column.dtype.kind in "mM" or kind in ("date", "datetime", "time", "timedelta"):
        raise DataError(f"Column '{name}' holds dates or times. Turn it into a number, such as days since admission.")
    if not is_numeric_dtype(column.dtype) and kind not in ("floating", "integer", "mixed-integer-float", "decimal"):
        declared = isinstance(column.dtype, pd.CategoricalDtype)
        levels = as_levels(column, Rule(keep=list(column.cat.categories) if declared else []))
        labels = list(levels.categories)
        if declared or len(labels) <= _FEW_LEVELS or np.isnan(ANY_NOTATION.parse(labels)).mean() > 0.5:
            if len(labels) > MAX_LEVELS:
                raise DataError(
                    f"Column '{name}' has {len(labels):,} levels, and the limit is {MAX_LEVELS:,}. "
                    "Group its levels, or leave it out."
                )
            return Coded(name, [*labels, None], levels.codes.astype(np.intp) % (len(labels) + 1))
    values, codes = np.unique(np.append(as_numbers(column), np.nan), return_inverse=True)
    return Coded(name, values, codes[:-1])


def check_size(terms: int, rows: int) -> None:
    """Refuse a design past the limits, before it takes the memory."""
    if terms > MAX_TERMS or terms * rows > MAX_CELLS:
        raise DataError(
            f"The model would have {terms:,} terms on {rows:,} rows. The limits are {MAX_TERMS:,} "
            f"terms, and {MAX_CELLS:,} for terms times rows. Use fewer predictors, fewer levels or no splines."
        )


@dataclass(frozen=True)
class _Block:
    """One column's part of a design: standardised terms = `scaling` · (basis − `centre`)."""

    predictor: Predictor
    groups: list[Group]
    basis: Floats
    centre: Floats
    scaling: Floats
    codes: Ints  # of the training rows
    gaps: float  # among them


class Design:
    """The terms learnt from the given rows, each counted `weight` times, and their matrix.

    Terms are centred. A 0/1 term keeps its unit step, and any other has a standard deviation of ½, so that one
    penalty suits them all. A spline's terms are made orthogonal to its linear term and to each other.
    """

    def __init__(self, columns: Sequence[Coded], rows: Ints, weight: Floats, recipe: Recipe) -> None:
        self.columns = columns
        self.blocks = [_learn(column, rows, weight, recipe) for column in columns]
        self.groups = np.array([-1, *(group for block in self.blocks for group in block.groups)])
        ends = 1 + np.cumsum([len(block.groups) for block in self.blocks])
        self.spans = [slice(end - len(block.groups), end) for block, end in zip(self.blocks, ends, strict=True)]
        self.predictors = [block.predictor for block in self.blocks]
        self.filled = {block.predictor.name: block.gaps for block in self.blocks if block.gaps}
        check_size(len(self.groups), len(rows))
        self.matrix = np.empty((len(self.groups), len(rows)))
        self.matrix[0] = 1
        for block, span in zip(self.blocks, self.spans, strict=True):
            table = block.scaling @ (block.basis - block.centre[:, None])
            np.take(table, block.codes, axis=1, out=self.matrix[span], mode="clip")

    @cached_property
    def names(self) -> list[str]:
        """The intercept and every term, in the matrix's order."""
        return [INTERCEPT, *(term for block in self.blocks for term in block.predictor.terms)]

    def conversion(self) -> Floats:
        """The matrix that takes coefficients of the standardised terms to the user's units."""
        conversion = np.eye(len(self.groups))
        for block, span in zip(self.blocks, self.spans, strict=True):
            conversion[span, span], conversion[0, span] = block.scaling.T, -block.scaling @ block.centre
        return conversion

    def equation(self, coef: Floats) -> Equation:
        """The model in the user's units, from coefficients of the standardised terms."""
        slopes = [coef[span] @ block.scaling for block, span in zip(self.blocks, self.spans, strict=True)]
        intercept = coef[0] - sum(part @ block.centre for part, block in zip(slopes, self.blocks, strict=True))
        return Equation(self.predictors, float(intercept), slopes)

    def unseen(self, rows: Ints | slice) -> dict[str, int]:
        """For each column where it happens, how many of these rows have a level that no training row has."""
        counts = {
            column.name: int(np.count_nonzero((predictor.positions(column.values) == -2).take(column.codes[rows])))
            for column, predictor in zip(self.columns, (block.predictor for block in self.blocks), strict=True)
            if isinstance(predictor, Categorical) and len(predictor.levels) < len(column.values) - 1
        }
        return {name: rows for name, rows in counts.items() if rows}

    def log_odds(self, equation: Equation, rows: Ints | slice) -> Floats:
        """The equation's value for any rows of the coded table, trained on or not."""
        parts = zip(self.columns, self.blocks, equation.slopes, strict=True)
        total: Any = equation.intercept
        for column, block, slopes in parts:
            # Summed term by term: a matrix product could round differently when other rows bring other values.
            total = total + (slopes[:, None] * block.basis).sum(axis=0).take(column.codes[rows])
        return total


def _learn(column: Coded, rows: Ints, weight: Floats, recipe: Recipe) -> _Block:
    codes = column.codes.take(rows)
    counts = np.bincount(codes, weight, len(column.values)).astype(float, copy=False)
    predictor: Predictor
    if isinstance(column.values, list):
        predictor = Categorical.learn(
            column.name, column.values, counts, reference=recipe.reference, indicator=recipe.indicators
        )
    else:
        predictor = Numeric.learn(
            column.name, column.values, counts, spline=recipe.splines, indicator=recipe.indicators
        )
    basis = predictor.basis(column.values)
    groups = list(predictor.terms.values())
    seen = np.flatnonzero(counts > 0)
    share = counts[seen] / counts[seen].sum()
    observed = basis.take(seen, axis=1)
    centre = observed @ share
    if isinstance(predictor, Categorical) and recipe.reference:
        centre[centre < 0.25] = 0  # such a term is well conditioned as it is, and its zeros save work
    scaling = np.eye(len(groups))
    if isinstance(predictor, Numeric) and predictor.varies:
        size = len(groups) - predictor.indicator
        if np.count_nonzero(counts[:-1]) == 2:
            scaling[0, 0] = 1 / np.ptp(observed[0])
        else:
            scaling[:size, :size] = _whitening((observed[:size] - centre[:size, None]) * np.sqrt(share)) / 2
    return _Block(predictor, groups, basis, centre, scaling, codes, float(counts[-1]))


def _whitening(terms: Floats) -> Floats:
    """The triangular matrix that makes the rows of `terms` orthonormal in turn. A row that adds nothing becomes 0."""
    products = terms @ terms.T
    result = np.eye(len(terms))
    for index, row in enumerate(result):
        row -= (result[:index] @ products[index]) @ result[:index]
        left = row @ products @ row
        row *= left**-0.5 if left > 1e-12 * products[index, index] else 0
    return result
