"""The design of a table that holds plain numbers alone, with no gaps and no splines, built without coding it."""

from functools import cached_property

import numpy as np

from soundrisk.arrays import Floats
from soundrisk.design.equation import Equation
from soundrisk.design.matrix import check_size
from soundrisk.design.predictors import INTERCEPT, Group, Numeric


class NumbersDesign:
    """What `Design` gives for such a table when every row counts once, in a twentieth of the time."""

    def __init__(self, names: list[str], numbers: Floats) -> None:
        rows = len(numbers)
        check_size(len(names) + 1, rows, len(names) + 1)
        matrix = np.empty((len(names) + 1, rows))
        matrix[0] = 1
        for start in range(0, rows, 512):  # a block at a time, which the cache holds while it is turned
            matrix[1:, start : start + 512] = numbers[start : start + 512].T
        width = max(2**16 // rows, 1)
        parts = [_standardise(matrix[start : start + width]) for start in range(1, len(matrix), width)]
        fill, low, high, centre, scale = np.hstack(parts)
        self.predictors = list(map(Numeric, names, fill.tolist(), low.tolist(), high.tolist(), strict=True))
        self.filled: dict[str, float] = {}
        varies = low < high
        self.matrix = matrix if varies.all() else matrix[np.append(True, varies)]
        self.centre, self.scale, self.ends = centre[varies], scale[varies], np.cumsum(varies).tolist()

    @cached_property
    def names(self) -> list[str]:
        """The intercept and every term, in the matrix's order."""
        return [INTERCEPT, *(predictor.name for predictor in self.predictors if predictor.varies)]

    @property
    def groups(self) -> np.ndarray:
        """Each term's group of ridge penalty."""
        return np.array([-1, *[Group.LINEAR] * len(self.scale)])

    def conversion(self) -> Floats:
        """The matrix that takes coefficients of the standardised terms to the user's units."""
        conversion = np.diag(np.append(1, self.scale))
        conversion[0, 1:] = -self.centre * self.scale
        return conversion

    def equation(self, coef: Floats) -> Equation:
        """The model in the user's units."""
        slopes = coef[1:] * self.scale
        parts = [slopes[start:end] for start, end in zip([0, *self.ends], self.ends, strict=False)]
        return Equation(self.predictors, float(coef[0] - slopes @ self.centre), parts)


def _standardise(terms: Floats) -> Floats:
    """In place. Returns rows of each term's median, least and greatest value, mean, and factor."""
    rows = terms.shape[1]
    low, high, centre = terms.min(axis=1), terms.max(axis=1), terms.sum(axis=1) / rows
    upper = (terms == high[:, None]).sum(axis=1, dtype=np.uint32)
    varied = upper + (terms == low[:, None]).sum(axis=1, dtype=np.uint32) < rows
    fill = np.where(2 * upper > rows, high, np.where(2 * upper < rows, low, (low + high) / 2))
    ordered = terms[varied]  # selection is slow among ties, and two values need none
    ordered.partition(rows // 2)
    fill[varied] = (ordered[:, : (rows + 1) // 2].max(axis=1) + ordered[:, rows // 2]) / 2
    terms -= centre[:, None]
    spread = np.where(varied, 2 * np.sqrt(np.einsum("ij,ij->i", terms, terms) / rows), high - low)
    scale = 1 / np.where(spread > 0, spread, 1)
    terms *= scale[:, None]
    return np.array([fill, low, high, centre, scale])
