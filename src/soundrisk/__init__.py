"""Clinical risk models whose probabilities still hold at the next hospital."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from soundrisk import metrics
    from soundrisk.errors import DataError, DataWarning, FitError, SoundriskError
    from soundrisk.linear import LinearSurvival, LogisticRisk, check_separation
    from soundrisk.nn.estimators import NeuralRisk as NeuralRisk
    from soundrisk.nn.estimators import NeuralSurvival as NeuralSurvival
    from soundrisk.sizing import sample_size
    from soundrisk.store import load, save
    from soundrisk.studies import Study, Update, predict, study, update, validate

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

# Names are imported on first use, so that `soundrisk --help` loads neither pandas nor scikit-learn.
_HOMES = {
    "DataError": "errors",
    "DataWarning": "errors",
    "FitError": "errors",
    "LinearSurvival": "linear",
    "LogisticRisk": "linear",
    "NeuralRisk": "nn.estimators",
    "NeuralSurvival": "nn.estimators",
    "SoundriskError": "errors",
    "Study": "studies",
    "Update": "studies",
    "check_separation": "linear",
    "load": "store",
    "predict": "studies",
    "sample_size": "sizing",
    "save": "store",
    "study": "studies",
    "update": "studies",
    "validate": "studies",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("soundrisk")
    if name in ("metrics", "nn"):
        return import_module(f"soundrisk.{name}")
    if name in _HOMES:
        return getattr(import_module(f"soundrisk.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'soundrisk' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
