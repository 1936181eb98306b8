"""A model to and from a folder of JSON and safetensors. Loading runs no code. docs/files.md gives the format."""

import json
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

import soundrisk
from soundrisk.columns import Conventions, Rule
from soundrisk.design import INTERCEPT, Categorical, Equation, Numeric
from soundrisk.errors import DataError
from soundrisk.files import sha256, write_folder
from soundrisk.inputs import note_columns
from soundrisk.linear import LogisticRisk
from soundrisk.linear.unshrunk import NUMBERS, summary_table

FORMAT = 1
DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"
_PREDICTORS = {"numeric": Numeric, "categorical": Categorical}


def model_files(model: LogisticRisk) -> dict[str, bytes]:
    """The files of a saved model."""
    summary, inference = model.summary(), None
    arrays = {"coef": model.coef_[0], "intercept": model.intercept_}
    if "note" in summary:
        arrays |= {f"summary.{name}": summary[name].to_numpy().copy() for name in NUMBERS}
        inference = {"notes": summary["note"].tolist(), "log_likelihood": summary.attrs["log_likelihood"]}
    weights = safetensors.numpy.save(arrays)
    description = {
        "format": FORMAT,
        "written_by": f"soundrisk {soundrisk.__version__}",
        "estimator": "LogisticRisk",
        "settings": model.get_params(),
        "classes": model.classes_.tolist(),
        "named_columns": hasattr(model, "feature_names_in_"),
        "predictors": [{"kind": type(part).__name__.lower(), **asdict(part)} for part in model.equation_.predictors],
        "terms": model.term_names_,
        "penalties": model.penalties_,
        "collinear": model.collinear_,
        "offset": model.has_offset_,
        "summary": inference,
        "conventions": asdict(model.conventions_),
    }
    description["sha256"] = _digest(description, weights)
    return {DESCRIPTION: json.dumps(description, indent=1, ensure_ascii=False).encode(), WEIGHTS: weights}


def save(model: LogisticRisk, folder: str | PathLike[str]) -> None:
    """Save a fitted estimator into a folder that holds no model yet."""
    contents = model_files(model)
    for name in contents:
        if Path(folder, name).exists():
            raise DataError(f"'{Path(folder, name)}' exists, and will not be replaced. Choose another folder.")
    write_folder(Path(folder), contents)


def load(folder: str | PathLike[str]) -> LogisticRisk:
    """Open a saved model: its own folder, or the results folder that holds it."""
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
        return _rebuild(description, safetensors.numpy.load(weights))
    except DataError:
        raise
    except (FileNotFoundError, KeyError, TypeError, ValueError, SafetensorError) as error:
        raise DataError(
            f"The model in '{home}' is damaged or has been edited ({error}). Restore it, or run the study again."
        ) from error


def _digest(description: dict[str, Any], weights: bytes) -> str:
    """Of the content, so that another line ending or indentation does no harm."""
    return sha256(json.dumps(description, sort_keys=True).encode() + weights)


def _rebuild(description: dict[str, Any], weights: dict[str, np.ndarray]) -> LogisticRisk:
    predictors = [_PREDICTORS[part.pop("kind")](**part) for part in description["predictors"]]
    ends = np.cumsum([len(part.terms) for part in predictors])
    conventions = description["conventions"]
    rules = {name: Rule(**rule) for name, rule in conventions.pop("rules").items()}
    model = LogisticRisk(**description["settings"])
    model.classes_ = np.array(description["classes"])
    model.equation_ = Equation(predictors, float(weights["intercept"][0]), np.split(weights["coef"], ends[:-1]))
    model.penalties_ = description["penalties"]
    model.conventions_ = Conventions(**conventions, rules=rules)
    model.collinear_, model.has_offset_, model._summary = description["collinear"], description["offset"], None
    if description["summary"]:
        numbers = np.array([weights[f"summary.{name}"] for name in NUMBERS])
        model._summary = summary_table([INTERCEPT, *model.term_names_], numbers, **description["summary"])
    note_columns(model, [part.name for part in predictors], named=description["named_columns"])
    return model
