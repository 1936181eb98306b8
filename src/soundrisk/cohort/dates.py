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
from soundrisk.text import count

ORDERS = frozendict(dmy="the day comes first", mdy="the month comes first", ymd="the year comes first")
_SHORT = r"^(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)\.?(?!\d)(.*)$"
_YEAR_FIRST = r"^(\d{4})[-/.년年] ?(\d\d?)[-/.월月] ?(\d\d?)[.일日]?"
_WHOLE = r"\d{4}-\d\d?-\d|\d\d?\W*[^\W\d]{3,}\W*\d\d|[^\W\d]{3,}\W*\d\d?\W+\d\d"  # with a day, a month and a year
_FAR = frozendict({"stands for a missing date": "missing", "is real": "keep"})
_CLOCKS = (  # SAS's, a Korean one, and 10.30
    (r"(\d{4}):(\d\d:)", r"\1 \2"),
    (r" 오전 (.*)", r" \1 AM"),
    (r" 오후 (.*)", r" \1 PM"),
    (r" (\d\d?)\.(\d\d)$", r" \1:\2"),
)
_SERIALS, _EXCEL = (10_000, 80_000), pd.Timestamp("1899-12-30", tz="UTC")  # a spreadsheet's count of days
_FIRST, _LAST = 1850, 2200  # beyond these years, a date is a code or a slip


def days_between(
    table: Table, rules: Mapping[str, Rule], names: Sequence[str], kept: Flags, order: str | None
) -> Floats:
    """From the first column to the second, and NaN at a gap. Both have one `order`, which their values may prove."""
    if order not in (None, *ORDERS):
        raise DataError(f"--dates takes dmy, mdy or ymd, not '{order}'.")
    columns = [_Dates.of(table.column(name).where(kept), rules[name]) for name in names]
    for column in columns:
        column.check_kinds()
    if (lacking := kept & (table.column(names[1]).isna().to_numpy())).mean() > 0.2:
        raise DataError(
            f"The end date '{names[1]}' is empty in {count(lacking.sum(), 'row')} from row {lacking.argmax() + 1} on. "
            "Every patient needs one: that of the event, or else that of the last contact."
        )
    readings = {it: [column.read(it) for column in columns] for it in ([order] if order else ORDERS)}
    unread = {it: sum(np.isnan(days).sum() for days in found) for it, found in readings.items()}
    best, *others = sorted(readings, key=unread.__getitem__)
    for column, days in zip(columns, readings[best], strict=True):
        if np.isnan(days).any():
            found, value = column.first(np.isnan(days))
            mends = {"Write it as 2020-03-25, or if it means missing": [("missing", f"{column.name}={value}")]}
            how = f", when {ORDERS[best]}" * (len(set(unread.values())) > 1 or order is not None)
            raise unanswered([Question(f"{found}, which is no date from {_FIRST} to {_LAST}{how}.", mends)], table.name)
    possible = [best, *(it for it in others if not unread[it])]
    for at, column in enumerate(columns):
        if (differs := np.ptp([readings[it][at] for it in possible], axis=0) > 0).any():
            finding = f"{column.first(differs)[0]}, and no other date shows the order of day, month and year."
            raise unanswered([Question(finding, {f"If {ORDERS[it]}": [("dates", it)] for it in possible})], table.name)
    for column, days in zip(columns, readings[best], strict=True):
        if (
            far := _far_from_the_rest(days) & ~column.labels.isin(_with_midnight(rules[column.name].keep)).to_numpy()
        ).any():
            found, value = column.first(far)
            answers = {f"If it {means}": [(option, f"{column.name}={value}")] for means, option in _FAR.items()}
            raise unanswered([Question(f"{found}, which is far from all its other dates.", answers)], table.name)
    start, end = (np.append(days, np.nan)[it.codes] for it, days in zip(columns, readings[best], strict=True))
    return (end - start).round(9)


def _far_from_the_rest(days: Floats) -> Flags:
    """Up to three dates at either end, such as 1900-01-01, that lie further off than the others' span and 15 years."""
    inner = np.sort(days)[3:-3]
    if len(inner) < 10:
        return np.zeros(len(days), bool)
    reach = max(np.ptp(inner), 15 * 365)
    return (days < inner[0] - reach) | (days > inner[-1] + reach)


def _century(year: int) -> int:
    return year if year > 99 else year + (2000 if year < 69 else 1900)


def _with_midnight(values: Sequence[str]) -> list[str]:
    """As a workbook's dates are spelled too."""
    return [*values, *(f"{it} 00:00:00" for it in values)]


@dataclass(frozen=True)
class _Dates:
    """A column's distinct values as text, and each row's place among them."""

    name: str
    labels: pd.Series
    codes: Ints

    @classmethod
    def of(cls, column: pd.Series, rule: Rule) -> Self:
        levels = as_levels(column, replace(rule, missing=_with_midnight(rule.missing)))
        return cls(str(column.name), pd.Series(levels.categories, dtype="str"), levels.codes.astype(np.intp))

    def first(self, among: Flags) -> tuple[str, str]:
        """Where the first of these values stands, and that value."""
        row = np.append(among, False)[self.codes].argmax()
        return f"Column '{self.name}' holds '{self.labels[self.codes[row]]}' in row {row + 1}", self.labels[
            self.codes[row]
        ]

    def check_kinds(self) -> None:
        """A spreadsheet of another country takes 03/04/2020 the wrong way round, and leaves 13/04/2020 as text."""
        stored = self.labels.str.extract(r"^\d{4}-\d\d-(\d\d)")[0].dropna().astype(int)
        if len(stored) > 3 and stored.max() <= 12 and (written := self.labels.str.match(_SHORT)).any():
            raise DataError(
                f"{self.first(written.to_numpy())[0]} as text, beside stored dates with no day above 12. A spreadsheet "
                "has probably swapped their days and months. Use the file as it was first exported."
            )

    def read(self, order: str) -> Floats:
        """Each value as a spreadsheet's count of days, or NaN."""
        numbers = pd.to_numeric(self.labels.str.replace(",", "."), errors="coerce").astype(float)
        text = self.labels.str.replace(_YEAR_FIRST, r"\1-\2-\3", regex=True)
        text = text.str.replace(
            r"^(\d\d?\W?[^\W\d]{3,}\W?)(\d\d)$", lambda it: f"{it[1]}{_century(int(it[2]))}", regex=True
        )
        for pattern, spelling in _CLOCKS:
            text = text.str.replace(pattern, spelling, regex=True)
        if spells_dates(numbers[numbers > _SERIALS[1]].to_numpy()):
            text = text.str.replace(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", regex=True)
        if len(short := text.str.extract(_SHORT).dropna().set_axis([*order, "rest"], axis=1)):
            year = short.y.astype(int).map(_century).astype("str")
            text[short.index] = (year + "-" + short.m + "-" + short.d + short.rest).where(short.m.astype(int) <= 12, "")
        dates = pd.to_datetime(text.where(text.str.match(_WHOLE)), format="mixed", errors="coerce", utc=True)
        days = ((dates - _EXCEL) / pd.Timedelta(days=1)).where(dates.dt.year.between(_FIRST, _LAST))
        return days.fillna(numbers.where(numbers.between(*_SERIALS))).to_numpy(float)
