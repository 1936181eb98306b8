"""Calibration as a few numbers: are the risks too high or too low, too extreme or too timid?"""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from soundrisk import outcomes
from soundrisk.arrays import Floats
from soundrisk.endpoint import ByHorizon, endpoint
from soundrisk.estimate import LOG, Estimate
from soundrisk.metrics.cox import cox_slope
from soundrisk.metrics.ranking import ONE_OUTCOME
from soundrisk.solver.binomial import Binomial
from soundrisk.solver.newton import maximise

MANY = 5_000  # rows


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


def calibration(
    y: Any, risk: ArrayLike, *, horizon: float | None = None, cause: int | None = 1, ci: bool = True
) -> Calibration:
    """The calibration slope, calibration-in-the-large and O:E together."""
    truth = endpoint(y, risk, horizon, cause)
    risk = outcomes.risks(risk, len(truth))
    if isinstance(truth, ByHorizon):
        intercept = in_the_large = Estimate(reason="not defined for a time-to-event outcome: see oe")
        slope = calibration_slope(truth, risk, ci=ci)
    else:
        intercept, slope = recalibration(truth.y, outcomes.log_odds(risk), np.ones(len(truth)), ci=ci)
        in_the_large = citl(truth.y, risk, ci=ci)
    return Calibration(
        **asdict(slope),
        slope=slope,
        joint_intercept=intercept,
        citl=in_the_large,
        oe=oe(truth, risk, ci=ci),
        clipped=outcomes.clipped(risk),
    )


def calibration_slope(
    y: Any, risk: ArrayLike, *, horizon: float | None = None, cause: int | None = 1, ci: bool = True
) -> Estimate:
    """b in logit P(y) = a + b · logit(risk). Under 1 the risks are too extreme; over 1, too timid.

    At a `horizon` it is the Cox coefficient of log(−log(1 − risk)), or with competing causes Fine and Gray's.
    """
    truth = endpoint(y, risk, horizon, cause)
    risk = outcomes.risks(risk, len(truth))
    if isinstance(truth, ByHorizon):
        return Estimate(reason=truth.reason) if truth.reason else cox_slope(truth, risk, ci=ci)
    return recalibration(truth.y, outcomes.log_odds(risk), np.ones(len(truth)), ci=ci)[1]


def citl(y: Any, risk: ArrayLike, *, ci: bool = True) -> Estimate:
    """Calibration-in-the-large, for a yes/no outcome: a in logit P(y) = a + logit(risk). Above 0, risks are too low."""
    truth = endpoint(y, risk, None)
    log_odds = outcomes.log_odds(outcomes.risks(risk, len(truth)))
    if not (truth.events and truth.others):
        return Estimate(reason=ONE_OUTCOME)
    y, log_odds, weight = _condensed(truth.y, log_odds, np.ones(len(truth)))
    return _fit(Binomial(np.ones((1, len(y))), y, weight, log_odds), np.zeros(1), ci)[0]


def oe(y: Any, risk: ArrayLike, *, horizon: float | None = None, cause: int | None = 1, ci: bool = True) -> Estimate:
    """Observed events over expected ones. Above 1 the risks are too low. At a `horizon`, Aalen-Johansen observes."""
    truth = endpoint(y, risk, horizon, cause)
    expected = outcomes.risks(risk, len(truth)).mean()
    if truth.reason or not expected:
        return Estimate(reason=truth.reason or "all risks are 0")
    ratio = float(truth.rate / expected)
    if not ci:
        return Estimate(ratio)
    if not (truth.events and truth.others):
        return Estimate(ratio, reason=f"{ONE_OUTCOME}, so there is no interval")
    return Estimate.on_scale(ratio, ratio * np.sqrt((1 / truth.rate - 1) / truth.effective), LOG)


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
        found = _line(*_condensed(y, log_odds, weight), ci)
        steep = len(y) >= MANY and not abs(found[1].estimate) * _band(log_odds) < 0.1
        return _line(y, log_odds, weight, ci) if steep else found
    return [Estimate(reason=reason)] * 2


def _line(y: Floats, log_odds: Floats, weight: Floats, ci: bool) -> list[Estimate]:
    return _fit(Binomial(np.array([np.ones(len(y)), log_odds]), y, weight), np.array([0.0, 1.0]), ci)


def _band(log_odds: Floats) -> float:
    return min(np.ptp(log_odds) / 400, 1 / 48) + 1e-9


def _condensed(y: Floats, log_odds: Floats, weight: Floats) -> tuple[Floats, Floats, Floats]:
    """Many rows as two for each outcome and narrow band, with the same mean and variance. Fits move by about 10⁻⁸."""
    if len(y) < MANY:
        return y, log_odds, weight
    low, width = log_odds.min(), _band(log_odds)
    place = (log_odds - low) / width
    cell = place.astype(np.intp)
    place -= cell
    cell += cell + (y == 1)
    moment = weight * place
    sums = np.array([np.bincount(cell, it) for it in (weight, moment, moment * place)])
    total, first, second = sums[:, used := np.flatnonzero(sums[0])]
    centre, spread = used // 2 + first / total, np.sqrt(np.maximum(second / total - (first / total) ** 2, 0))
    return np.tile(used % 2.0, 2), low + width * np.append(centre - spread, centre + spread), np.tile(total / 2, 2)


def _fit(likelihood: Binomial, start: Floats, ci: bool) -> list[Estimate]:
    found = maximise(likelihood, start)
    if not found.converged:
        return [Estimate(reason="the fit did not converge")] * len(start)
    if not ci:
        return [Estimate(float(coef)) for coef in found.coef]
    return list(map(Estimate.wald, found.coef, np.sqrt(np.linalg.inv(found.point.information).diagonal()), strict=True))
