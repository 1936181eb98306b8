"""Linear estimators."""

from soundrisk.linear.logistic import LogisticRisk
from soundrisk.linear.separation import Separation, check_separation

__all__ = ["LogisticRisk", "Separation", "check_separation"]
