"""Linear estimators."""

from soundrisk.linear.logistic import LogisticRisk

__all__ = ["LogisticRisk"]
