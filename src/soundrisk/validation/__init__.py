"""Held-out validation and bootstrap optimism for any estimator. Nothing here knows how a model is fitted."""

from soundrisk.validation.bootstrap import Bootstrap, bootstrap
from soundrisk.validation.figures import Figure, metrics_table
from soundrisk.validation.folds import Folds, make_folds, no_folds
from soundrisk.validation.foreign import final_step, fit_clone
from soundrisk.validation.heldout import HeldOut, curve_times, hold_out
from soundrisk.validation.scoring import Scores, differences, judged, score
from soundrisk.validation.subgroups import Subgroups
from soundrisk.validation.tasks import Refitted, Shared

__all__ = [
    "Bootstrap",
    "Figure",
    "Folds",
    "HeldOut",
    "Refitted",
    "Scores",
    "Shared",
    "Subgroups",
    "bootstrap",
    "curve_times",
    "differences",
    "final_step",
    "fit_clone",
    "hold_out",
    "judged",
    "make_folds",
    "metrics_table",
    "no_folds",
    "score",
]
