"""Odds or hazard ratios by Firth's method, adjusted for the site and for each other, in a coding that reads well."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import nan
from typing import Any

import numpy as np
import pandas as pd

from soundrisk.analyses.patients import common_levels
from soundrisk.arrays import Flags, Ints
from soundrisk.cohort import SMALLEST_GROUP, Cohort
from soundrisk.design import Coded, Design, Recipe, encode
from soundrisk.errors import DataWarning, FitError
from soundrisk.linear.hazards import HazardProblem, Settings
from soundrisk.linear.sample import Sample
from soundrisk.linear.unshrunk import Unshrunk
from soundrisk.text import count, number

MOST_TERMS = 1_000
MOST_CELLS = 2e8  # terms times rows
BINS = 10
_PER_BIN = 500  # multiplications that take as long as one patient's bin
MOST_WORK = 2e10  # multiplications in a round of the profile limits, past which they take minutes
_SITE = "site"  # predictors go by their position, so that no name can clash


@dataclass(frozen=True)
class Ratio:
    """One line of the table. A reference level has no estimate, and `rows` is NaN for a number or a small group."""

    label: str
    estimate: float = nan
    low: float = nan
    high: float = nan
    p: float = nan
    rows: float = nan
    events: float = nan
    note: str = ""


@dataclass(frozen=True)
class PredictorRatios:
    """One predictor's lines. `joint_p` is NaN unless it has several terms."""

    name: str
    lines: list[Ratio]
    joint_p: float


@dataclass(frozen=True)
class Ratios:
    """The table, or the `reason` why there is none. `exact` withholds no estimate, and is for study.json."""

    name: str
    predictors: list[PredictorRatios] = field(default_factory=list)
    sites: bool = False
    profile: bool = True
    reason: str = ""
    exact: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class _Recoded:
    """A column as the fit takes it, and for each line its label, its term's ending, and its patients."""

    column: pd.Series
    lines: list[tuple[str, str | None, Flags | None]]


def ratio_name(cohort: Cohort) -> str:
    return "Hazard ratio" if cohort.followup else "Odds ratio"


def adjusted_ratios(cohort: Cohort) -> Ratios:
    """One model with a linear term for each number, a term for each level and gap, and one for each site."""
    name, rows = ratio_name(cohort), len(cohort.y)
    if cohort.X.empty:
        return Ratios(name, reason="there are no predictors")
    site = np.zeros(rows, np.intp) if cohort.site is None else cohort.site.codes
    if (width := cohort.X.shape[1]) > min(rows / 2, MOST_TERMS):
        return Ratios(name, reason=f"{count(width, 'predictor')} are too many for {count(rows, 'row')}")
    recoded = [_recode(cohort, column) for _, column in cohort.X.items()]
    reported = sum(ending is not None for it in recoded for _, ending, _ in it.lines)
    terms = reported + int(site.max()) + 1
    if terms > min(rows / 2, MOST_TERMS, MOST_CELLS / rows):
        return Ratios(name, reason=f"{count(terms, 'term')}, with the sites', are too many for {count(rows, 'row')}")
    # The site comes first, so that a predictor which merely marks sites is the one left out as collinear.
    columns = [encode(_SITE, pd.Series(pd.Categorical(site, np.argsort(-np.bincount(site)))))]
    columns += [encode(str(place), it.column) for place, it in enumerate(recoded)]
    work = rows * (reported**2 + _PER_BIN * BINS * bool(cohort.followup)) + terms**3
    profile = work * reported <= MOST_WORK
    try:
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            fit = _firth(cohort, columns, np.argsort(site, kind="stable"))
            table = fit.table([column.name for column in columns[1:]], profile=profile)
    except FitError:
        return Ratios(name, reason="the fit did not converge")
    predictors, exact = [], []
    for place, (column, it) in enumerate(zip(cohort.X.columns, recoded, strict=True)):
        found = table.reindex([f"{place}{ending}" for _, ending, _ in it.lines])
        lines = list(_lines(cohort, it, found))
        joint = found["joint_p"].max() if sum(line.estimate > 0 for line in lines) > 1 else nan
        predictors.append(PredictorRatios(column, lines, joint))
        numbers = found[["odds_ratio", "odds_ratio_low", "odds_ratio_high", "p"]].to_numpy().tolist()
        exact += [
            {"predictor": column, "term": line.label, **dict(zip(("ratio", "low", "high", "p"), own, strict=True))}
            for line, own in zip(lines, numbers, strict=True)
            if np.isfinite(own).all()
        ]
    return Ratios(name, predictors, bool(site.any()), profile, exact=exact)


def _firth(cohort: Cohort, columns: list[Coded], rows: Ints) -> Unshrunk:
    recipe, ones = Recipe(splines=False, indicators=True, reference=True), np.ones(len(rows))
    if cohort.followup is None:
        return Unshrunk("firth", Sample(Design(columns, rows, ones, recipe), cohort.y[rows], ones), rows)
    problem = HazardProblem(columns, cohort.followup, Settings("firth", recipe, "cloglog", BINS, varying=False))
    return problem.fit(rows, ones, ordered=True, causes=1).unshrunk[0]


def _recode(cohort: Cohort, column: pd.Series) -> _Recoded:
    gaps = column.isna().to_numpy()
    if column.dtype == "category" or column.nunique() <= 2:
        recoded = _levels(cohort, pd.Categorical(column))
    else:
        step = _round_step(column)
        recoded = _Recoded(column / step, [(f"per {number(step)}", "", None)])
    return _Recoded(recoded.column, recoded.lines + [("missing", " (missing)", gaps)] * bool(gaps.any()))


def _levels(cohort: Cohort, levels: pd.Categorical) -> _Recoded:
    """Rare levels merge. The reference is the first of two levels, or else the commonest."""
    numbers = levels.categories.dtype.kind == "f"
    named = list(levels.categories) if numbers else common_levels(cohort, levels)
    if len(levels.categories) > 2:
        sizes = levels.value_counts()
        named.sort(key=lambda level: level != sizes.idxmax())
    line = np.array([*(named.index(it) if it in named else len(named) for it in levels.categories), -1])[levels.codes]
    labels = [number(level, 6) if isinstance(level, float) else level for level in named]
    labels += [count(len(levels.categories) - len(named), "rare level")] * (len(named) < len(levels.categories))
    return _Recoded(
        pd.Series(pd.Categorical.from_codes(line, range(len(labels)))),
        [(label, f"={at}" if at else None, line == at) for at, label in enumerate(labels)],
    )


def _round_step(column: pd.Series) -> float:
    """The 1, 2 or 5 times a power of ten that is nearest below the standard deviation; of whole numbers, at least 1."""
    spread = column.std()
    power = 10.0 ** np.floor(np.log10(spread))
    step = power * max(digit for digit in (1, 2, 5) if digit * power <= spread * (1 + 1e-9))
    return float(max(step, 1) if (column.dropna() % 1 == 0).all() else step)


def _lines(cohort: Cohort, recoded: _Recoded, found: pd.DataFrame) -> Iterator[Ratio]:
    small = [it is not None and cohort.people_in(np.flatnonzero(it)) < SMALLEST_GROUP for _, _, it in recoded.lines]
    for (label, ending, members), term, few in zip(recoded.lines, found.itertuples(), small, strict=True):
        # Beside a small group, the other counts would give its own away.
        rows, events = (nan, nan) if members is None or any(small) else (float(members.sum()), cohort.y[members].sum())
        if ending is None:
            yield Ratio(label, rows=rows, events=events, note="reference")
        elif np.isnan(term.coef):
            yield Ratio(label, rows=rows, events=events, note="follows from other terms")
        elif few or small[0]:  # its ratio would tell these patients' outcomes
            yield Ratio(label, note=f"under {SMALLEST_GROUP} patients{' in the reference' * (not few)}")
        else:
            yield Ratio(label, term.odds_ratio, term.odds_ratio_low, term.odds_ratio_high, term.p, rows, events)
