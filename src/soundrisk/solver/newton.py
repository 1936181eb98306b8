"""The one Newton solver: any likelihood, with or without a quadratic penalty."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from soundrisk.arrays import Floats

# The next step's squared length, in standard errors. That step is still taken, so the error left is far smaller.
TOLERANCE = 1e-11
FAR = 1e9  # a standardised coefficient, beyond which a likelihood's value is lost in rounding


@dataclass
class Point:
    """A likelihood at one set of coefficients. The derivatives wait until asked for: a rejected step needs none.

    Where a likelihood takes many sets at once, everything here has a leading axis for them.
    """

    coef: Floats
    value: Any
    derivatives: Callable[[], tuple[Floats, Floats]]
    noise: float = 0.0  # in the value, beyond that of double precision

    @cached_property
    def _derivatives(self) -> tuple[Floats, Floats]:
        found = self.derivatives()
        self.derivatives = lambda: found  # the old one holds arrays as long as the data
        return found

    @property
    def score(self) -> Floats:
        """The gradient."""
        return self._derivatives[0]

    @property
    def information(self) -> Floats:
        """Minus the Hessian, or a positive definite matrix close to it."""
        return self._derivatives[1]

    def solve(self, columns: Floats) -> Floats:
        """The inverse of the information times these. Of many sets, one with a singular information gets NaN."""
        try:
            return np.linalg.solve(self.information, columns).astype(float, copy=False)
        except np.linalg.LinAlgError:
            regular, solved = np.linalg.slogdet(self.information)[0] != 0, np.full(columns.shape, np.nan)
            solved[regular] = np.linalg.solve(self.information[regular], columns[regular])
            return solved


type Likelihood = Callable[[Floats], Point]
type Penalty = Callable[[Point], Floats]


def summed(parts: Sequence[Likelihood], origin: Floats) -> Likelihood:
    """The likelihood of blocks of patients, taken one at a time, with coefficients measured from `origin`."""

    def at(coef: Floats) -> Point:
        value, score, information = 0.0, np.zeros(len(coef)), np.zeros((len(coef), len(coef)))
        for point in (part(origin + coef) for part in parts):
            value, score, information = value + point.value, score + point.score, information + point.information
        return Point(coef, value, lambda: (score, information))

    return at


@dataclass(frozen=True)
class Maximum:
    """Where the solver stopped, and the last point that it evaluated."""

    coef: Floats
    point: Point
    converged: bool


def maximise(
    likelihood: Likelihood,
    start: Floats,
    *,
    penalty: Penalty | None = None,
    max_steps: int = 200,
    tolerance: float = TOLERANCE,
) -> Maximum:
    """Maximise the likelihood less ½ Σ λⱼβⱼ². `penalty` gives λ, and may choose it anew before each step."""
    point = likelihood(start)
    for _ in range(max_steps):
        strength = None if penalty is None else penalty(point)
        gradient, curvature = point.score, point.information
        if strength is not None:
            gradient, curvature = gradient - strength * point.coef, curvature + np.diag(strength)
        try:
            step: Floats = np.linalg.solve(curvature, gradient)
        except np.linalg.LinAlgError:
            break
        rise = float(step @ gradient)
        if not rise > -tolerance:  # rounding has swamped the curvature
            break
        if rise < tolerance:
            return Maximum(point.coef + step, point, converged=True)
        better = _line_search(likelihood, point, step, rise, strength)
        if better is None:
            break
        point = better
    return Maximum(point.coef, point, converged=False)


def _line_search(
    likelihood: Likelihood, point: Point, step: Floats, rise: float, strength: Floats | None
) -> Point | None:
    """Halve the step until it gains half of what the quadratic promised, rounding apart.

    Asking only for some gain would let a first step throw a small high-risk group far past its estimate.
    """

    def height(at: Point) -> float:
        return float(at.value if strength is None else at.value - strength @ at.coef**2 / 2)

    size = 1 + abs(float(point.value))  # about the number of terms in its sum, whose relative error grows with them
    floor = height(point) - size * min(1e-12 + 2e-15 * size, 1e-8) - point.noise
    # Where the information has underflowed, a step could be so long that the value at its end is mere rounding.
    if (length := np.sqrt(step @ step)) > 1e3 and (excess := length / (1e3 + 10 * np.linalg.norm(point.coef))) > 1:
        step, rise = step / excess, rise / excess
    for _ in range(50):
        trial = likelihood(point.coef + step)
        if height(trial) >= floor + rise / 4:
            return trial
        step, rise = step / 2, rise / 2
    return None
