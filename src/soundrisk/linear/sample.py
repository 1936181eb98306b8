"""The rows of one fit, with their design reduced to full rank."""

from functools import cached_property

import numpy as np

from soundrisk.arrays import Floats
from soundrisk.design import INTERCEPT, AnyDesign
from soundrisk.solver.binomial import Binomial
from soundrisk.solver.rank import collinear
from soundrisk.text import listing


class Sample:
    """`matrix` holds the `kept` terms. `collinear` names each of the others, with the terms that explain it."""

    def __init__(self, design: AnyDesign, y: Floats, weight: Floats, offset: Floats | None = None) -> None:
        self.design, self.y, self.weight, self.offset = design, y, weight, offset
        self.filled = design.filled
        self.remarks: dict[str, str] = {}  # on terms left out for another reason
        dropped = collinear(design.matrix)
        self.kept = np.array([term for term in range(len(design.matrix)) if term not in dropped])
        self.matrix = design.matrix[self.kept] if dropped else design.matrix
        self.collinear = {design.names[term]: [design.names[it] for it in others] for term, others in dropped.items()}

    @property
    def names(self) -> list[str]:
        return self.design.names

    @property
    def likelihood(self) -> Binomial:
        return Binomial(self.matrix, self.y, self.weight, self.offset)

    def every(self, values: Floats, fill: float) -> Floats:
        """From a value for each kept term to one for each term."""
        full = np.full(len(self.design.matrix), fill, dtype=float)
        full[self.kept] = values
        return full

    @cached_property
    def conversion(self) -> Floats:
        """Takes the kept terms' coefficients to the user's units."""
        return self.design.conversion()[np.ix_(self.kept, self.kept)]

    @cached_property
    def owners(self) -> list[str]:
        """The predictor of each term."""
        return [INTERCEPT, *(predictor.name for predictor in self.design.predictors for _ in predictor.terms)]

    @cached_property
    def counts(self) -> Floats:
        """For each term with two values, the patients and the events at the higher one. NaN for other terms."""
        return two_valued_counts(self.design.matrix, self.y, self.weight)


def two_valued_counts(matrix: Floats, y: Floats, weight: Floats) -> Floats:
    """As `Sample.counts`. The intercept has all the patients."""
    weights, counts = np.array([weight, weight * y]), np.full((2, len(matrix)), np.nan)
    counts[:, 0] = weights.sum(axis=1)
    width = max(2**16 // len(y), 1)
    for start in range(1, len(matrix), width):
        terms = matrix[start : start + width]
        upper = terms == terms.max(axis=1, keepdims=True)
        two_values = (upper ^ (terms == terms.min(axis=1, keepdims=True))).all(axis=1)
        counts[:, start : start + width] = np.where(two_values, weights @ upper.T, np.nan)
    return counts


def collinear_in_words(dropped: dict[str, list[str]]) -> str:
    """'b' (which follows from 'a'), and so on."""
    parts = (
        f"'{term}' (which follows from {listing(others, 4) or 'the intercept'})" for term, others in dropped.items()
    )
    return listing(parts, quote=False)
