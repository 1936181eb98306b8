"""From what the user names as a model to an estimator, with the validation that suits it."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
lazy from sklearn.compose import make_column_selector, make_column_transformer
lazy from sklearn.impute import SimpleImputer
lazy from sklearn.pipeline import Pipeline, make_pipeline
lazy from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from soundrisk.cohort import Cohort
from soundrisk.errors import DataError
from soundrisk.estimators import RiskModel, SurvivalModel
from soundrisk.store import estimator_named
from soundrisk.text import distinct, listing, suggestion
from soundrisk.validation import final_step


@dataclass(frozen=True)
class Kind:
    """The estimators for a yes/no outcome and for one with times, and how much validation they can afford."""

    estimators: tuple[str, str]
    folds: int
    resamples: int


_VERBATIM = ("encoder", "image")  # settings whose letter case matters
KINDS = {
    "linear": Kind(("LogisticRisk", "LinearSurvival"), folds=100, resamples=200),
    "neural": Kind(("NeuralRisk", "NeuralSurvival"), folds=10, resamples=0),
}


@dataclass(frozen=True)
class Model:
    """An unfitted estimator under its name in the outputs, with its most folds and its default number of resamples."""

    name: str
    estimator: Any
    folds: int = KINDS["linear"].folds
    resamples: int = 0
    spec: str | None = None  # what asks for it on the command line. None if it was added beside a robust one


def resolve(models: Any, *, timed: bool) -> list[Model]:
    """One model, a list of them, or a dict by name. Each is a spec such as 'linear:splines=false', or an estimator."""
    if isinstance(models, Mapping):
        pairs = [(str(name), model) for name, model in models.items()]
    else:
        pairs = [(_name(model), model) for model in (models if isinstance(models, list | tuple) else [models])]
    if not pairs:
        raise DataError("Name at least one model, such as 'linear'.")
    resolved: list[Model] = []
    for name, model in pairs:
        if any(name == earlier.name for earlier in resolved):
            raise DataError(f"Two models are named '{name}'. Drop one, or in Python give them as a dict by name.")
        estimator = _from_spec(model, timed) if isinstance(model, str) else model
        over_time = any(hasattr(final_step(estimator), it) for it in ("predict_risk", "predict_survival_function"))
        if over_time != timed:
            raise DataError(
                f"Model '{name}' is for a time-to-event outcome. Give time and horizon too."
                if over_time
                else f"Model '{name}' has no predict_risk or predict_survival_function for an outcome with times."
            )
        if not timed and not hasattr(estimator, "predict_proba"):
            raise DataError(f"Model '{name}' has no predict_proba, so it gives no risks. Pass a classifier that has.")
        if isinstance(estimator, RiskModel):
            kind = KINDS[estimator.KIND]
            resolved.append(Model(name, estimator, kind.folds, kind.resamples, _name(model)))
        else:
            resolved.append(Model(name, _prepared(estimator), spec=_name(model)))
    for robust in [it for it in resolved if _is_robust(it.estimator)]:
        plain = clone(robust.estimator).set_params(objective="erm", penalty="auto", training="auto")
        if not any(str(it.estimator.get_params()) == str(plain.get_params()) for it in resolved):
            name = distinct([*(it.name for it in resolved), _name(plain)])[-1]
            resolved.append(replace(robust, name=name, estimator=plain, spec=None))
    return resolved


def for_cohort(model: Model, cohort: Cohort, *, seed: int, progress: bool) -> Model:
    """The model, told the study's horizons and seed. One that cannot give this cohort's risks is refused."""
    final = final_step(model.estimator)
    if cohort.competing and not hasattr(final, "predict_risk"):
        raise DataError(f"Model '{model.name}' knows no competing causes, so its risks would be too high. Drop it.")
    if isinstance(final, SurvivalModel) and np.ndim(final.bins) and np.max(final.bins) < cohort.horizons[-1]:
        raise DataError(f"The bins of model '{model.name}' end before the horizon {cohort.horizons[-1]:g}.")
    if cohort.X.empty and getattr(model.estimator, "KIND", None) != "neural":
        raise DataError(f"Model '{model.name}' cannot read images. Name columns for it with --predictors, or drop it.")
    if _is_robust(model.estimator) and (cohort.site is None or len(cohort.site.categories) < 3):
        raise DataError(
            f"Model '{model.name}' compares two training sites or more, and one more is held out. Name a column with "
            "three sites or more as --site, or drop the objective."
        )
    if not isinstance(model.estimator, RiskModel):
        return model
    own = model.estimator.get_params()
    offered: dict[str, Any] = {"horizon": cohort.horizons, "random_state": seed}
    offered["image"] = cohort.images and cohort.images.column
    told: dict[str, Any] = {name: value for name, value in offered.items() if name in own and own[name] is None}
    if "progress" in own and not progress:
        told["progress"] = False
    return replace(model, estimator=clone(model.estimator).set_params(**told))


def _is_robust(estimator: Any) -> bool:
    return isinstance(estimator, RiskModel) and getattr(estimator, "objective", "erm") != "erm"


def _name(model: Any) -> str:
    if isinstance(model, str):
        return model.strip()
    if isinstance(model, RiskModel) and type(model).__name__ in KINDS[model.KIND].estimators:
        defaults = type(model)().get_params()
        changed = [_setting(key, it) for key, it in model.get_params().items() if str(it) != str(defaults[key])]
        return f"{model.KIND}:{','.join(changed)}".rstrip(":")
    return type(model[-1] if isinstance(model, Pipeline) else model).__name__


def _setting(key: str, value: Any) -> str:
    if key in _VERBATIM:
        return f"{key}={type(value).__name__ if callable(value) else value}"
    return f"{key}={np.asarray(value).tolist()}".lower()


def _from_spec(spec: str, timed: bool) -> Any:
    kind, _, rest = (part.strip() for part in spec.partition(":"))
    if kind.lower() not in KINDS:
        raise DataError(
            f"There is no model '{kind}'. Choose {listing(KINDS)}, with settings as in linear:splines=false."
        )
    estimator, other = (estimator_named(KINDS[kind.lower()].estimators[it])() for it in (timed, not timed))
    known = list(estimator.get_params())
    for setting in filter(None, re.split(r",(?![^\[]*\])", rest)):  # a comma within brackets belongs to a list
        name, equals, value = (part.strip() for part in setting.partition("="))
        if (key := name.lower()) not in known and key in other.get_params():
            outcome = "a yes/no outcome" if timed else "a time-to-event outcome, with --time and --horizon"
            raise DataError(f"Model '{spec}' cannot take '{key}' here. That setting is for {outcome}.")
        if key not in known or not equals:
            raise DataError(
                f"Model '{spec}' cannot take '{setting}'.{suggestion(key, known) * bool(equals)} "
                f"Write SETTING=VALUE, where the settings are {listing(known, len(known))}."
            )
        estimator.set_params(**{key: value if key in _VERBATIM else _value(value.lower())})
    return estimator


def _value(text: str) -> Any:
    """True, false, a number or a list, or else the text itself."""
    try:
        return json.loads(text)
    except ValueError:
        return text


def _prepared(estimator: Any) -> Any:
    """Another library's estimator, ready for text and gaps. A pipeline is trusted to deal with them itself."""
    parts = [estimator, *estimator.get_params().values()]
    if any(isinstance(part, RiskModel) for part in parts):
        return estimator
    as_text = FunctionTransformer(_as_text)
    if any(isinstance(part, Pipeline) for part in parts):
        return Pipeline([("text", as_text), ("model", estimator)])
    numbers = SimpleImputer(strategy="median", keep_empty_features=True)
    levels = make_pipeline(
        SimpleImputer(strategy="most_frequent", keep_empty_features=True),
        OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")), remainder=levels, verbose_feature_names_out=False
    )
    return Pipeline([("text", as_text), ("columns", columns.set_output(transform="pandas")), ("model", estimator)])


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    """Levels as plain text, which is what pipelines written for a table from read_csv select."""
    return table.astype(dict.fromkeys(table.select_dtypes(["category", "bool"]), "str"))
