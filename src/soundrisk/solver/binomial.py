"""The logistic likelihood."""

from typing import Any, Self

import numpy as np
from scipy.special import logit

from soundrisk.arrays import Floats
from soundrisk.solver.newton import Point
from soundrisk.solver.periods import Periods
from soundrisk.solver.products import Products

LARGE = 2e7  # multiplications in one information matrix, past which approximating it pays
STALE = 0.02  # no patient's weight changes by more than this share while the log-odds move less


def logistic_parts(eta: Floats) -> tuple[Floats, Floats, Floats]:
    """The risk p, its variance p(1 − p) and log(1 + exp(eta)), exact in both tails, from one exponential."""
    small = np.copysign(eta, -1)  # in place from here on: fresh memory costs more than the arithmetic
    np.exp(small, out=small)
    softplus = np.log1p(small)
    risk = np.maximum(eta, 0)
    softplus += risk
    np.maximum(small, eta >= 0, out=risk)
    divisor = small + 1
    risk /= divisor
    divisor *= divisor
    small /= divisor
    return risk, small, softplus


class Binomial:
    """The log-likelihood of outcomes in [0, 1], with frequency weights and an offset.

    It takes one set of coefficients, or a row for each of many. The value and the score are always exact, and they
    alone decide where the maximum lies. With `rough`, a large problem's information is summed in single precision
    and reused while the log-odds move by less than `stale`. `fits` is how many sets of coefficients to expect at once.
    """

    canonical = True  # the expected information is minus the Hessian

    def __init__(
        self,
        design: Floats | Products | Periods,
        y: np.ndarray,
        weight: Floats,
        offset: Floats | None = None,
        *,
        rough: bool = False,
        stale: float = STALE,
        fits: int = 1,
    ) -> None:
        self.exact = Products(design) if isinstance(design, np.ndarray) else design
        self.y, self.weight, self.offset, self.events = y, weight, offset, weight * y
        self.rough, self.stale = rough and self.exact.work * fits > LARGE, stale
        self.products = self.exact.single() if self.rough else self.exact
        self.guess: Floats | None = None  # serves once in place of a rough information
        self._last: tuple[Floats, Floats] | None = None

    def altered(self, y: np.ndarray | None = None, weight: Floats | None = None, **how: Any) -> Self:
        """The same model, with other outcomes or weights, or summed in another way."""
        data = self.y if y is None else y, self.weight if weight is None else weight
        other = type(self)(self.exact, *data, self.offset, **how)
        other.events = self.events if y is None and weight is None else other.events
        return other

    @staticmethod
    def link(risk: Floats) -> Floats:
        return logit(risk)

    @staticmethod
    def hazard(eta: Floats) -> Floats:
        """−log(1 − risk)."""
        return np.log1p(np.exp(-np.abs(eta))) + np.maximum(eta, 0)

    def start(self) -> Floats:
        """No slopes, and each intercept near its event rate."""
        shape, coef = (self.products.intercepts, -1), np.zeros(self.products.terms)
        total, events = self.weight.reshape(shape).sum(axis=1), self.events.reshape(shape).sum(axis=1)
        coef[: len(total)] = self.link((events + 0.5) / (total + 1))
        if self.offset is not None:
            coef[0] -= self.weight @ self.offset / total[0]
        return coef

    def __call__(self, coef: Floats) -> Point:
        eta, value, risk, precision = self.parts(coef)
        precision = self.observed(eta, risk, precision)
        return Point(
            coef, value, lambda: (self.products.backward(self.residual(eta, risk)), self._information(eta, precision))
        )

    def predictor(self, coef: Floats) -> Floats:
        eta = self.products.forward(coef)
        if self.offset is not None:
            eta += self.offset
        return eta

    def parts(self, coef: Floats) -> tuple[Floats, Any, Floats, Floats]:
        """The linear predictor, the log-likelihood, the risks, and each patient's weight in the information."""
        eta = self.predictor(coef)
        risk, precision, softplus = logistic_parts(eta)
        precision *= self.weight
        return eta, eta @ self.events - softplus @ self.weight, risk, precision

    def fisher(self, coef: Floats) -> Floats:
        """The expected information, in double precision."""
        return self.exact.gram(self.parts(coef)[3])

    def observed(self, eta: Floats, risk: Floats, precision: Floats) -> Floats:
        """Each patient's weight in minus the Hessian."""
        return precision

    def residual(self, eta: Floats, risk: Floats) -> Floats:
        """The log-likelihood's derivative by each linear predictor."""
        expected = self.weight * risk
        return np.subtract(self.events, expected, out=expected)

    def tilt(self, eta: Floats, risk: Floats) -> Floats:
        """The same for the logarithm of each weight in the information."""
        tilt = -2 * risk
        tilt += 1
        return tilt

    def bends(self, coef: Floats, paths: Floats) -> Floats:
        """For each path, minus the second derivative of the score along it."""
        eta, _, risk, precision = self.parts(coef)
        along = self.products.forward(paths)
        along *= along
        along *= precision * self.tilt(eta, risk)
        return self.products.backward(along)

    def _information(self, eta: Floats, precision: Floats) -> Floats:
        if not self.rough or eta.ndim > 1:
            return self.products.gram(precision)
        if self.guess is not None:
            guess, self.guess = self.guess, None
            return guess
        if self._last is None or np.abs(eta - self._last[0]).max() > self.stale:
            self._last = eta, self.products.gram(precision)
        return self._last[1]
