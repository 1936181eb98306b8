"""Which value of the outcome column is the event."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from soundrisk.cohort.questions import Question
from soundrisk.errors import DataError
from soundrisk.text import count, level_key, listing, tidy

NO, YES = {"0", "no"}, {"1", "yes"}  # true and false have the keys 1 and 0


def event_levels(
    name: str, levels: pd.Categorical, event: str | None, labels: dict[str, str], *, both: bool = True
) -> list[str] | Question:
    """The levels that mean the event, or the question that stands in the way. `labels` are those of a Stata file.

    A few patients, to whom a model is only adapted, need not have `both` outcomes.
    """
    values = list(levels.categories)
    rows = np.bincount(levels.codes[levels.codes >= 0], minlength=len(values))
    keys = [level_key(value) for value in values]
    tally = tally_of(levels)
    plain = set(keys) <= NO | YES
    if not values:
        raise DataError(f"The outcome '{name}' is empty in every row. Name the column that holds it with --outcome.")
    wanted = (
        YES if event is None else next((it for it in (NO, YES) if plain and level_key(event) in it), {level_key(event)})
    )
    chosen = [value for value, key in zip(values, keys, strict=True) if key in wanted]
    if event is not None:
        chosen = chosen or [value for value in values if level_key(labels.get(value, value)) == level_key(event)]
    if not both and (plain if event is None else len(values) == 1):
        return chosen
    if len(values) == 1 or (plain and not (set(keys) & NO and set(keys) & YES)):
        raise DataError(f"The outcome '{name}' only holds {tally}. A model needs patients with and without the event.")
    if len(values) > 2 and not plain:
        return _third_value(name, levels, rows, tally)
    if event is None:
        return chosen if plain else which_event(name, levels, labels)
    if not chosen:
        raise DataError(f"The outcome '{name}' never holds '{tidy(event)}', only {tally}. Give --event one of those.")
    return chosen


def which_event(name: str, levels: pd.Categorical, labels: dict[str, str]) -> Question:
    """The higher code comes first, or the rarer word."""
    sizes = levels.value_counts()
    likeliest = sizes.index[::-1] if sizes.index[0].isdigit() else sizes.sort_values(kind="stable").index
    return Question(
        f"The outcome '{name}' holds {tally_of(levels)}. Which is the event?",
        {f"If '{labels.get(value, value)}'": [("event", value)] for value in likeliest},
    )


def is_named(level: str, labels: dict[str, str], values: Iterable[str]) -> bool:
    """Whether one of the values is this level, or its label."""
    return not {level_key(level), level_key(labels.get(level, level))}.isdisjoint(map(level_key, values))


def tally_of(levels: pd.Categorical) -> str:
    """'0' (80 rows) and '1' (20 rows)."""
    return listing((f"'{value}' ({count(size, 'row')})" for value, size in levels.value_counts().items()), quote=False)


def _third_value(name: str, levels: pd.Categorical, rows: np.ndarray, tally: str) -> Question:
    commonest, _, *rarer = np.argsort(-rows, kind="stable")
    odd = [levels.categories[index] for index in rarer]
    first = np.flatnonzero(np.isin(levels.codes, rarer))[0]
    finding = (
        f"The outcome '{name}' should have two values, but holds {tally}. Row {first + 1} holds '{levels[first]}'."
    )
    if len(odd) > 5:
        raise DataError(f"{finding} Name a yes/no column with --outcome. A time goes in --time.")
    return Question(
        finding,
        {
            "If such a row has no outcome, or is a row of totals": [("missing", f"{name}={value}") for value in odd],
            "If it means one of the two, for example": [
                ("recode", f"{name}:{value}={levels.categories[commonest]}") for value in odd
            ],
        },
    )
