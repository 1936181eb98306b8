"""Table 1: who the patients are, site by site, with no group under ten patients on show."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from soundrisk import outcomes
from soundrisk.analyses.findings import Findings
from soundrisk.arrays import Floats, Ints, by_group
from soundrisk.cohort import SMALLEST_GROUP, Cohort
from soundrisk.design import Categorical, Predictor
from soundrisk.text import count, number, percent, tidy

MOST_SITES = 200
MOST_LEVELS = 12
MOST_NAMED = 50  # levels, if none of them is common
HIDDEN = "–"


@dataclass(frozen=True)
class Line:
    """A line of the table: a cell for all patients, one for each group, and the quartiles of the groups."""

    label: str
    nested: bool = False
    everyone: str = ""
    groups: tuple[str, ...] = ()
    span: str = ""


@dataclass(frozen=True)
class TableOne:
    """The groups' names and the lines. There are no groups without sites."""

    groups: list[str]
    lines: list[Line]


def table_one(findings: Findings) -> TableOne:
    """Describe the outcome, the held-out linear predictor and every predictor."""
    cohort = findings.cohort
    names, group = site_groups(cohort)
    describer = _Describer(
        cohort, group, max(len(names), 1), sum(name in findings.first.scores.sites for name in names)
    )
    sizes = np.bincount(group)
    lines = [
        describer.line("Rows", [f"{size:,}" for size in (len(group), *sizes)], sizes, lambda size: f"{size:,.0f}"),
        describer.shares("Events", np.bincount(group, cohort.y), sizes),
        describer.moments(
            f"{'Predicted' if findings.external else 'Held-out'} log-odds, mean (SD)", outcomes.log_odds(findings.risk)
        ),
    ]
    for name, column in cohort.X.items():
        if isinstance(column.dtype, pd.CategoricalDtype) or column.iloc[:1000].nunique() <= 2 >= column.nunique():
            lines += [Line(str(name)), *describer.levels(pd.Categorical(column))]
        else:
            lines.append(describer.quartiles(f"{name}, median (IQR)", column.to_numpy()))
        if column.hasnans:
            lines.append(describer.shares("missing", np.bincount(group, column.isna()), sizes, nested=True))
    return TableOne(names, lines)


def site_groups(cohort: Cohort) -> tuple[list[str], Ints]:
    """Names, and each row's group: a site, or the smallest sites merged until they hold enough patients."""
    by_site = cohort.rows_by_site()
    people = {name: cohort.people_in(rows) for name, rows in by_site.items()}
    by_size = sorted(people, key=people.__getitem__)
    merged = max(sum(size < SMALLEST_GROUP for size in people.values()), len(people) - MOST_SITES)
    while 0 < merged < len(by_size) and sum(people[name] for name in by_size[:merged]) < SMALLEST_GROUP:
        merged += 1
    names = [name for name in by_site if name not in set(by_size[:merged])]
    group = np.full(len(cohort.y), len(names))
    for index, name in enumerate(names):
        group[by_site[name]] = index
    names += [f"{count(merged, 'smallest site')}"] * bool(merged)
    return (names, group) if len(names) > 1 else ([], np.zeros_like(group))


def common_levels(cohort: Cohort, levels: pd.Categorical) -> list[str]:
    """The levels that enough patients have for the report to name them."""
    people = _people(cohort, levels.codes.astype(np.intp), len(levels.categories))
    if len(people) > MOST_NAMED and people.max() < people.sum() / 20:  # each may be one person, with many rows
        return []
    return list(levels.categories[people >= SMALLEST_GROUP])


def rare_terms(cohort: Cohort, predictor: Predictor) -> set[str]:
    """The terms of its other levels."""
    if not isinstance(predictor, Categorical):
        return set()
    common = common_levels(cohort, cohort.X[predictor.name].array)
    return {f"{predictor.name}={level}" for level in predictor.levels if level not in common}


def _people(cohort: Cohort, cell: Ints, cells: int) -> Ints:
    """The patients in each cell. A negative cell is none."""
    counted = cell >= 0
    if cohort.patient is None:
        return np.bincount(cell[counted], minlength=cells)
    return np.bincount(np.unique(cohort.patient[counted] * cells + cell[counted]) % cells, minlength=cells)


class _Describer:
    """Makes lines. Every list of cells has all patients first, and then each group."""

    def __init__(self, cohort: Cohort, group: Ints, groups: int, sites: int) -> None:
        self.cohort, self.group, self.groups = cohort, group, groups
        self.sites = sites  # the groups that are one site each, which come first
        everyone = np.arange(len(group))
        self.rows = [everyone, *np.split(by_group(everyone, group), np.cumsum(np.bincount(group))[:-1])]

    def line(
        self, label: str, cells: list[str], values: Floats | Ints, show: Callable[[float], str], nested: bool = False
    ) -> Line:
        shown = values[: self.sites][~np.isnan(values[: self.sites])]
        span = " to ".join(map(show, _quartiles(shown.astype(float))[1:])) if len(shown) > 3 else HIDDEN
        return Line(label, nested, cells[0], tuple(cells[1:]) if self.groups > 1 else (), span)

    def shares(self, label: str, rows: Floats | Ints, sizes: Ints, nested: bool = False) -> Line:
        cells = map(_share, np.r_[rows.sum(), rows].tolist(), np.r_[sizes.sum(), sizes].tolist(), strict=True)
        return self.line(label, list(cells), rows / sizes, percent, nested)

    def moments(self, label: str, values: Floats) -> Line:
        table = self._by_group(values, lambda it: [it.mean(), it.std(ddof=1)], 2)
        cells = [HIDDEN if np.isnan(mean) else f"{mean:.2f} ({sd:.2f})".replace("-", "−") for mean, sd in table]
        return self.line(label, cells, table[1:, 0], lambda mean: f"{mean:.2f}".replace("-", "−"))

    def quartiles(self, label: str, values: Floats) -> Line:
        table = self._by_group(values, _quartiles, 3)
        cells = [HIDDEN if np.isnan(row[0]) else "{} ({} to {})".format(*map(number, row)) for row in table]
        return self.line(label, cells, table[1:, 0], number)

    def levels(self, levels: pd.Categorical) -> list[Line]:
        sizes = levels.value_counts()
        named = set(sizes[common_levels(self.cohort, levels)].nlargest(MOST_LEVELS).index)
        labels = [level for level in levels.categories if level in named]
        line_of_level = [labels.index(level) if level in named else len(labels) for level in levels.categories]
        line = np.array([*line_of_level, -1])[levels.codes]
        labels = [*map(tidy, labels), *[count(len(sizes) - len(named), "rarer level")] * (len(named) < len(sizes))]
        cell = np.where(line < 0, -1, self.group * len(labels) + line)
        rows = np.bincount(cell[cell >= 0], minlength=self.groups * len(labels)).reshape(self.groups, -1)
        people = _people(self.cohort, cell, rows.size).reshape(rows.shape)
        rows, people = np.vstack([rows.sum(axis=0), rows]), np.vstack([_people(self.cohort, line, len(labels)), people])
        totals = np.array([len(line), *np.bincount(self.group)])
        cells = np.array(list(map(_level_cells, rows, people, totals, strict=True)))
        shares = rows[1:] / totals[1:, None]
        return [
            self.line(label, cells[:, at].tolist(), shares[:, at], percent, True) for at, label in enumerate(labels)
        ]

    def _by_group(self, values: Floats, statistics: Callable[[Floats], Any], count: int) -> Floats:
        """A row of statistics for all patients and for each group; NaN where too few patients have a value."""
        known = [rows[~np.isnan(values[rows])] for rows in self.rows]
        enough = (self.cohort.people_in(rows) >= SMALLEST_GROUP for rows in known)
        return np.array(
            [statistics(values[rows]) if it else [np.nan] * count for rows, it in zip(known, enough, strict=True)]
        )


def _quartiles(values: Floats) -> Floats:
    """The median first. `np.quantile` gives the same, but takes ten times as long to start."""
    return np.interp(np.array([0.5, 0.25, 0.75]) * (len(values) - 1), np.arange(len(values)), np.sort(values))


def _share(rows: float, total: int) -> str:
    return f"{rows:,.0f} ({percent(rows / total)})"


def _level_cells(rows: Ints, people: Ints, total: int) -> list[str]:
    """One group's counts of each level. A lone small count is hidden with a second, or it could be worked out."""
    cells = [_share(size, total) for size in rows]
    small = np.flatnonzero((people > 0) & (people < SMALLEST_GROUP))
    for index in small:
        cells[index] = f"<{SMALLEST_GROUP}"
    if len(small) == 1 and (people >= SMALLEST_GROUP).any():
        second = np.argmin(np.where(people >= SMALLEST_GROUP, rows, np.inf))
        cells[second] = f"≥{max(rows[second] + people[small[0]] - SMALLEST_GROUP + 1, SMALLEST_GROUP):,}"
    return cells
