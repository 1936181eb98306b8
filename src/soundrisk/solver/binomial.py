"""The logistic likelihood."""

import numpy as np

from soundrisk.arrays import Floats
from soundrisk.solver.newton import Point
from soundrisk.solver.products import Products

LARGE = 2e7  # multiplications in one information matrix, past which approximating it pays
STALE = 0.02  # no patient's weight changes by more than this share while the log-odds move less


def logistic_parts(eta: Floats) -> tuple[Floats, Floats, Floats]:
    """The risk p, its variance p(1 − p) and log(1 + exp(eta)), exact in both tails, from one exponential."""
    small = np.exp(-np.abs(eta))
    large = 1 / (1 + small)
    risk = np.maximum(small, eta >= 0) * large
    return risk, small * large * large, np.maximum(eta, 0) + np.log1p(small)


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
        self.rough, self.stale = rough and design.size * len(design) * fits > LARGE, stale
        self.products = Products(design, np.float32 if self.rough else np.float64)
        self._last: tuple[Floats, Floats] | None = None

    def start(self) -> Floats:
        """No slopes, and an intercept near the event rate."""
        total = self.weight.sum()
        events = self.weight @ self.y
        coef = np.zeros(len(self.design))
        coef[0] = np.log((events + 0.5) / (total - events + 0.5)) - (self.weight * self.offset).sum() / total
        return coef

    def __call__(self, coef: Floats) -> Point:
        eta = coef @ self.design + self.offset
        risk, variance, softplus = logistic_parts(eta)
        return Point(
            coef,
            (self.y * eta - softplus) @ self.weight,
            lambda: (self.weight * (self.y - risk) @ self.design.T, self._information(eta, variance)),
        )

    def _information(self, eta: Floats, variance: Floats) -> Floats:
        if not self.rough or eta.ndim > 1:
            return self.products.gram(self.weight * variance)
        if self._last is None or np.abs(eta - self._last[0]).max() > self.stale:
            self._last = eta, self.products.gram(self.weight * variance)
        return self._last[1]
