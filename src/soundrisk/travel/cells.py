"""The binomial likelihood cell by cell, under either link."""

import numpy as np

from soundrisk.arrays import Floats
from soundrisk.design.hazards import LINKS


def derivatives(link: str, eta: Floats, y: np.ndarray, weight: Floats) -> tuple[Floats, Floats, Floats]:
    """Each cell's weighted loss, its log-likelihood's derivative by `eta`, and its expected information."""
    rate = LINKS[link].hazard(np.clip(eta, -30, 30 if link == "logit" else 3.4))
    risk = -np.expm1(-rate)
    pull = weight if link == "logit" else weight * rate / risk
    information = pull * (1 - risk) * (risk if link == "logit" else rate)
    return weight * np.where(y, -np.log(risk), rate), pull * (y - risk), information
