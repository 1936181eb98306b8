"""Rows below a table that are no patients: notes, and totals."""

import re

import numpy as np
import pandas as pd

from soundrisk.columns import holds_numbers
from soundrisk.errors import DataError
from soundrisk.text import tidy

_SEARCHED = 5  # rows from the end
_SUMMARY = re.compile(
    r"(?i)((grand |sub)?totals?|totaa?le?|sum(me)?|gesamt\w*|mean|median|mittelwert|average"
    r"|총?합계|총계|평균|合計|合计)\b"
)


def without_footer(frame: pd.DataFrame, skip_last: int | None, name: str) -> pd.DataFrame:
    """Without `skip_last`, notes go by themselves, and what looks like totals is an error."""
    if skip_last is not None:
        return frame.iloc[: max(len(frame) - skip_last, 0)]
    end = len(frame)
    while end > 1 and frame.shape[1] > 2 and _is_note(frame, end - 1):
        end -= 1
    for row in range(max(end - _SEARCHED, _SEARCHED), len(frame)):
        if sign := _summarises(frame, row):
            raise DataError(
                f"Row {row + 1} of '{name}' looks like a row of totals: {sign}.\n  To leave it out, with any below "
                f"it: --skip-last {len(frame) - row}\n  If it is a patient: --skip-last 0"
            )
    return frame.iloc[:end]


def _is_note(frame: pd.DataFrame, row: int) -> bool:
    """Text at the start of a row that is otherwise empty, and of another form than the IDs or names above it."""
    head = frame.iloc[: min(max(row - _SEARCHED, 1), 1_000)]
    start = min(head.notna().any().argmax(), frame.iloc[row].notna().argmax())  # a sheet may have an empty margin
    cells, above = frame.iloc[row, start:], head.iloc[:, start].dropna()
    if not isinstance(first := cells.iloc[0], str) or cells.iloc[1 + (":" in first) :].notna().any():
        return False
    return _form(first) not in {"9", *map(_form, above)}


def _form(cell: object) -> str:
    """'PT 199-A' as 'a 9-a'."""
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", tidy(cell)))


def _summarises(frame: pd.DataFrame, row: int) -> str | None:
    """A word such as 'Total' can be a level, so it counts only at the start of a row, and if no other row has it."""
    cells = frame.iloc[row].dropna()
    words, above = tidy(cells.iloc[0]), frame[cells.index[0]].iloc[:row]
    if len(cells) > 1 and _SUMMARY.match(words) and not any(_SUMMARY.match(tidy(it)) for it in above.dropna().unique()):
        return f"it starts with '{words}'"
    sums = sum(_is_sum(frame[column], row) for column in cells.index[:50])
    return f"{sums} of its numbers are the sums of their columns" if sums > 1 else None


def _is_sum(column: pd.Series, row: int) -> bool:
    if not holds_numbers(column):
        return False
    above, own = column.to_numpy(float, na_value=np.nan)[:row], float(column.iloc[row])
    return own > 0 and own > 3 * above.max(initial=0, where=above > 0) and abs(np.nansum(above) / own - 1) < 1e-3
