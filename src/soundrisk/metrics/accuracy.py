"""Proper scores: means of a loss for each patient."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from soundrisk import outcomes
from soundrisk.arrays import Floats
from soundrisk.endpoint import Endpoint, endpoint
from soundrisk.estimate import Z95, Estimate, standard_error
from soundrisk.metrics.ranking import ONE_OUTCOME


def brier(
    y: Any,
    risk: ArrayLike,
    *,
    horizon: float | None = None,
    cause: int | None = 1,
    ci: bool = True,
    conservative: bool = False,
) -> Estimate:
    """The mean squared difference between outcome and risk. Lower is better.

    A `conservative` standard error takes the censoring weights for known.
    """
    return _mean_loss(squared_errors, endpoint(y, risk, horizon, cause, conservative=conservative), risk, ci)


def log_loss(
    y: Any, risk: ArrayLike, *, horizon: float | None = None, cause: int | None = 1, ci: bool = True
) -> Estimate:
    """Minus the mean log-likelihood, in nats. Lower is better. Risks of exactly 0 or 1 are clipped."""
    return _mean_loss(surprises, endpoint(y, risk, horizon, cause), risk, ci)


def scaled_brier(
    y: Any, risk: ArrayLike, *, horizon: float | None = None, cause: int | None = 1, ci: bool = True
) -> Estimate:
    """1 − Brier / (the Brier score of these patients' own event rate). 0 is no gain, and 1 is perfect."""
    truth = endpoint(y, risk, horizon, cause)
    errors = truth.weight * squared_errors(truth.y, outcomes.risks(risk, len(truth)))
    if not (truth.events and truth.others):
        return Estimate(reason=truth.reason or ONE_OUTCOME)
    spread = truth.weight * squared_errors(truth.y, truth.rate)
    ratio = errors.mean() / spread.mean()
    if not ci:
        return Estimate(float(1 - ratio))
    found = Estimate.wald(1 - ratio, standard_error(truth.influence(errors - ratio * spread)) / spread.mean())
    return replace(found, high=min(found.high, 1.0))


def squared_errors(y: Floats, risk: Floats | float) -> Floats:
    """Each patient's part of the Brier score."""
    return (y - risk) ** 2


def surprises(y: Floats, risk: Floats) -> Floats:
    """Each patient's part of the log-loss."""
    return -np.log(np.maximum(np.abs(1 - y - risk), outcomes.RISK_FLOOR))


def mean_loss(mean: float, influence: Floats) -> Estimate:
    """With limits that stay above 0."""
    if len(influence) < 2:
        return Estimate(mean, reason="an interval needs two patients")
    se = standard_error(influence)
    return Estimate(mean, max(mean - Z95 * se, 0.0), mean + Z95 * se, se)


def _mean_loss(loss: Callable[[Floats, Floats], Floats], truth: Endpoint, risk: ArrayLike, ci: bool) -> Estimate:
    losses = truth.weight * loss(truth.y, outcomes.risks(risk, len(truth)))
    if truth.reason:
        return Estimate(reason=truth.reason)
    mean = float(losses.sum()) / len(losses)
    return mean_loss(mean, truth.influence(losses)) if ci else Estimate(mean)
