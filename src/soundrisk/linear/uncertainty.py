"""The standard error of each patient's risk, from the curvature of the penalised likelihood at the fit."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from soundrisk.arrays import Floats, Ints
from soundrisk.columns import Rule
from soundrisk.design import Equation
from soundrisk.design.equation import read_column
from soundrisk.design.hazards import Hazards
from soundrisk.errors import DataWarning

MOST_TERMS = 2_000  # the covariance grows with their square
CELLS = 2**20


@dataclass(frozen=True, eq=False)
class Covariance:
    """`conversion` takes the fitted coefficients to those of all the terms, in the user's units."""

    conversion: Floats
    precision: Floats | None = None  # without one, `conversion` is the root itself

    @cached_property
    def root(self) -> Floats:
        """R, where the covariance is R Rᵀ. Unlike that, it keeps its accuracy for a column far from 0."""
        if self.precision is None:
            return self.conversion
        sizes, axes = np.linalg.eigh(self.precision.astype(float))
        return self.conversion @ (axes / np.sqrt(np.maximum(sizes, 1e-12 * sizes[-1])))[: self.conversion.shape[1]]


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """For each cause: the bins' intercepts, the terms, and then the changes over time of the `varying` ones."""

    causes: Sequence[Covariance]
    varying: Ints = field(default_factory=lambda: np.empty(0, np.intp))

    def scaled(self, factors: Floats) -> Uncertainty:
        return Uncertainty(
            [Covariance(it.root * by) for it, by in zip(self.causes, factors, strict=True)], self.varying
        )

    def of_log_odds(self, equation: Equation, table: pd.DataFrame, rules: Mapping[str, Rule]) -> Floats:
        """Of a logistic model's."""
        root = self.causes[0].root
        return np.concatenate(
            [np.linalg.norm(root[0] + x.T @ root[1:], axis=1) for x in _terms(equation, table, rules)]
        )

    def of_risks(self, hazards: Hazards, table: pd.DataFrame, rules: Mapping[str, Rule], times: Floats) -> Floats:
        """Patients by times, by the delta method. The causes' fits are independent."""
        slopes, found = np.hstack(hazards.linear.slopes), []
        for x in _terms(hazards.linear, table, rules):
            variance = np.zeros((x.shape[1], len(times)))
            for at, time in enumerate(times):
                for by_bin, cause in zip(hazards.gradient(slopes @ x, time), self.causes, strict=True):
                    gradient = np.vstack(
                        [by_bin, by_bin.sum(axis=0) * x, hazards.grid.trend @ by_bin * x[self.varying]]
                    )
                    variance[:, at] += ((gradient.T @ cause.root) ** 2).sum(axis=1)
            found.append(np.sqrt(variance))
        return np.concatenate(found)


def _terms(equation: Equation, table: pd.DataFrame, rules: Mapping[str, Rule]) -> Iterator[Floats]:
    """Terms by patients, a few at a time."""
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # the risks themselves have warned
        columns = [(it, *read_column(it, table, rules)) for it in equation.used]
    step = CELLS // (len(equation.names) + 30)
    for rows in (slice(start, start + step) for start in range(0, len(table), step)):
        parts = [
            it.basis(values[rows]) if isinstance(codes, slice) else it.basis(values)[:, codes[rows]]
            for it, values, codes in columns
        ]
        yield np.vstack([np.empty((0, len(table.index[rows]))), *parts])
