"""A model to and from a folder of JSON and safetensors. Loading runs no code. docs/files.md gives the format."""

import json
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError
from sklearn.utils.validation import check_is_fitted

import soundrisk
from soundrisk.columns import Conventions, Rule
from soundrisk.design import Categorical, Equation, Numeric
from soundrisk.design.grid import Grid
from soundrisk.design.hazards import Hazards
from soundrisk.errors import DataError
from soundrisk.files import sha256, write_folder
from soundrisk.inputs import note_columns
from soundrisk.linear import LinearModel, LinearSurvival, LogisticRisk
from soundrisk.linear.unshrunk import NUMBERS, summary_table

FORMAT = 1
DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"
_ESTIMATORS = {"LogisticRisk": LogisticRisk, "LinearSurvival": LinearSurvival}
_PREDICTORS = {"numeric": Numeric, "categorical": Categorical}


def model_files(model: LinearModel) -> dict[str, bytes]:
    """The files of a saved model."""
    if type(model) not in _ESTIMATORS.values():
        raise DataError(f"Only soundrisk's own estimators can be saved, and not a {type(model).__name__}.")
    check_is_fitted(model, "equation_")
    tables, equation = model._settle(), model.equation_
    arrays = {"coef": np.hstack(equation.slopes), "intercept": np.atleast_1d(equation.intercept)}
    arrays |= {f"summary.{at}": table[list(NUMBERS)].to_numpy().T for at, table in enumerate(tables)}
    description: dict[str, Any] = {
        "format": FORMAT,
        "written_by": f"soundrisk {soundrisk.__version__}",
        "estimator": type(model).__name__,
        "settings": {name: np.asarray(value).tolist() for name, value in model.get_params().items()},
        "named_columns": hasattr(model, "feature_names_in_"),
        "predictors": [{"kind": type(part).__name__.lower(), **asdict(part)} for part in equation.predictors],
        "terms": equation.names,
        "penalties": model.penalties_,
        "collinear": model.collinear_,
        "summaries": [
            {"terms": it.index.tolist(), "notes": it["note"].tolist(), "log_likelihood": it.attrs["log_likelihood"]}
            for it in tables
        ],
        "conventions": asdict(model.conventions_),
    }
    if isinstance(model, LinearSurvival):
        hazards = model.hazards_
        arrays |= {"cuts": hazards.grid.cuts, "trend": hazards.grid.trend, "baseline": hazards.baseline}
        description |= {"horizon": model.horizon_, "link": hazards.link}
    else:
        description |= {"classes": model.classes_.tolist(), "offset": model.has_offset_}
    weights = safetensors.numpy.save({name: np.ascontiguousarray(array, float) for name, array in arrays.items()})
    description["sha256"] = _digest(description, weights)
    return {DESCRIPTION: json.dumps(description, indent=1, ensure_ascii=False).encode(), WEIGHTS: weights}


def save(model: LinearModel, folder: str | PathLike[str]) -> None:
    """Save a fitted estimator into a folder that holds no model yet."""
    contents = model_files(model)
    for name in contents:
        if Path(folder, name).exists():
            raise DataError(f"'{Path(folder, name)}' exists, and will not be replaced. Choose another folder.")
    write_folder(Path(folder), contents)


def load(folder: str | PathLike[str]) -> Any:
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


def _rebuild(description: dict[str, Any], weights: dict[str, np.ndarray]) -> Any:
    predictors = [_PREDICTORS[part.pop("kind")](**part) for part in description["predictors"]]
    ends = np.cumsum([len(part.terms) for part in predictors])
    conventions = description["conventions"]
    rules = {name: Rule(**rule) for name, rule in conventions.pop("rules").items()}
    model = _ESTIMATORS[description["estimator"]](**description["settings"])
    slopes = np.split(weights["coef"], ends[:-1], axis=-1)
    if isinstance(model, LinearSurvival):
        linear, grid = Equation(predictors, weights["intercept"], slopes), Grid(weights["cuts"], weights["trend"])
        model.hazards_ = Hazards(linear, grid, weights["baseline"], description["link"])
        model.horizon_ = description["horizon"]
    else:
        model.equation_ = Equation(predictors, float(weights["intercept"][0]), slopes)
        model.classes_, model.has_offset_ = np.array(description["classes"]), description["offset"]
    model.penalties_, model.collinear_ = description["penalties"], description["collinear"]
    model.conventions_ = Conventions(**conventions, rules=rules)
    model._tables = [
        summary_table(numbers=weights[f"summary.{at}"], **rest) for at, rest in enumerate(description["summaries"])
    ]
    note_columns(model, [part.name for part in predictors], named=description["named_columns"])
    return model
