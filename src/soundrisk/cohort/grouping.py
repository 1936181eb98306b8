"""The subgroups in which a model is also judged: by sex and age, and by any column that the user names."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from soundrisk.arrays import Flags, Floats
from soundrisk.cohort.questions import unanswered
from soundrisk.cohort.rules import with_labels
from soundrisk.cohort.values import read_predictor
from soundrisk.columns import Rule, as_levels
from soundrisk.errors import DataError
from soundrisk.tables import Table
from soundrisk.text import number

MOST_GROUPS, FEW_VALUES = 50, 6
_USUAL = re.compile(r"(?i)sex|gender"), re.compile(r"(?i)age([ _.]?\(?(y|yrs?|years?|at.*)\)?)?")


def subgroups(
    table: Table, named: Sequence[str], available: Sequence[str], rules: Mapping[str, Rule], kept: Flags
) -> dict[str, pd.Categorical]:
    """A number is cut into about four bands. An `available` column that is not named is used only if it reads well."""
    usual = [next((name for name in available if pattern.fullmatch(name)), None) for pattern in _USUAL]
    found = {}
    for name in dict.fromkeys([*filter(None, usual), *named]):
        raw, rule = table.column(name).where(kept), with_labels(table, name, rules[name])
        values, question = read_predictor(raw, rule, table.notation, categorical=raw.dtype == "category")
        if question and name in named:
            raise unanswered([question], table.name)
        values = values[kept]
        if not isinstance(values, pd.Categorical):
            values = as_levels(pd.Series(values)) if len(pd.unique(values)) <= FEW_VALUES else _bands(values)
        if len(values.categories) > MOST_GROUPS and name in named:
            raise DataError(f"--subgroup {name} has {len(values.categories):,} levels, and the limit is {MOST_GROUPS}.")
        if not question and (name in named or 1 < len(values.categories) <= FEW_VALUES * 2):
            found[name] = values
    return found


def _bands(values: Floats) -> pd.Categorical:
    """At the quartiles, rounded."""
    quartiles = np.nanquantile(values, [0.25, 0.5, 0.75])
    if quartiles[1] == (lowest := np.nanmin(values)):  # as where most are 0
        return pd.Categorical.from_codes(
            np.where(np.isnan(values), -1, values > lowest), [number(lowest, 8), f"over {number(lowest, 8)}"]
        )
    width = np.ptp(quartiles) or np.nanstd(values)
    power = 10 ** np.floor(np.log10(width / 2))
    step = power * (5 if 5 * power <= width / 2 else 1)
    cuts = np.unique([float(f"{it:.12g}") for it in np.round(quartiles / step) * step])
    names = [number(cut, 8) for cut in cuts]
    labels = [
        f"under {names[0]}",
        *(f"{a} to under {b}" for a, b in pairwise(names)),
        f"{names[-1]} or more",
    ]
    codes = np.where(np.isnan(values), -1, np.searchsorted(cuts, values, side="right"))
    return pd.Categorical.from_codes(codes, labels).remove_unused_categories()
