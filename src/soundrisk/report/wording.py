"""Figures as text, the same in the page, the charts and the terminal."""

from math import isnan

from soundrisk.validation import Figure

NAMES = {
    "auc": "AUC",
    "auc_within_site": "Within-site AUC",
    "auc_within_fold": "AUC within folds",
    "slope_within_fold": "Slope within folds",
    "slope": "Calibration slope",
    "citl": "Calibration-in-the-large",
    "oe": "Observed / expected",
    "brier": "Brier score",
    "scaled_brier": "Scaled Brier score",
    "log_loss": "Log-loss",
    "ici": "Integrated calibration index",
}
_FINE = ("brier", "log_loss", "ici")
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


def _digits(figure: Figure) -> int:
    return 3 if figure.metric in _FINE else 2


def _limits(low: float, high: float, digits: int) -> str:
    return "" if isnan(low) else f"{fixed(low, digits)} to {fixed(high, digits)}"
