"""Ridge penalties chosen by marginal likelihood, one for each group of terms."""

import numpy as np

from soundrisk.arrays import Floats, Ints
from soundrisk.solver.newton import Point

PRIOR_SPREAD = 0.7  # of log τ
PATIENCE = 10  # steps of the solver
GROWTH = 0.7  # the most by which log τ rises in one of them


class EvidencePenalty:
    """Gives the terms of group g the prior N(0, τ_g²), with each τ_g at its posterior mode.

    The posterior is Laplace's marginal likelihood times a log-normal prior around `centre`. It is maximised on the
    quadratic that the solver has at hand, so choosing the penalties needs no pass over the patients.
    Terms of group −1 have only their `fixed` penalty.
    """

    def __init__(self, groups: Ints, centre: Floats, start: Floats | None, fixed: Floats | float) -> None:
        self.fixed = fixed
        self.member = (groups == np.arange(len(centre))[:, None]).astype(float)
        self.centre = np.log(centre)
        self.log_tau = self.centre if start is None else np.log(start)
        self.calls, self.change, self.reach = 0, np.zeros(len(centre)), np.ones(len(centre))

    @property
    def tau(self) -> Floats:
        """Each group's prior standard deviation; its penalty is 1/τ²."""
        return np.exp(self.log_tau)

    def __call__(self, point: Point) -> Floats:
        target, before = point.information @ point.coef + point.score, self.log_tau
        for _ in range(50):
            step = self._step(point.information, target)
            # The quadratic holds only nearby. For a rare group with many events it would let τ grow without end.
            step = np.minimum(step, before + GROWTH - self.log_tau)
            self.log_tau = self.log_tau + step
            if np.abs(step).max() < 0.05:  # the solver's later steps refine it
                break
        # One patient who sways a rare term can make τ and its coefficient chase each other round for ever. So in a
        # slow fit each turn halves the distance that τ may move.
        change, self.calls = self.log_tau - before, self.calls + 1
        if self.calls > PATIENCE:
            turned = change * self.change < 0
            self.reach = np.where(turned, np.minimum(self.reach, np.abs(change)) / 2, self.reach * 1.2)
            self.log_tau = before + np.clip(change, -self.reach, self.reach)
        self.change = change
        return self.strength()

    def strength(self) -> Floats:
        """Each term's penalty."""
        return np.exp(-2 * self.log_tau) @ self.member + self.fixed

    def _step(self, information: Floats, target: Floats) -> Floats:
        """One Newton step in log τ."""
        strength = self.strength()
        covariance = np.linalg.inv(information + np.diag(strength))
        coef = covariance @ target
        weighted = self.member * strength
        spread = weighted @ (coef**2 + covariance.diagonal())
        gradient = spread - self.member.sum(axis=1) - (self.log_tau - self.centre) / PRIOR_SPREAD**2
        pull = weighted * coef
        curvature = 2 * np.diag(spread) - 4 * pull @ covariance @ pull.T - 2 * weighted @ covariance**2 @ weighted.T
        # The evidence is not concave everywhere. Where it is not, the prior's curvature alone sets the step.
        sizes, axes = np.linalg.eigh(curvature)
        step = axes @ (gradient @ axes / (np.maximum(sizes, 0) + PRIOR_SPREAD**-2))
        return step / max(1.0, 2 * np.abs(step).max())
