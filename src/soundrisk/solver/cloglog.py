"""The binomial likelihood under the complementary log-log link, whose coefficients are log hazard ratios."""

from typing import Any

import numpy as np

from soundrisk.arrays import Floats
from soundrisk.solver.binomial import Binomial


class Cloglog(Binomial):
    """The risk is 1 − exp(−exp(eta))."""

    canonical = False

    @staticmethod
    def link(risk: Floats) -> Floats:
        return np.log(-np.log1p(-risk))

    @staticmethod
    def hazard(eta: Floats) -> Floats:
        return np.exp(np.clip(eta, -200, 200))

    def parts(self, coef: Floats) -> tuple[Floats, Any, Floats, Floats]:
        eta = self.predictor(coef)
        hazard = self.hazard(eta)
        risk = -np.expm1(-hazard)
        some = np.flatnonzero(self.y)
        floored = np.minimum(eta[..., some] + 200, 0)
        value = (np.log(risk[..., some]) + floored) @ self.events[some] - hazard @ (self.weight - self.events)
        precision = 1 - risk
        precision *= self.weight
        precision *= hazard
        precision *= hazard
        precision /= risk
        return eta, value, risk, precision

    def observed(self, eta: Floats, risk: Floats, precision: Floats) -> Floats:
        hazard, some = self.hazard(eta), np.flatnonzero(self.y)
        ratio = hazard[..., some] / risk[..., some]
        hazard *= self.weight - self.events
        hazard[..., some] += self.events[some] * ratio * (1 - risk[..., some]) * np.maximum(ratio - 1, 0)
        return hazard

    def residual(self, eta: Floats, risk: Floats) -> Floats:
        return super().residual(eta, risk) * (self.hazard(eta) / risk)

    def tilt(self, eta: Floats, risk: Floats) -> Floats:
        return 2 - self.hazard(eta) / risk
