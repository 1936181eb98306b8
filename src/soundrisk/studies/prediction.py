"""Risks for new patients from a saved model."""

import re
import warnings
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from soundrisk.arrays import Floats, Ints
from soundrisk.cohort import with_labels
from soundrisk.cohort.inheriting import causes_as_in
from soundrisk.columns import Rule, as_levels, find_column
from soundrisk.conventions import Conventions
from soundrisk.errors import DataError, DataWarning
from soundrisk.estimators import RiskModel, SurvivalModel
from soundrisk.files import csv_bytes, listed_files, write_folder
from soundrisk.followup import as_times
from soundrisk.settings import Reading
from soundrisk.store import load
from soundrisk.studies.keywords import Horizons, Values, as_horizons, as_mends
from soundrisk.studies.reading import Reader
from soundrisk.tables import READERS, Data, Table, read_table
from soundrisk.text import listing

_OWN_COLUMNS = ("row", "model", "horizon", "risk", "low", "high", "outside_range")


def predict(
    model: RiskModel | str | PathLike[str],
    data: Data,
    *,
    horizon: Horizons = None,
    missing: Values = None,
    keep: Values = None,
    recode: Values = None,
    **reading: Any,
) -> pd.DataFrame:
    """A risk for each row of a table or file, with 95% limits and a flag for a row outside the training range, as
    `soundrisk predict` writes them.

    The study's missing codes and recodings apply without being repeated. The keywords add to them.
    A time-to-event model gives a row for each `horizon`; by default, for each of the study's.
    """
    fitted = model if isinstance(model, RiskModel) else load(model)
    reader = Reader(fitted, as_mends(missing, keep, recode), Reading.of(reading, predict.__annotations__))
    conventions, horizons = fitted.conventions_, horizons_for(fitted, as_horizons(horizon))
    labels = [name for name in (conventions.id, conventions.site) if name]
    table = read_table(data, reader.reading, names=reader.needed, text=[*labels, *reader.text])
    X = reader.read(table)
    for remark in reader.remarks(X):
        warnings.warn(remark, DataWarning, stacklevel=2)
    risks, low, high = fitted.risks_with_limits(X, {}, horizons)
    outside = np.any([reader.blank(X), *reader.outside(X).values()], axis=0) * 1

    added, known = reader.rules(table), {name: table.column(table.find(name, "")) for name in reader.paths}
    for name in filter(None, (conventions.id, conventions.site, conventions.outcome, conventions.time)):
        if found := find_column(name, table.names):
            known[name] = _carried(table, found, name, conventions, added[found])
    tables = [
        risk_table(np.arange(len(X)), known, conventions.model, time, risks[:, at]).assign(
            low=low[:, at], high=high[:, at], outside_range=outside
        )
        for at, time in enumerate(horizons or [np.nan])
    ]
    return pd.concat(tables, ignore_index=True)


def horizons_for(model: RiskModel, asked: list[float]) -> list[float]:
    """Those asked for, if the model reaches them, or else its study's. A yes/no outcome has none."""
    if isinstance(model, SurvivalModel):
        horizons = asked or list(model.conventions_.horizons) or [model.horizon_]
        return model.hazards_.within(as_times(horizons, "horizon")).tolist()
    if asked:
        raise DataError("This model is for a yes/no outcome, so it takes no horizon.")
    return []


def risk_table(rows: Ints, known: Mapping[str, Any], model: str, horizon: float, risk: Floats) -> pd.DataFrame:
    """The layout of every file of predictions. `known` holds the ID, site, outcome and time under the user's names."""
    own = {f"{name} (data)" if name in _OWN_COLUMNS else name: values for name, values in known.items()}
    return pd.DataFrame({"row": rows + 1, **own, "model": model, "horizon": horizon, "risk": risk})


def write_predictions(predictions: pd.DataFrame, path: Path) -> None:
    """Write the file whole. Only an earlier file of predictions is replaced."""
    if path.is_dir():
        raise DataError(f"'{path}' is a folder. Give --out the name of a file, such as risks.csv.")
    if path.suffix.lower() in READERS:
        raise DataError(f"The risks are written as CSV. Give --out a name such as {path.stem}.csv.")
    if path.name in listed_files(path.parent):
        raise DataError(f"'{path}' belongs to a study's results, so it will not be replaced. Choose another --out.")
    content = csv_bytes(predictions)
    if (
        path.exists()
        and path.stat().st_size
        and not re.match(rb"row,(.*,)?model,horizon,risk,low,high,outside_range\r?\n", path.read_bytes())
    ):
        raise DataError(f"'{path}' was not written by soundrisk, so it will not be replaced. Choose another --out.")
    write_folder(path.parent, {path.name: content})


def _carried(table: Table, column: str, name: str, conventions: Conventions, added: Rule) -> Any:
    """The ID or time as it is, the site as the study would name it, or the outcome's code where it can be read."""
    raw = table.column(column)
    if name in (conventions.id, conventions.time):
        return raw.array
    if name == conventions.site:
        return as_levels(raw, with_labels(table, column, conventions.rule(name).extended(added))).astype("str")
    causes, new = causes_as_in(conventions, table, column, added)
    if new:
        warnings.warn(
            f"The outcome '{column}' holds {listing(new)}, which is not as in the model's study, so it is left empty"
            f"{' there' * bool(causes.count())}. The risks are not affected. "
            f"Translate it with --recode {column}:OLD=NEW.",
            DataWarning,
            stacklevel=3,
        )
    return causes.array
