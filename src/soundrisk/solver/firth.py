"""Firth's penalised likelihood: the log-likelihood plus half the log-determinant of the information."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from soundrisk.arrays import Floats
from soundrisk.solver.binomial import Binomial, logistic_parts
from soundrisk.solver.newton import Point

MOST_EXACT = 150  # terms, since the exact Hessian takes their cube in memory
SLIGHT = 0.02  # a leverage per patient, below which the information is close enough to the Hessian


@dataclass
class FirthPoint(Point):
    """`fisher` is the plain information, without the penalty."""

    state: "_State" = field(kw_only=True)

    @property
    def fisher(self) -> Floats:
        return self.state.fisher

    @property
    def leverage(self) -> Floats:
        """The hat values, which include the weights."""
        return self.state.leverage


class Firth:
    """Takes one set of coefficients, or a row for each of many.

    Steps use the information of the data with ½ leverage added to each outcome. That is always positive definite, but
    converges only linearly. With `exact` they use the Hessian where it is negative definite, at k times the cost.
    """

    def __init__(self, plain: Binomial, *, exact: bool = False) -> None:
        self.plain, self.exact = plain, exact and len(plain.design) <= MOST_EXACT

    def __call__(self, coef: Floats) -> FirthPoint:
        state = _State(self.plain, coef)
        derivatives = state.exact_derivatives if self.exact else state.derivatives
        return FirthPoint(coef, state.value, derivatives, 1e-4 * self.plain.rough, state=state)


class _State:
    def __init__(self, plain: Binomial, coef: Floats) -> None:
        self.plain = plain
        eta = coef @ plain.design + plain.offset
        self.risk, self.variance, softplus = logistic_parts(eta)
        self.precision = plain.weight * self.variance
        self.fisher = plain.products.gram(self.precision)
        sign, size = np.linalg.slogdet(self.fisher)
        self.usable = (sign > 0) & (size > -600 * coef.shape[-1])
        self.value = np.where(self.usable, (plain.y * eta - softplus) @ plain.weight + size / 2, -np.inf)

    @cached_property
    def covariance(self) -> Floats:
        if not self.usable.all():
            self.fisher = np.where(self.usable[..., None, None], self.fisher, np.eye(self.fisher.shape[-1]))
        return np.linalg.inv(self.fisher).astype(float, copy=False)

    @cached_property
    def spread(self) -> Floats:
        """The variance of each patient's log-odds."""
        return np.abs(self.plain.products.quadratic(self.covariance))

    @cached_property
    def leverage(self) -> Floats:
        return self.precision * self.spread

    def score(self) -> Floats:
        plain = self.plain
        return (plain.weight * (plain.y - self.risk) + self.leverage * (0.5 - self.risk)) @ plain.design.T

    def derivatives(self) -> tuple[Floats, Floats]:
        score = self.score()
        if (self.leverage < SLIGHT * self.plain.weight).all():
            return score, self.fisher
        return score, self.plain.products.gram(self.precision + self.leverage * self.variance)

    def exact_derivatives(self) -> tuple[Floats, Floats]:
        """Of a single fit."""
        design, score = self.plain.design, self.score()
        weights = np.vstack(
            [self.leverage * (3 * self.variance - 0.5), design * (self.precision * (1 - 2 * self.risk))]
        )
        grams = self.plain.products.gram(weights)
        changes = self.covariance @ grams[1:]  # of log I, along each coefficient
        crossed = changes.reshape(len(design), -1) @ changes.mT.reshape(len(design), -1).T
        hessian = self.fisher + grams[0] + crossed / 2
        try:
            np.linalg.cholesky(hessian)
        except np.linalg.LinAlgError:
            return self.derivatives()
        return score, hessian
