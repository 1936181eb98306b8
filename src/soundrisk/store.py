"""A model to and from a folder of JSON and safetensors. Loading runs no code. docs/files.md gives the format."""

import json
from dataclasses import asdict
from importlib import import_module
from importlib.metadata import version
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError
from sklearn.utils.validation import check_is_fitted

from soundrisk.columns import Rule
from soundrisk.conventions import Conventions
from soundrisk.design import Categorical, Numeric
from soundrisk.errors import DataError
from soundrisk.estimators import RiskModel, SurvivalModel
from soundrisk.files import sha256, write_folder
from soundrisk.inputs import note_columns

FORMAT = 2  # format 1 is the same, without networks
DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"
# Each estimator's package. They are imported by name, since only a network's needs torch.
_HOMES = frozendict(
    LogisticRisk="linear", LinearSurvival="linear", NeuralRisk="nn.estimators", NeuralSurvival="nn.estimators"
)
_PREDICTORS = {"numeric": Numeric, "categorical": Categorical}


def estimator_named(name: str) -> Any:
    """One of soundrisk's own classes."""
    return getattr(import_module(f"soundrisk.{_HOMES[name]}"), name)


def model_files(model: RiskModel) -> dict[str, bytes]:
    """The files of a saved model."""
    name = type(model).__name__
    if name not in _HOMES or type(model) is not estimator_named(name):
        raise DataError(f"Only soundrisk's own estimators can be saved, and not a {name}.")
    check_is_fitted(model, "conventions_")
    own, arrays = _saving(model).describe(model)
    description: dict[str, Any] = {
        "format": FORMAT,
        "written_by": f"soundrisk {version('soundrisk')}",
        "estimator": name,
        "settings": {name: _plain(value) for name, value in model.get_params().items()},
        "named_columns": hasattr(model, "feature_names_in_"),
        "predictors": [{"kind": type(part).__name__.lower(), **asdict(part)} for part in model.predictors_],
        **own,
        "conventions": asdict(model.conventions_),
    }
    if isinstance(model, SurvivalModel):
        description["horizon"] = model.horizon_
    else:
        description["classes"] = model.classes_.tolist()
    weights = safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in arrays.items()})
    description["sha256"] = _digest(description, weights)
    return {DESCRIPTION: json.dumps(description, indent=1, ensure_ascii=False).encode(), WEIGHTS: weights}


def _plain(setting: Any) -> Any:
    """As JSON takes it. Of the user's own encoder, only the name of its class."""
    if isinstance(setting, PathLike):
        return fspath(setting)
    return type(setting).__name__ if callable(setting) else np.asarray(setting).tolist()


def save(model: RiskModel, folder: str | PathLike[str]) -> None:
    """Save a fitted estimator into a folder that holds no model yet."""
    contents = model_files(model)
    for name in contents:
        if Path(folder, name).exists():
            raise DataError(f"'{Path(folder, name)}' exists, and will not be replaced. Choose another folder.")
    write_folder(Path(folder), contents)


def load(folder: str | PathLike[str], *, encoder: Any = None) -> Any:
    """Open a saved model: its own folder, or the results folder that holds it.

    No code is saved, so a network whose encoder is a torch module of your own needs one such as `encoder`.
    """
    home = next((place for place in (Path(folder), Path(folder, "model")) if (place / DESCRIPTION).is_file()), None)
    if home is None:
        raise DataError(f"There is no saved model in '{folder}'. Name the 'model' folder that a study wrote.")
    try:
        description = json.loads((home / DESCRIPTION).read_bytes())
        if description["format"] > FORMAT:
            raise DataError(
                f"The model in '{home}' has format {description['format']}, and this soundrisk reads up to {FORMAT}. "
                "Upgrade soundrisk."
            )
        weights = (home / WEIGHTS).read_bytes()
        if description.pop("sha256") != _digest(description, weights):
            raise ValueError("its checksum does not match")
        description["settings"] |= {} if encoder is None else {"encoder": encoder}
        return _rebuild(description, safetensors.numpy.load(weights))
    except DataError:
        raise
    except (
        AttributeError,
        FileNotFoundError,
        LookupError,
        RuntimeError,
        TypeError,
        ValueError,
        SafetensorError,
    ) as error:
        raise DataError(
            f"The model in '{home}' is damaged or has been edited ({error}). Restore it, or run the study again."
        ) from error


def _digest(description: dict[str, Any], weights: bytes) -> str:
    """Of the content, so that another line ending or indentation does no harm."""
    return sha256(json.dumps(description, sort_keys=True).encode() + weights)


def _rebuild(description: dict[str, Any], weights: dict[str, np.ndarray]) -> Any:
    if description["estimator"] not in _HOMES:
        raise ValueError("it names no estimator of soundrisk's")
    model = estimator_named(description["estimator"])(**description["settings"])
    predictors = [_PREDICTORS[part.pop("kind")](**part) for part in description["predictors"]]
    _saving(model).restore(model, predictors, description, weights)
    if isinstance(model, SurvivalModel):
        model.horizon_ = description["horizon"]
    else:
        model.classes_ = np.array(description["classes"])
    conventions = description["conventions"]
    rules = {name: Rule(**rule) for name, rule in conventions.pop("rules").items()}
    model.conventions_ = Conventions(**conventions, rules=rules)
    if names := [*(part.name for part in predictors), *filter(None, [model.image_column_])]:
        note_columns(model, names, named=description["named_columns"])
    return model


def _saving(model: RiskModel) -> Any:
    """The module that knows the rest of this kind of model. Only a network's needs torch."""
    return import_module({"linear": "soundrisk.linear.saving", "neural": "soundrisk.nn.saving"}[model.KIND])
