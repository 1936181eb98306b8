"""Clinical risk models whose probabilities still hold at the next hospital."""

from typing import Any
lazy from importlib import import_module, metadata

from soundrisk.errors import DataError, DataWarning, FitError, SoundriskError

# Lazy, so that `soundrisk --help` loads neither pandas nor scikit-learn.
lazy from soundrisk.linear import LinearSurvival, LogisticRisk, check_separation
lazy from soundrisk.nn.estimators import NeuralRisk as NeuralRisk
lazy from soundrisk.nn.estimators import NeuralSurvival as NeuralSurvival
lazy from soundrisk.sizing import sample_size
lazy from soundrisk.store import load, save
lazy from soundrisk.studies import Study, Update, predict, study, update, validate

# The neural estimators are left out, so that `import *` and `help` work without torch.
__all__ = [
    "DataError",
    "DataWarning",
    "FitError",
    "LinearSurvival",
    "LogisticRisk",
    "SoundriskError",
    "Study",
    "Update",
    "check_separation",
    "load",
    "metrics",
    "predict",
    "sample_size",
    "save",
    "study",
    "update",
    "validate",
]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return metadata.version("soundrisk")
    if name in ("metrics", "nn"):
        return import_module(f"soundrisk.{name}")
    raise AttributeError(f"module 'soundrisk' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
