"""The logistic likelihood."""

from typing import Any

import numpy as np

from soundrisk.arrays import Floats
from soundrisk.solver.newton import Point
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

    def __init__(
        self,
        design: Floats,
        y: Floats,
        weight: Floats,
        offset: Floats | float = 0.0,
        *,
        rough: bool = False,
        stale: float = STALE,
        fits: int = 1,
    ) -> None:
        self.design, self.y, self.weight, self.offset = design, y, weight, offset
        self.events = weight * y
        self.rough, self.stale = rough and design.size * len(design) * fits > LARGE, stale
        self.products = Products(design, np.float32 if self.rough else np.float64)
        self.guess: Floats | None = None  # serves once in place of a rough information
        self._last: tuple[Floats, Floats] | None = None

    def start(self) -> Floats:
        """No slopes, and an intercept near the event rate."""
        total = self.weight.sum()
        events = self.events.sum()
        coef = np.zeros(len(self.design))
        coef[0] = np.log((events + 0.5) / (total - events + 0.5)) - (self.weight * self.offset).sum() / total
        return coef

    def __call__(self, coef: Floats) -> Point:
        eta, value, risk, precision = self.parts(coef)
        return Point(
            coef, value, lambda: ((self.events - self.weight * risk) @ self.design.T, self._information(eta, precision))
        )

    def parts(self, coef: Floats) -> tuple[Floats, Any, Floats, Floats]:
        """The log-odds, the log-likelihood, the risks, and each patient's weight in the information."""
        eta = coef @ self.design
        eta += self.offset
        risk, precision, softplus = logistic_parts(eta)
        precision *= self.weight
        return eta, eta @ self.events - softplus @ self.weight, risk, precision

    def bends(self, coef: Floats, paths: Floats) -> Floats:
        """For each path, minus the second derivative of the score along it."""
        _, _, risk, precision = self.parts(coef)
        along = paths @ self.design
        along *= along
        along *= precision * (1 - 2 * risk)
        return along @ self.design.T

    def _information(self, eta: Floats, precision: Floats) -> Floats:
        if not self.rough or eta.ndim > 1:
            return self.products.gram(precision)
        if self.guess is not None:
            guess, self.guess = self.guess, None
            return guess
        if self._last is None or np.abs(eta - self._last[0]).max() > self.stale:
            self._last = eta, self.products.gram(precision)
        return self._last[1]
