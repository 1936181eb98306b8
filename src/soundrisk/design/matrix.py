"""The standardised design matrix of any subset or resample of a table.

Columns are coded once, as distinct values and a code per row. A fold then learns its terms from counts, evaluates
them on the distinct values, and spreads them over its rows by look-up: it never sorts or touches text again.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain, pairwise, starmap
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_numeric_dtype

from soundrisk.arrays import Floats, Ints
from soundrisk.columns import ANY_NOTATION, Rule, as_levels, as_numbers
from soundrisk.design.equation import Equation
from soundrisk.design.predictors import INTERCEPT, Categorical, Numeric, Predictor
from soundrisk.errors import DataError
from soundrisk.text import distinct

MAX_LEVELS = 1_000
MAX_TERMS, MAX_SOLVED = 100_000, 5_000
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


def check_size(terms: int, rows: int, solved: int) -> None:
    """Refuse a design past the limits, before it takes the memory. Time grows with the cube of the terms `solved`."""
    if terms > MAX_TERMS or solved > MAX_SOLVED or terms * rows > MAX_CELLS:
        raise DataError(
            f"The model would have {terms:,} terms on {rows:,} rows. The limits are {MAX_SOLVED:,} terms (or "
            f"{MAX_TERMS:,} for a network, and for ridge on about 1,000 rows or fewer), and {MAX_CELLS:,} for terms "
            "times rows. Use fewer predictors, fewer levels or no splines."
        )


@dataclass(frozen=True)
class _Block:
    """One column's part of a design: standardised terms = `scaling` · (basis − `centre`)."""

    centre: Floats
    scaling: Floats


class Design:
    """The terms learnt from the given rows, each counted `weight` times, and their matrix.

    Terms are centred. A 0/1 term keeps its unit step, and any other has a standard deviation of ½, so that one
    penalty suits them all. A spline's terms are made orthogonal to its linear term and to each other.
    """

    def __init__(
        self, columns: Sequence[Coded], rows: Ints, weight: Floats, recipe: Recipe, *, scoring: bool = False
    ) -> None:
        """Only a design for `scoring` keeps what `log_odds` needs, which can take as much memory as the matrix."""
        self.columns, learnt = columns, deque(learn_predictor(column, rows, weight, recipe) for column in columns)
        self.predictors = [predictor for predictor, _, _ in learnt]
        self.filled = {predictor.name: float(counts[-1]) for predictor, _, counts in learnt if counts[-1]}
        groups = [list(predictor.terms.values()) for predictor in self.predictors]
        self.groups = np.array([-1, *chain(*groups)])
        self.spans = list(starmap(slice, pairwise(accumulate(map(len, groups), initial=1))))
        narrowed = np.minimum(np.bincount(self.groups + 1), len(rows)).sum()  # see `wide`, which only ridge can use
        check_size(len(self.groups), len(rows), len(self.groups) if recipe.reference else int(narrowed))
        self.matrix = np.empty((len(self.groups), len(rows)))
        self.matrix[0] = 1
        self.blocks: list[_Block] = []
        self.bases: list[Floats] = []
        for column, span in zip(columns, self.spans, strict=True):
            predictor, codes, counts = learnt.popleft()
            basis = predictor.basis(column.values)
            block = _standardise(predictor, basis, counts, recipe)
            np.take(block.scaling @ (basis - block.centre[:, None]), codes, axis=1, out=self.matrix[span], mode="clip")
            self.blocks.append(block)
            self.bases += [basis] * scoring

    @cached_property
    def names(self) -> list[str]:
        """The intercept and every term, in the matrix's order."""
        return distinct([INTERCEPT, *(term for predictor in self.predictors for term in predictor.terms)])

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

    def log_odds(self, equation: Equation, rows: Ints | slice) -> Floats:
        """The equation's value for any rows of the coded table, trained on or not."""
        parts = zip(self.columns, self.bases, equation.slopes, strict=True)
        total = np.asarray(equation.intercept)[..., None]
        for column, basis, slopes in parts:
            # Summed term by term: a matrix product could round differently when other rows bring other values.
            total = total + (slopes[..., None] * basis).sum(axis=-2).take(column.codes[rows], axis=-1)
        return total


def unseen_levels(columns: Sequence[Coded], predictors: Sequence[Predictor], rows: Ints | slice) -> dict[str, int]:
    """For each column where it happens, how many of these rows have a level that no training row has."""
    counts = {
        column.name: int(np.count_nonzero((predictor.positions(column.values) == -2).take(column.codes[rows])))
        for column, predictor in zip(columns, predictors, strict=True)
        if isinstance(predictor, Categorical) and len(predictor.levels) < len(column.values) - 1
    }
    return {name: rows for name, rows in counts.items() if rows}


def learn_predictor(column: Coded, rows: Ints, weight: Floats, recipe: Recipe) -> tuple[Predictor, Ints, Floats]:
    """The predictor, the training rows' codes, and their count of each value."""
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
    return predictor, codes, counts


def _standardise(predictor: Predictor, basis: Floats, counts: Floats, recipe: Recipe) -> _Block:
    seen = np.flatnonzero(counts > 0)
    share = counts[seen] / counts[seen].sum()
    observed = basis.take(seen, axis=1)
    centre = observed @ share
    if isinstance(predictor, Categorical) and recipe.reference:
        centre[centre < 0.25] = 0  # such a term is well conditioned as it is, and its zeros save work
    scaling = np.eye(len(basis))
    if isinstance(predictor, Numeric) and predictor.varies:
        size = len(basis) - predictor.indicator
        if np.count_nonzero(counts[:-1]) == 2:
            scaling[0, 0] = 1 / np.ptp(observed[0])
        else:
            scaling[:size, :size] = _whitening((observed[:size] - centre[:size, None]) * np.sqrt(share)) / 2
    return _Block(centre, scaling)


def _whitening(terms: Floats) -> Floats:
    """The triangular matrix that makes the rows of `terms` orthonormal in turn. A row that adds nothing becomes 0."""
    products = terms @ terms.T
    result = np.eye(len(terms))
    for index, row in enumerate(result):
        row -= (result[:index] @ products[index]) @ result[:index]
        left = row @ products @ row
        row *= left**-0.5 if left > 1e-12 * products[index, index] else 0
    return result
