"""Follow-up in days, from a column of start dates and one of end dates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from soundrisk.arrays import Flags, Floats, Ints
from soundrisk.cohort.questions import Question, unanswered
from soundrisk.cohort.values import spells_dates
from soundrisk.columns import Rule, as_levels
from soundrisk.errors import DataError
from soundrisk.tables import Table

ORDERS = frozendict(dmy="the day comes first", mdy="the month comes first", ymd="the year comes first")
_SHORT = r"^(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)\.?(?!\d)(.*)$"
_YEAR_FIRST = r"^(\d{4})[-/.년年] ?(\d\d?)[-/.월月] ?(\d\d?)[.일日]?"
_WHOLE = r"\d{4}-\d\d?-\d|\d\d?\W*[^\W\d]{3,}\W*\d\d|[^\W\d]{3,}\W*\d\d?\W+\d\d"  # with a day, a month and a year
_SERIALS, _EXCEL = (10_000, 80_000), pd.Timestamp("1899-12-30", tz="UTC")  # a spreadsheet's count of days
_FIRST, _LAST = 1850, 2200  # beyond these years, a date is a code or a slip


def days_between(
    table: Table, rules: Mapping[str, Rule], names: Sequence[str], kept: Flags, order: str | None
) -> Floats:
    """From the first column to the second, and NaN at a gap. Both have one `order`, which their values may prove."""
    if order not in (None, *ORDERS):
        raise DataError(f"--dates takes dmy, mdy or ymd, not '{order}'.")
    columns = [_Dates.of(table.column(name).where(kept), rules[name]) for name in names]
    readings = {it: [column.read(it) for column in columns] for it in ([order] if order else ORDERS)}
    unread = {it: sum(np.isnan(days).sum() for days in found) for it, found in readings.items()}
    best, *others = sorted(readings, key=unread.__getitem__)
    for column, days in zip(columns, readings[best], strict=True):
        if np.isnan(days).any():
            found, value = column.first(np.isnan(days))
            mends = {"Correct it, or if that means missing": [("missing", f"{column.name}={value}")]}
            how = f", when {ORDERS[best]}" * (len(set(unread.values())) > 1 or order is not None)
            raise unanswered([Question(f"{found}, which is no date from {_FIRST} to {_LAST}{how}.", mends)], table.name)
    possible = [best, *(it for it in others if not unread[it])]
    for at, column in enumerate(columns):
        if (differs := np.ptp([readings[it][at] for it in possible], axis=0) > 0).any():
            finding = f"{column.first(differs)[0]}, and no other date shows the order of day, month and year."
            raise unanswered([Question(finding, {f"If {ORDERS[it]}": [("dates", it)] for it in possible})], table.name)
    start, end = (np.append(days, np.nan)[it.codes] for it, days in zip(columns, readings[best], strict=True))
    return (end - start).round(9)


@dataclass(frozen=True)
class _Dates:
    """A column's distinct values as text, and each row's place among them."""

    name: str
    labels: pd.Series
    codes: Ints

    @classmethod
    def of(cls, column: pd.Series, rule: Rule) -> Self:
        # A missing code such as 9999-12-31 also stands for that date's midnight.
        levels = as_levels(column, replace(rule, missing=[*rule.missing, *(f"{it} 00:00:00" for it in rule.missing)]))
        return cls(str(column.name), pd.Series(levels.categories, dtype="str"), levels.codes.astype(np.intp))

    def first(self, among: Flags) -> tuple[str, str]:
        """Where the first of these values stands, and that value."""
        row = np.append(among, False)[self.codes].argmax()
        return f"Column '{self.name}' holds '{self.labels[self.codes[row]]}' in row {row + 1}", self.labels[
            self.codes[row]
        ]

    def read(self, order: str) -> Floats:
        """Each value as a spreadsheet's count of days, or NaN."""
        numbers = pd.to_numeric(self.labels, errors="coerce").astype(float)
        text = self.labels.str.replace(_YEAR_FIRST, r"\1-\2-\3", regex=True)
        if spells_dates(numbers[numbers > _SERIALS[1]].to_numpy()):
            text = text.str.replace(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", regex=True)
        if len(short := text.str.extract(_SHORT).dropna().set_axis([*order, "rest"], axis=1)):
            year = short.y.astype(int)
            year = year.where(year > 99, year + np.where(year < 69, 2000, 1900)).astype("str")
            text[short.index] = (year + "-" + short.m + "-" + short.d + short.rest).where(short.m.astype(int) <= 12, "")
        dates = pd.to_datetime(text.where(text.str.match(_WHOLE)), format="mixed", errors="coerce", utc=True)
        days = ((dates - _EXCEL) / pd.Timedelta(days=1)).where(dates.dt.year.between(_FIRST, _LAST))
        return days.fillna(numbers.where(numbers.between(*_SERIALS))).to_numpy(float)
