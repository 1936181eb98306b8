"""Linear estimators."""

from soundrisk.linear.base import LinearModel
from soundrisk.linear.logistic import LogisticRisk
from soundrisk.linear.separation import Separation, check_separation
from soundrisk.linear.survival import LinearSurvival

__all__ = ["LinearModel", "LinearSurvival", "LogisticRisk", "Separation", "check_separation"]
