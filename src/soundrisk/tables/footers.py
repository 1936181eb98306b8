"""Rows below a table that are no patients: notes, and totals."""

import re

import numpy as np
import pandas as pd

from soundrisk.columns import holds_numbers
from soundrisk.errors import DataError
from soundrisk.text import tidy

_SEARCHED = 5  # rows from the end
_SUMMARY = re.compile(r"(?i)((grand |sub)?totals?|totaa?le?|sum(me)?|gesamt|mean|average|합계|총계|평균|合計|合计):?")


def without_footer(frame: pd.DataFrame, skip_last: int | None, name: str) -> pd.DataFrame:
    """Notes go by themselves. What looks like totals is an error, until `skip_last` says how many rows are to go."""
    end = len(frame)
    while end > 1 and frame.shape[1] > 2 and _is_note(frame.iloc[end - 1].dropna(), frame.columns[0]):
        end -= 1
    for row in range(max(end - _SEARCHED, _SEARCHED), end) if skip_last is None else ():
        if sign := _summarises(frame, row):
            raise DataError(
                f"Row {row + 1} of '{name}' looks like a row of totals: {sign}.\n"
                f"  To leave it out, with any below it: --skip-last {end - row}\n  If it is a patient: --skip-last 0"
            )
    return frame.iloc[: max(end - (skip_last or 0), 0)]


def _is_note(cells: pd.Series, first: object) -> bool:
    """Words or a rule in the first column, and nothing else. A bare ID is a patient of whom nothing is known."""
    return list(cells.index) == [first] and bool(re.search(r"\S+ \S+ |:|^\W+$", tidy(cells.iloc[0])))


def _summarises(frame: pd.DataFrame, row: int) -> str | None:
    """A word such as 'Total' can be a level, so it counts only at the start of a row, and if no other row has it."""
    cells = frame.iloc[row].dropna()
    word, column = tidy(cells.iloc[0]), cells.index[0]
    if _SUMMARY.fullmatch(word) and not (frame[column].iloc[:row] == cells.iloc[0]).any():
        return f"it starts with '{word}'"
    sums = sum(_is_sum(frame[column], row) for column in cells.index[:50])
    return f"{sums} of its numbers are the sums of their columns" if sums > 1 else None


def _is_sum(column: pd.Series, row: int) -> bool:
    if not holds_numbers(column):
        return False
    above, own = column.to_numpy(float, na_value=np.nan)[:row], float(column.iloc[row])
    return own > 0 and own > 3 * above.max(initial=0, where=above > 0) and abs(np.nansum(above) / own - 1) < 1e-3
