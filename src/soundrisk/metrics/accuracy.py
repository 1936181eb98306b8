"""Proper scores: means of a loss for each patient."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from soundrisk import outcomes
from soundrisk.arrays import Floats
from soundrisk.estimate import Estimate
from soundrisk.metrics.ranking import ONE_OUTCOME


def brier(y: ArrayLike, risk: ArrayLike, *, ci: bool = True) -> Estimate:
    """The mean squared difference between outcome and risk. Lower is better."""
    y = outcomes.binary(y)
    return _mean_loss(squared_errors(y, outcomes.risks(risk, len(y))), ci)


def log_loss(y: ArrayLike, risk: ArrayLike, *, ci: bool = True) -> Estimate:
    """Minus the mean log-likelihood, in nats. Lower is better. Risks of exactly 0 or 1 are clipped."""
    y = outcomes.binary(y)
    return _mean_loss(surprises(y, outcomes.risks(risk, len(y))), ci)


def scaled_brier(y: ArrayLike, risk: ArrayLike, *, ci: bool = True) -> Estimate:
    """1 − Brier / (the Brier score of these patients' own event rate). 0 is no gain, and 1 is perfect."""
    y = outcomes.binary(y)
    errors, spread = squared_errors(y, outcomes.risks(risk, len(y))), squared_errors(y, y.mean())
    if not spread.any():
        return Estimate(reason=ONE_OUTCOME)
    ratio = errors.mean() / spread.mean()
    if not ci:
        return Estimate(float(1 - ratio))
    found = Estimate.wald(1 - ratio, standard_error(errors - ratio * spread) / spread.mean())
    return replace(found, high=min(found.high, 1.0))


def squared_errors(y: Floats, risk: Floats | float) -> Floats:
    """Each patient's part of the Brier score."""
    return (y - risk) ** 2


def surprises(y: Floats, risk: Floats) -> Floats:
    """Each patient's part of the log-loss."""
    return -np.log(np.maximum(np.abs(1 - y - risk), outcomes.RISK_FLOOR))


def standard_error(values: Floats) -> float:
    """Of the mean; NaN for a single value."""
    return float(values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else np.nan


def _mean_loss(losses: Floats, ci: bool) -> Estimate:
    mean = float(losses.mean())
    if not ci:
        return Estimate(mean)
    if len(losses) < 2:
        return Estimate(mean, reason="an interval needs two patients")
    found = Estimate.wald(mean, standard_error(losses))
    return replace(found, low=max(found.low, 0.0))
