"""Firth's penalised likelihood: the log-likelihood plus half the log-determinant of the information."""

from functools import cached_property

import numpy as np

from soundrisk.arrays import Flags, Floats
from soundrisk.solver.binomial import Binomial
from soundrisk.solver.newton import Point
from soundrisk.solver.products import Products

MOST_EXACT = 150  # terms, since the exact Hessian takes their cube in memory
MOST_WRITTEN_OUT = 1e6  # values of a person-period design, which the exact Hessian needs
UNSURE = 25  # a variance of the log-odds
SLIGHT = 0.25  # a leverage per patient, below which the penalty adds little to the curvature


class Firth:
    """Takes one set of coefficients, or a row for each of many.

    Steps use the information, with ½ leverage added to each outcome of the patients who have much. That is always
    positive definite, but converges only linearly. With `exact`, which is for one set at a time, they use the Hessian
    where it is negative definite, at k times the cost.
    """

    def __init__(self, plain: Binomial, *, exact: bool = False) -> None:
        products = plain.products
        written_out = isinstance(products, Products) or products.cells * products.terms <= MOST_WRITTEN_OUT
        self.plain, self.exact = plain, exact and plain.canonical and written_out and products.terms <= MOST_EXACT
        self._last: tuple[Floats, Floats] | None = None

    def __call__(self, coef: Floats) -> FirthPoint:
        return FirthPoint(self, coef)

    def curvature(self, at: FirthPoint) -> Floats | None:
        """What the penalty adds to the information, unless that is slight."""
        if self.exact:
            if self._last and np.abs(at.eta - self._last[0]).max() < 0.02:
                return self._last[1]
            if (exact := self._exact_curvature(at)) is not None:
                self._last = at.eta, exact
                return exact
        weight = self.plain.weight
        swaying = np.flatnonzero(at.leverage.reshape(-1, len(weight)).max(axis=0) > SLIGHT * weight)
        if not swaying.size:
            return None
        extra = at.leverage[..., swaying] * at.precision[..., swaying] / weight[swaying]
        return Products(self.plain.products.columns(swaying)).gram(extra)

    def _exact_curvature(self, at: FirthPoint) -> Floats | None:
        design, tilt = self.plain.products.columns(slice(None)), 1 - 2 * at.risk
        weights = design * (at.precision * tilt)
        grams = self.plain.products.gram(np.concatenate([[at.leverage * (0.25 - 0.75 * tilt * tilt)], weights]))
        changes = at.covariance @ grams[1:]  # of the information along each coefficient, relative to itself
        curvature = grams[0] + changes.reshape(len(design), -1) @ changes.mT.reshape(len(design), -1).T / 2
        try:
            np.linalg.cholesky(at.fisher + curvature)
        except np.linalg.LinAlgError:
            return None
        return curvature


class FirthPoint(Point):
    """`fisher` is the plain information. Where that has underflowed, the value is −∞."""

    def __init__(self, likelihood: Firth, coef: Floats) -> None:
        self.likelihood, plain = likelihood, likelihood.plain
        self.eta, value, self.risk, self.precision = plain.parts(coef)
        self.fisher = plain.products.gram(self.precision)
        sign, size = np.linalg.slogdet(self.fisher)
        usable = (sign > 0) & (size > -600 * coef.shape[-1])
        if not usable.all():
            self.fisher = np.where(usable[..., None, None], self.fisher, np.eye(coef.shape[-1]))
            size = np.where(usable, size, -np.inf)
        self.coef, self.value, self.noise = coef, value + size / 2, 1e-4 * plain.rough

    @cached_property
    def _derivatives(self) -> tuple[Floats, Floats]:
        plain = self.likelihood.plain
        self.covariance: Floats = np.linalg.inv(self.fisher).astype(float, copy=False)
        self.leverage = plain.products.quadratic(self.covariance)  # so far, the variance of each patient's log-odds
        self.unsure = np.abs(self.leverage, out=self.leverage) > UNSURE
        self.leverage *= self.precision
        residual = plain.tilt(self.eta, self.risk)
        residual *= self.leverage
        residual /= 2
        residual += plain.residual(self.eta, self.risk)
        curvature = self.likelihood.curvature(self)
        del self.eta, self.risk, self.precision  # each as long as the data, and the next point needs the room
        return plain.products.backward(residual), self.fisher if curvature is None else self.fisher + curvature

    def solve(self, columns: Floats) -> Floats:
        return self.covariance @ columns if self.information is self.fisher else super().solve(columns)

    def sway(self) -> tuple[Floats, Flags]:
        """Each patient's hat value, which includes their weight, and whether their log-odds is very uncertain."""
        _ = self.score
        return self.leverage, self.unsure
