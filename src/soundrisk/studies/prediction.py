"""Risks for new patients from a saved model, after the checks that a file from elsewhere needs."""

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
from soundrisk.cohort.codes import MISSING_CODES, code_question
from soundrisk.cohort.questions import Question, unanswered
from soundrisk.cohort.rules import column_rules
from soundrisk.cohort.values import read_predictor
from soundrisk.columns import (
    NO_RULE,
    Conventions,
    Rule,
    as_levels,
    as_numbers,
    could_be_thousands,
    find_column,
    holds_numbers,
)
from soundrisk.design import Categorical, Numeric, Predictor
from soundrisk.errors import DataError, DataWarning
from soundrisk.estimators import RiskModel, SurvivalModel
from soundrisk.files import csv_bytes, listed_files, write_folder
from soundrisk.followup import as_times
from soundrisk.images import resolve
from soundrisk.settings import Reading
from soundrisk.store import load
from soundrisk.studies.keywords import Horizons, Values, as_horizons, as_mends
from soundrisk.tables import READERS, Data, Table, read_table
from soundrisk.text import count, level_key, listing

_OWN_COLUMNS = ("row", "model", "horizon", "risk")
_MENDS = ("missing", "recode", "decimal", "thousands")  # the answers that fit a model that is already fitted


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
    """A risk for each row of a table or file, as `soundrisk predict` writes them.

    The study's missing codes and recodings apply without being repeated. The keywords add to them.
    A time-to-event model gives a row for each `horizon`; by default, for each of the study's.
    """
    fitted: Any = model if isinstance(model, RiskModel) else load(model)
    if not fitted.predictors_ and not fitted.image_column_:
        raise DataError("This model takes an array of images. In Python, load it and call its own predict methods.")
    horizons = as_horizons(horizon)
    if isinstance(fitted, SurvivalModel):
        horizons = horizons or list(fitted.conventions_.horizons) or [fitted.horizon_]
        fitted.hazards_.within(as_times(horizons, "horizon"))
    elif horizons:
        raise DataError("This model is for a yes/no outcome, so it takes no horizon.")
    elif getattr(fitted, "has_offset_", False):
        raise DataError("This model was fitted with an offset. In Python, call its predict_proba(X, offset=...).")
    conventions, predictors = fitted.conventions_, [part for part in fitted.predictors_ if part.terms]
    mends = as_mends(missing, keep, recode)
    paths = [fitted.image_column_] if fitted.image_column_ else []
    labels = [name for name in (conventions.id, conventions.site, *paths) if name]
    options = Reading.of(reading, predict.__annotations__)
    # Where the study's file wrote a thousand as 1.000, this one may too.
    wary = conventions.thousands == "." and not (options.thousands or options.decimal)
    text = [*mends.columns, *(part.name for part in predictors if wary or isinstance(part, Categorical))]
    table = read_table(data, options, names=[*paths, *(part.name for part in predictors)], text=[*labels, *text])
    added = column_rules(table, mends, conventions.outcome, labels)

    def rule_of(name: str, column: str) -> Rule:
        return conventions.rules.get(name, NO_RULE).extended(added[column])

    columns: dict[str, Any] = {}
    questions: list[Question] = []
    for part in predictors:
        column = table.find(part.name, "the model needs it")
        if wary and isinstance(part, Numeric):
            questions += _point_questions(table.column(column))
        columns[part.name] = _read(part, table, column, rule_of(part.name, column), questions)
    if questions:
        raise unanswered(questions, table.name)
    _warn_of_gaps_and_ranges(predictors, columns, fitted.BEYOND_RANGE)
    known: dict[str, Any] = {name: table.column(table.find(name, "it names the images")) for name in paths}
    columns |= {name: resolve(known[name], table.folder) for name in paths}
    outputs = fitted.outputs(pd.DataFrame(columns, index=table.frame.index), {})
    risks = dict(zip(horizons or [np.nan], fitted.risks(outputs, horizons).T, strict=True))

    for name in filter(None, (conventions.id, conventions.site, conventions.outcome, conventions.time)):
        if found := find_column(name, table.names):
            known[name] = _carried(table, found, name, conventions, rule_of(name, found))
    rows = np.arange(len(table.frame))
    return pd.concat([risk_table(rows, known, conventions.model, *pair) for pair in risks.items()], ignore_index=True)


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
    if path.exists() and path.stat().st_size and not re.match(rb"row,(.*,)?model,horizon,risk\r?\n", path.read_bytes()):
        raise DataError(f"'{path}' was not written by soundrisk, so it will not be replaced. Choose another --out.")
    write_folder(path.parent, {path.name: content})


def _read(part: Predictor, table: Table, column: str, rule: Rule, questions: list[Question]) -> Any:
    raw = table.column(column)
    if isinstance(part, Categorical):
        levels = as_levels(raw, with_labels(table, column, rule).extended(Rule(keep=part.levels)))
        if len(levels.categories) > 1 and (part.positions(list(levels.categories)) == -2).all():
            raise DataError(
                f"Column '{column}' holds {listing(levels.categories)}, but the model knows {listing(part.levels)}. "
                f"Say which is which with --recode {column}:OLD=NEW."
            )
        return levels
    values, question = read_predictor(raw, rule, table.notation, categorical=False)
    if question:
        answers = {answer: options for answer, options in question.answers.items() if options[0][0] in _MENDS}
        questions.append(Question(question.finding, answers or {"Keep only numbers in that column.": []}))
    elif isinstance(values, pd.Categorical):
        return as_numbers(raw, rule, table.notation)  # which names the first value that is no number
    else:
        kept = set(map(level_key, rule.keep))
        codes = [code for code in MISSING_CODES if _out_of_place(part, code) and level_key(code) not in kept]
        questions += [code_question(code, {column: values}) for code in codes if code in values]
    return values


def _point_questions(raw: pd.Series) -> list[Question]:
    doubtful = [] if holds_numbers(raw) else [cell for cell in raw.dropna().unique() if could_be_thousands(str(cell))]
    return [
        Question(
            f"Column '{raw.name}' holds '{cell}' in row {np.argmax(raw == cell) + 1}. The study had --thousands.",
            {"If '.' sets thousands apart": [("thousands", ".")], "If '.' is the decimal mark": [("decimal", ".")]},
        )
        for cell in doubtful[:1]
    ]


def _out_of_place(part: Numeric, code: float) -> bool:
    """Whether the code lies well outside the training range."""
    if part.low is None or part.high is None:
        return False
    beyond = max(part.low - code, code - part.high)
    return code < 0 <= part.low or beyond > max((part.high - part.low) / (10 if code <= 0 else 2), 1)


def _warn_of_gaps_and_ranges(predictors: list[Predictor], columns: Mapping[str, Any], beyond: str) -> None:
    outside, filled, empty = {}, {}, {}
    for part in predictors:
        values = columns[part.name]
        if isinstance(part, Numeric) and part.varies:
            outside[part.name] = np.count_nonzero((values < part.low) | (values > part.high))
        if not part.indicator:
            filled[part.name] = np.count_nonzero(pd.isna(values))
        elif pd.isna(values).all():
            empty[part.name] = len(values)
    for counts, message in (
        (outside, f"Outside the training range, where {beyond}: {{}}. Check the units."),
        (filled, "Missing values were filled with the training median or commonest level: {}."),
        (empty, "Empty in every row: {}. In training a gap had an effect of its own, which now moves all these risks."),
    ):
        if places := [f"'{name}' ({count(rows, 'row')})" for name, rows in counts.items() if rows]:
            warnings.warn(message.format(listing(places, 12, quote=False)), DataWarning, stacklevel=3)


def _carried(table: Table, column: str, name: str, conventions: Conventions, rule: Rule) -> Any:
    """The ID or time as it is, the site as the study would name it, or the outcome's code where it can be read."""
    raw = table.column(column)
    if name in (conventions.id, conventions.time):
        return raw.array
    if name == conventions.site:
        return as_levels(raw, with_labels(table, column, rule)).astype("str")
    return pd.Series(as_levels(raw, rule).astype("str")).map({"0": 0, "1": 1, "2": 2}).astype("Int64").array
