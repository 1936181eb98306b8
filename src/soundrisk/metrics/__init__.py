"""Scores for predicted risks, from any model.

Most take `(y, risk, *, horizon=None, ci=True)` and return an `Estimate`. What is undefined is NaN, with a `reason`.
A time-to-event `y` is a DataFrame or dict with `event` and `time`, or scikit-survival's array.
"""

from soundrisk.estimate import ChiSquare, Difference, Estimate
from soundrisk.metrics.accuracy import brier, log_loss, scaled_brier
from soundrisk.metrics.c_index import Concordance, concordance
from soundrisk.metrics.calibrating import Calibration, calibration, calibration_slope, citl, oe
from soundrisk.metrics.decisions import net_benefit
from soundrisk.metrics.incidence import aalen_johansen, gnd_test, kaplan_meier, median_survival
from soundrisk.metrics.over_time import d_calibration, integrated_brier
from soundrisk.metrics.paired import compare
from soundrisk.metrics.ranking import auc, auc_within_site
from soundrisk.metrics.smoothing import CalibrationError, calibration_curve, ici

__all__ = [
    "Calibration",
    "CalibrationError",
    "ChiSquare",
    "Concordance",
    "Difference",
    "Estimate",
    "aalen_johansen",
    "auc",
    "auc_within_site",
    "brier",
    "calibration",
    "calibration_curve",
    "calibration_slope",
    "citl",
    "compare",
    "concordance",
    "d_calibration",
    "gnd_test",
    "ici",
    "integrated_brier",
    "kaplan_meier",
    "log_loss",
    "median_survival",
    "net_benefit",
    "oe",
    "scaled_brier",
]
