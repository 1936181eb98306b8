"""The person-period design of a discrete hazard model, as products that never build it."""

from typing import Any

import numpy as np

from soundrisk.arrays import Floats, Ints
from soundrisk.solver.products import Products


class Periods:
    """What `Products` is to a design matrix. There is a cell for each bin k and patient i, bin by bin:

        aₖ + xᵢᵀβ + trendₖ · xᵢ[varying]ᵀγ

    The coefficients are a, β and γ in turn, and `design` has no intercept. Where nobody is at risk in the later bins,
    `trend` may be cut short of `intercepts`, and those bins have no cells.
    """

    def __init__(self, design: Floats, intercepts: int, trend: Floats, varying: Ints, dtype: type = np.float64) -> None:
        self.design, self.intercepts, self.trend, self.varying = design, intercepts, trend, varying
        self.patients = Products(design, dtype)
        self.bins, self.plain = slice(len(trend)), slice(intercepts, intercepts + len(design))
        self.trends = slice(self.plain.stop, None)
        self.terms, self.cells = self.plain.stop + len(varying), len(trend) * design.shape[1]
        self.powers = trend ** np.arange(3 if len(varying) else 1)[:, None]
        self.work = self.patients.work * len(self.powers)

    def single(self) -> Periods:
        """The same, with its information in single precision."""
        return Periods(self.design, self.intercepts, self.trend, self.varying, np.float32)

    def forward(self, coef: Floats) -> Floats:
        """Each cell's linear predictor."""
        slopes = np.zeros((*coef.shape[:-1], len(self.powers[:2]), len(self.design)))
        slopes[..., 0, :], slopes[..., -1, self.varying] = coef[..., self.plain], coef[..., self.trends]
        cells = self.powers[:2].T @ self._times(slopes, self.design)
        cells += coef[..., self.bins, None]
        return cells.reshape(*coef.shape[:-1], -1)

    def backward(self, values: Floats) -> Floats:
        """Σ values · x over the cells."""
        values, total = self._by_bin(values), np.zeros((*values.shape[:-1], self.terms))
        slopes = self._times(self.powers[:2] @ values, self.design.T)
        total[..., self.bins] = values @ np.ones(self.design.shape[1])
        total[..., self.plain], total[..., self.trends] = slopes[..., 0, :], slopes[..., -1, self.varying]
        return total

    def gram(self, weight: Floats) -> Floats:
        """Σ weight · x xᵀ over the cells."""
        weight, total = self._by_bin(weight), np.zeros((*weight.shape[:-1], self.terms, self.terms))
        bins, plain, trends, varying = self.bins, self.plain, self.trends, self.varying
        crossed = self._times(weight, self.design.T)
        total[..., bins, plain], total[..., bins, trends] = crossed, crossed[..., varying] * self.trend[:, None]
        # The trend lies within ±1. Raised by 1, its weights stay positive, as the fast product needs.
        raised = self.powers + np.array([0, 1, 0])[: len(self.powers), None]
        level, *tilted = map(self.patients.gram, np.moveaxis(raised @ weight, -2, 0))
        if tilted:
            total[..., plain, trends] = (tilted[0] - level)[..., varying]
        total += total.mT.copy()
        total[..., plain, plain] = level
        if tilted:
            total[..., trends, trends] = tilted[1][..., varying, :][..., varying]
        diagonal = np.arange(len(self.trend))
        total[..., diagonal, diagonal] = weight @ np.ones(self.design.shape[1])
        return total

    def quadratic(self, matrix: Floats) -> Floats:
        """xᵀ · matrix · x for each cell."""
        bins, plain, trends, varying = self.bins, self.plain, self.trends, self.varying
        spread = np.eye(len(self.design))[varying]
        crossed = matrix[..., bins, plain] + self.trend[:, None] * matrix[..., bins, trends] @ spread
        mixed = matrix[..., plain, trends] @ spread
        inner = matrix[..., plain, plain], mixed + mixed.mT, spread.T @ matrix[..., trends, trends] @ spread
        cells = self._times(2 * crossed, self.design)
        cells += self.powers.T @ np.stack([self.patients.quadratic(part) for part in inner[: len(self.powers)]], -2)
        cells += matrix.diagonal(0, -1, -2)[..., bins, None]
        return cells.reshape(*matrix.shape[:-2], -1)

    def columns(self, cells: Any) -> Floats:
        """The terms of a few cells, written out."""
        bins, patients = np.divmod(np.arange(self.cells)[cells], self.design.shape[1])
        own = self.design[:, patients]
        return np.vstack([np.eye(self.intercepts)[:, bins], own, own[self.varying] * self.trend[bins]])

    def _by_bin(self, values: Floats) -> Floats:
        return values.reshape(*values.shape[:-1], len(self.trend), -1)

    @staticmethod
    def _times(stack: Floats, matrix: Floats) -> Floats:
        """As one matrix product, where `@` would make one for each of the stack."""
        rows = int(np.prod(stack.shape[:-1]))
        return (stack.reshape(rows, stack.shape[-1]) @ matrix).reshape(*stack.shape[:-1], matrix.shape[1])
