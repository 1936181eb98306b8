"""Held-out validation and bootstrap optimism for any estimator. Nothing here knows how a model is fitted."""

from soundrisk.validation.bootstrap import Bootstrap, bootstrap
from soundrisk.validation.figures import Figure, metrics_table
from soundrisk.validation.folds import Folds, make_folds
from soundrisk.validation.heldout import HeldOut, fit_clone, hold_out, refitter_for
from soundrisk.validation.scoring import Scores, differences, score

__all__ = [
    "Bootstrap",
    "Figure",
    "Folds",
    "HeldOut",
    "Scores",
    "bootstrap",
    "differences",
    "fit_clone",
    "hold_out",
    "make_folds",
    "metrics_table",
    "refitter_for",
    "score",
]
