"""Reading one predictor, and the questions that its values raise."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from soundrisk.arrays import Floats
from soundrisk.cohort.questions import Options, Question
from soundrisk.columns import Notation, Rule, as_levels, as_numbers, holds_numbers
from soundrisk.text import count, level_key, listing, tidy

POINT_ANSWERS = {"If '.' sets thousands apart": [("thousands", ".")], "If '.' is the decimal mark": [("decimal", ".")]}
_NEARLY_NUMBER = re.compile(r"[<>≤≥=~$€£ ]*([-+]?\d[\d.,' ]*?) ?(?:[%+]|[^\W\d_]{1,6}(?:/\w{1,4})?)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([,.' ])\d{3}(?:\1\d{3})*(?:[.,]\d+)?")
_COMMA_DECIMAL = re.compile(r"[-+]?\d*,\d+")
_DATE = re.compile(
    r"(\d{1,4}([-/.])(\d{1,2}|[A-Za-z]{3,9})\2\d{1,4}|\d{1,2} ?[A-Za-z]{3,9},? ?\d{4})([ T]\d.*)?"
    r"|(19|20)\d\d[-/](0[1-9]|1[0-2])|[0-2]?\d:[0-5]\d(:\d\d)?"
)


def holds_dates(column: pd.Series) -> bool:
    """Whether the column holds dates or times, as such or written out."""
    if holds_numbers(column):
        return False
    sample = column.dropna().iloc[:200]
    if infer_dtype(sample) in ("date", "datetime", "datetime64", "time", "timedelta", "timedelta64", "period"):
        return True
    return len(sample) > 0 and sum(bool(_DATE.fullmatch(tidy(value))) for value in sample) > 0.8 * len(sample)


def spells_dates(values: np.ndarray) -> bool:
    """Whether numbers are all dates written as 19450312."""
    year, month, day = values // 10_000, values // 100 % 100, values % 100
    return bool(((year >= 1850) & (year <= 2200) & np.isin(month, range(1, 13)) & np.isin(day, range(1, 32))).all())


def read_predictor(
    column: pd.Series, rule: Rule, notation: Notation, *, categorical: bool
) -> tuple[Floats | pd.Categorical, Question | None]:
    """The column as numbers or as levels. Under a question, the values in doubt are missing."""
    name = str(column.name)
    if holds_numbers(column) and not categorical and not rule.renames:
        numbers = as_numbers(column, rule, notation)
        return numbers, _points(name, numbers, notation) if notation.all_text else None
    levels = as_levels(column, rule)
    labels = list(levels.categories)
    if categorical:
        return levels, None
    unread = np.isnan(notation.parse(labels))
    if not unread.any():
        numbers = as_numbers(column, rule, notation)
        return numbers, _points(name, numbers, notation)
    rows = np.bincount(levels.codes[levels.codes >= 0], minlength=len(labels))
    odd = [label for label, flag in zip(labels, unread, strict=True) if flag]
    nearly = sum(bool(_NEARLY_NUMBER.fullmatch(label)) for label in labels)
    marked = all(_GROUPED.fullmatch(label) or _COMMA_DECIMAL.fullmatch(label) for label in odd)
    if rows[unread].sum() >= rows.sum() / 2 and nearly <= max(10, len(labels) / 2) and not marked:
        return levels, _spelled_twice(name, levels, rows)
    first = np.flatnonzero(np.append(unread, False)[levels.codes])[0]
    others = f", as do {count(rows[unread].sum() - 1, 'more row')}" if rows[unread].sum() > 1 else ""
    others = f", and other rows {listing([x for x in odd if x != levels[first]], 4)}" if len(odd) > 1 else others
    question = Question(
        f"Column '{name}' looks numeric, but row {first + 1} holds '{levels[first]}'{others}.",
        _number_mends(name, odd, marked) | {"If its values are categories": [("categorical", name)]},
    )
    return as_numbers(column, replace(rule, missing=[*rule.missing, *odd]), notation), question


def _points(name: str, numbers: Floats, notation: Notation) -> Question | None:
    """Where the hundreds are all whole and the rest has three decimals, 1.234 comes after 987."""
    if notation.decimal or len(np.unique(numbers[(numbers >= 100) & (numbers < 1000)])) < 3:
        return None
    broken = numbers[pointed := numbers % 1 > 0]
    thousandths = (1000 * broken).round(6)
    if not (thousandths % 10).any() or (thousandths % 1).any() or broken.min() < 1 or broken.max() > 100:
        return None
    return Question(
        f"Column '{name}' holds '{broken[0]:.3f}' in row {pointed.argmax() + 1}, among whole numbers in the hundreds.",
        POINT_ANSWERS,
    )


def _number_mends(name: str, odd: list[str], marked: bool) -> dict[str, Options]:
    mends: dict[str, Options] = {}
    if marked:
        grouped = [match for match in map(_GROUPED.fullmatch, odd) if match]
        if len(grouped) == len(odd):
            mends[f"If '{grouped[0][1]}' sets thousands apart"] = [("thousands", grouped[0][1])]
        mark = "," if "," in odd[0] else "."
        if mark in odd[0]:
            mends[f"If '{mark}' is the decimal mark"] = [("decimal", mark)]
        return mends
    if len(odd) > 8:
        return {"Keep only the numbers in the file, or leave it out": [("exclude", name)]}
    bounds = {label: match[1] for label in odd if (match := _NEARLY_NUMBER.fullmatch(label))}
    if bounds:
        mends["To put a number of your choice in its place"] = [
            ("recode", f"{name}:{label}={bounds[label]}") if label in bounds else ("missing", f"{name}={label}")
            for label in odd
        ]
    return mends | {"If that means missing": [("missing", f"{name}={label}") for label in odd]}


def _spelled_twice(name: str, levels: pd.Categorical, rows: np.ndarray) -> Question | None:
    """Levels that differ by a stray full stop or comma. Case and spaces alone never count."""
    usual: dict[str, str] = {}
    strays = {}
    for label in levels.categories[np.argsort(-rows, kind="stable")]:
        if usual.setdefault(level_key(label.rstrip(".,;:")), label) != label:
            strays[label] = usual[level_key(label.rstrip(".,;:"))]
    if not strays:
        return None
    stray, meant = next(iter(strays.items()))
    return Question(
        f"Column '{name}' spells a level two ways: '{meant}', and '{stray}' in row {np.argmax(levels == stray) + 1}.",
        {
            "If they are the same": [("recode", f"{name}:{old}={new}") for old, new in strays.items()],
            "If they differ": [("categorical", name)],
        },
    )
