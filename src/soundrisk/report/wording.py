"""Figures as text, the same in the page, the charts and the terminal."""

from math import exp, isnan

from soundrisk.analyses.ratios import Ratio
from soundrisk.validation import Figure

NAMES = {
    "concordance": "C-index",
    "concordance_within_site": "Within-site C-index",
    "concordance_within_fold": "C-index within folds",
    "uno": "Uno’s C-index",
    "auc": "AUC",
    "auc_within_site": "Within-site AUC",
    "auc_within_fold": "AUC within folds",
    "slope_within_fold": "Slope within folds",
    "slope": "Calibration slope",
    "citl": "Calibration-in-the-large",
    "oe": "Observed / expected",
    "brier": "Brier score",
    "integrated_brier": "Integrated Brier score",
    "scaled_brier": "Scaled Brier score",
    "log_loss": "Log-loss",
    "ici": "Integrated calibration index",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
}
_FINE = ("brier", "integrated_brier", "log_loss", "ici")
NONE = "–"


def fixed(value: float, digits: int = 2) -> str:
    """So many decimals, with a true minus sign and no minus zero."""
    if isnan(value):
        return NONE
    return ">999" if value >= 1000 and digits > 1 else f"{value:z,.{digits}f}".replace("-", "−")


def estimate(figure: Figure, extra: int = 0) -> str:
    """The figure alone."""
    return fixed(figure.estimate, _digits(figure) + extra)


def interval(figure: Figure, extra: int = 0) -> str:
    """Its confidence interval, or nothing."""
    return _limits(figure.low, figure.high, _digits(figure) + extra)


def prediction(figure: Figure) -> str:
    """Its prediction interval, or nothing."""
    return _limits(figure.prediction_low, figure.prediction_high, _digits(figure))


def with_interval(figure: Figure, extra: int = 0) -> str:
    """0.82 (0.79 to 0.85)."""
    limits = interval(figure, extra)
    return estimate(figure, extra) + f" ({limits})" * bool(limits)


def at_site(figure: Figure, extra: int = 0) -> str:
    """0.71 (Zurich)."""
    return f"{estimate(figure, extra)} ({figure.group})"


def log_ratio(value: float) -> str:
    """The ratio, from its logarithm."""
    return _ratio(exp(value))


def ratio(line: Ratio) -> str:
    """1.52 (0.98 to 12.4)."""
    estimate, low, high = (_ratio(value) for value in (line.estimate, line.low, line.high))
    return f"{estimate} ({low} to {high})"


def p_value(p: float) -> str:
    """0.31, 0.004 or <0.001."""
    return "<0.001" if p < 0.001 else fixed(p, 3 if p < 0.1 else 2)


def _ratio(value: float) -> str:
    return "<0.01" if value < 0.005 else fixed(value, 0 if 99.5 < value < 999 else 1 if 9.95 < value < 999 else 2)


def _digits(figure: Figure) -> int:
    return 3 if figure.metric in _FINE else 2


def _limits(low: float, high: float, digits: int) -> str:
    return "" if isnan(low) else f"{fixed(low, digits)} to {fixed(high, digits)}"
