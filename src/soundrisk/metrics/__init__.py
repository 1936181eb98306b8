"""Scores for predicted risks, from any model.

Each takes `(y, risk, *, ci=True)` and returns an `Estimate`. What is undefined is NaN, with a `reason`.
"""

from soundrisk.estimate import Difference, Estimate
from soundrisk.metrics.accuracy import brier, log_loss, scaled_brier
from soundrisk.metrics.calibrating import Calibration, calibration, calibration_slope, citl, oe
from soundrisk.metrics.paired import compare
from soundrisk.metrics.ranking import auc, auc_within_site
from soundrisk.metrics.smoothing import CalibrationError, calibration_curve, ici

__all__ = [
    "Calibration",
    "CalibrationError",
    "Difference",
    "Estimate",
    "auc",
    "auc_within_site",
    "brier",
    "calibration",
    "calibration_curve",
    "calibration_slope",
    "citl",
    "compare",
    "ici",
    "log_loss",
    "oe",
    "scaled_brier",
]
