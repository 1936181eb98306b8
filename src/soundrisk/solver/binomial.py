"""The logistic likelihood."""

import numpy as np

from soundrisk.arrays import Floats
from soundrisk.solver.newton import Point

BLOCK_CELLS = 2**17  # a block of the design and its weighted copy stay in the processor's cache
LARGE = 2e7  # multiplications in one information matrix, past which approximating it pays
STALE = 0.02  # no patient's weight changes by more than this share while the log-odds move less


def logistic_parts(eta: Floats) -> tuple[Floats, Floats, Floats]:
    """The risk p, its variance p(1 − p) and log(1 + exp(eta)), exact in both tails, from one exponential."""
    small = np.exp(-np.abs(eta))
    large = 1 / (1 + small)
    risk = np.maximum(small, eta >= 0) * large
    return risk, small * large * large, np.maximum(eta, 0) + np.log1p(small)


def gram(design: Floats, weight: Floats, dtype: type = np.float64) -> Floats:
    """design · diag(weight) · designᵀ, a block of patients at a time."""
    terms, rows = design.shape
    width = max(BLOCK_CELLS // terms, 1024)
    root: Floats = np.sqrt(weight).astype(dtype, copy=False)
    total = np.zeros((terms, terms))
    for start in range(0, rows, width):
        block: Floats = design[:, start : start + width].astype(dtype)
        block *= root[start : start + width]
        total += block @ block.T
    return total


class Binomial:
    """The log-likelihood of outcomes in [0, 1], with frequency weights and an offset.

    The value and the score are always exact, and they alone decide where the maximum lies. With `rough`, a large
    problem's information is summed in single precision and reused while the log-odds barely move.
    """

    def __init__(
        self, design: Floats, y: Floats, weight: Floats, offset: Floats | float = 0.0, *, rough: bool = False
    ) -> None:
        self.design, self.y, self.weight, self.offset = design, y, weight, offset
        self.rough = rough and design.size * len(design) > LARGE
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
            float(self.weight @ (self.y * eta - softplus)),
            lambda: (self.design @ (self.weight * (self.y - risk)), self._information(eta, variance)),
        )

    def _information(self, eta: Floats, variance: Floats) -> Floats:
        if not self.rough:
            return gram(self.design, self.weight * variance)
        if self._last is None or np.abs(eta - self._last[0]).max() > STALE:
            self._last = eta, gram(self.design, self.weight * variance, np.float32)
        return self._last[1]
