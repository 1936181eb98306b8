"""Calibration as a few numbers: are the risks too high or too low, too extreme or too timid?"""

from dataclasses import asdict, dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from soundrisk import outcomes
from soundrisk.arrays import Floats
from soundrisk.estimate import LOG, Estimate
from soundrisk.metrics.ranking import ONE_OUTCOME
from soundrisk.solver.binomial import Binomial
from soundrisk.solver.newton import maximise


@dataclass(frozen=True)
class Calibration(Estimate):
    """The calibration slope, which is also this object's own estimate, and its companions.

    `joint_intercept` is fitted together with the slope. It is not `citl`, which holds the slope at 1.
    `clipped` counts the risks that were moved off exactly 0 or 1; their rows are kept.
    """

    slope: Estimate = field(default_factory=Estimate)
    joint_intercept: Estimate = field(default_factory=Estimate)
    citl: Estimate = field(default_factory=Estimate)
    oe: Estimate = field(default_factory=Estimate)
    clipped: int = 0


def calibration(y: ArrayLike, risk: ArrayLike, *, ci: bool = True) -> Calibration:
    """The calibration slope, calibration-in-the-large and O:E together."""
    y = outcomes.binary(y)
    risk = outcomes.risks(risk, len(y))
    intercept, slope = recalibration(y, outcomes.log_odds(risk), np.ones(len(y)), ci=ci)
    return Calibration(
        **asdict(slope),
        slope=slope,
        joint_intercept=intercept,
        citl=citl(y, risk, ci=ci),
        oe=oe(y, risk, ci=ci),
        clipped=outcomes.clipped(risk),
    )


def calibration_slope(y: ArrayLike, risk: ArrayLike, *, ci: bool = True) -> Estimate:
    """b in logit P(y) = a + b · logit(risk). Under 1 the risks are too extreme; over 1, too timid."""
    y = outcomes.binary(y)
    return recalibration(y, outcomes.log_odds(outcomes.risks(risk, len(y))), np.ones(len(y)), ci=ci)[1]


def citl(y: ArrayLike, risk: ArrayLike, *, ci: bool = True) -> Estimate:
    """Calibration-in-the-large: a in logit P(y) = a + logit(risk). Above 0 the risks are too low."""
    y = outcomes.binary(y)
    log_odds = outcomes.log_odds(outcomes.risks(risk, len(y)))
    if y.min() == y.max():
        return Estimate(reason=ONE_OUTCOME)
    ones = np.ones(len(y))
    return _fit(Binomial(ones[None], y, ones, log_odds), np.zeros(1), ci)[0]


def oe(y: ArrayLike, risk: ArrayLike, *, ci: bool = True) -> Estimate:
    """Observed events over expected ones. Above 1 the risks are too low."""
    y = outcomes.binary(y)
    observed, expected = y.sum(), outcomes.risks(risk, len(y)).sum()
    if not expected:
        return Estimate(reason="all risks are 0")
    ratio = float(observed / expected)
    if not ci:
        return Estimate(ratio)
    if y.min() == y.max():
        return Estimate(ratio, reason=f"{ONE_OUTCOME}, so there is no interval")
    return Estimate.on_scale(ratio, ratio * np.sqrt((1 - y.mean()) / observed), LOG)


def recalibration(y: Floats, log_odds: Floats, weight: Floats, *, ci: bool) -> list[Estimate]:
    """The intercept and the slope of the logistic regression of y on the log-odds. Weights must be positive."""
    events, others = log_odds.compress(y == 1), log_odds.compress(y == 0)
    if not (events.size and others.size):
        reason = ONE_OUTCOME
    elif np.ptp(log_odds) < 1e-6:
        reason = "all patients have the same risk"
    elif events.min() >= others.max() or events.max() <= others.min():
        reason = "the risks separate the outcomes, so the slope is infinite"
    else:
        return _fit(Binomial(np.array([np.ones(len(y)), log_odds]), y, weight), np.array([0.0, 1.0]), ci)
    return [Estimate(reason=reason)] * 2


def _fit(likelihood: Binomial, start: Floats, ci: bool) -> list[Estimate]:
    found = maximise(likelihood, start)
    if not found.converged:
        return [Estimate(reason="the fit did not converge")] * len(start)
    if not ci:
        return [Estimate(float(coef)) for coef in found.coef]
    return list(map(Estimate.wald, found.coef, np.sqrt(np.linalg.inv(found.point.information).diagonal())))
