"""Screens for columns that should not predict: identifiers, site codes and leaks of the outcome.

A leak screen sees every outcome, so it may stop the run or warn, but it never changes the predictors.
"""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from soundrisk.arrays import Floats, Ints
from soundrisk.cohort.checked import SMALLEST_GROUP, Notice
from soundrisk.followup import Followup
from soundrisk.outcomes import ordered_auc

LEAK_AUC = 0.95
_ENOUGH = 20  # rows, for uniqueness or purity to be more than chance
_ID_NAME = re.compile(
    r"(^|[^A-Za-z])(?i:id|mrn)$|[a-z]I[Dd]$|(?i:(^p|pat|patient|person|subject|stay|visit|record)id$)"
)
_PATIENT_NAME = re.compile(
    r"(?i)(^|[^a-z])mrn$|^(unique|u)?.?(p.?id|(pat|pt|patient|person|subject|subj|participant).?(id|no|nr|number|code|name)?)$"
)
MOSTLY_UNIQUE = "most rows have their own value, like an ID or free text"
NAMED_ID = "it is named like an ID, and has many values"


@dataclass(frozen=True)
class Tally:
    """A column's distinct values in order, with the rows and events of each."""

    values: np.ndarray
    codes: Ints  # of the rows that have a value
    present: np.ndarray
    rows: Floats
    events: Floats
    text: bool

    @classmethod
    def of(cls, column: Floats | pd.Categorical, y: Floats) -> Self:
        """Count one column."""
        present = ~pd.isna(column)
        if isinstance(column, pd.Categorical):
            values, codes = column.categories.to_numpy(), column.codes[present].astype(np.intp)
        else:
            values, codes = np.unique(column[present], return_inverse=True)
        rows, events = (np.bincount(codes, weights, len(values)).astype(float) for weights in (None, y[present]))
        return cls(values, codes, present, rows, events, isinstance(column, pd.Categorical))

    @property
    def could_be_codes(self) -> bool:
        """Text or whole numbers."""
        return self.text or bool((self.values == np.rint(self.values)).all())


def identifier(name: str, tally: Tally) -> str | None:
    """Why the column names rows and does not describe them, if so."""
    rows, distinct = len(tally.codes), len(tally.values)
    named = bool(_ID_NAME.search(name) or _PATIENT_NAME.search(name))
    if not tally.could_be_codes or rows < (2 if named else _ENOUGH):
        return None
    if distinct == rows and (named or tally.text or _like_serial_numbers(tally)):
        return "every row has its own value, like an ID"
    if distinct > rows / 2 and (tally.text or named):
        return MOSTLY_UNIQUE
    return NAMED_ID if named and distinct >= _ENOUGH else None


def repeated_patients(name: str, tally: Tally, fewest: int = _ENOUGH) -> bool:
    """Whether the column is named like a patient's ID, and some of its values repeat."""
    return bool(_PATIENT_NAME.search(name)) and tally.could_be_codes and fewest <= len(tally.values) < len(tally.codes)


def _like_serial_numbers(tally: Tally) -> bool:
    """Measurements too can all differ. Serial numbers are in order, all long, or too close together for no ties."""
    steps = np.diff(tally.codes)
    return bool(steps.min() > 0 or tally.values[0] >= 100_000 or (1 / np.diff(tally.values)).sum() > 18)


def site_code(tally: Tally, site: Ints | None) -> str | None:
    """Why the column is another name for the site or for a part of it, if so."""
    if site is None or len(tally.codes) - len(tally.values) < _ENOUGH or not tally.could_be_codes:
        return None
    sites = site[tally.present]
    home = np.zeros(len(tally.values), dtype=np.intp)
    home[tally.codes] = sites
    nested = np.ptp(home) > 0 and (home[tally.codes] == sites).all()
    return "each of its values belongs to one site, like a site code" if nested else None


def leak(tally: Tally, y: Floats) -> str | None:
    """How the column alone gives the outcome away, if it does."""
    events, others = y.sum(), len(y) - y.sum()
    if min(events, others) < 5:
        return None
    filled_events, filled_others = tally.events.sum(), tally.rows.sum() - tally.events.sum()
    by_gaps = 0.5 + abs(filled_events / events - filled_others / others) / 2
    if by_gaps > LEAK_AUC:
        return f"whether it is filled in predicts the outcome almost perfectly (AUC {by_gaps:.2f})"
    if min(filled_events, filled_others) < 5:
        return None
    area = level_auc(tally) if tally.text else ordered_auc(tally.events, tally.rows - tally.events)
    area = area if tally.text else max(area, 1 - area)
    return f"it predicts the outcome almost perfectly by itself (AUC {area:.2f})" if area > LEAK_AUC else None


def time_leak(tally: Tally, followup: Followup | None) -> str | None:
    """How the column gives away the time of follow-up, if it does."""
    if followup is None or tally.text or len(tally.codes) < _ENOUGH or len(tally.values) < 5:
        return None
    time, place = followup.time[tally.present], followup.place[tally.present]
    same = tally.values[tally.codes] == time
    if same.mean() > 0.3 and len(np.unique(time[same])) >= _ENOUGH / 2:
        return f"it equals the time of follow-up in {same.mean():.0%} of its rows"
    # Among the censored, the date of entry tells the time of follow-up without any leak.
    ended = followup.cause[tally.present] > 0
    if ended.sum() < _ENOUGH or not (np.ptp(place[ended]) and np.ptp(tally.codes[ended])):
        return None
    agreement = abs(pd.DataFrame({"value": tally.codes[ended], "time": place[ended]}).corr("spearman").iloc[0, 1])
    return f"it puts the events in almost perfect order (correlation {agreement:.2f})" if agreement > LEAK_AUC else None


def pure_level(name: str, tally: Tally, y: Floats) -> Notice | None:
    """A large group whose outcomes are all the same, far beyond chance."""
    if y.all() or (not tally.text and len(tally.values) > 10):
        return None
    log_chance = np.select(
        [tally.events == tally.rows, tally.events == 0], [np.log(y.mean()), np.log1p(-y.mean())], 0
    ) * np.where(tally.rows >= max(_ENOUGH, SMALLEST_GROUP), tally.rows, 0)
    if not log_chance.size or log_chance.min() > np.log(1e-6):
        return None
    level = np.argmin(log_chance)
    value = tally.values[level] if tally.text else f"{tally.values[level]:g}"
    return Notice(
        f"{'All' if tally.events[level] else 'None'} of the {tally.rows[level]:,.0f} rows where '{name}' is "
        f"'{value}' had the event. If that is only known with the outcome, leave the column out."
    )


def level_auc(tally: Tally) -> float:
    """The AUC of each level's event rate among its other rows, so that many small levels cannot fake a leak."""
    others = tally.rows - tally.events
    overall = tally.events.sum() / tally.rows.sum()
    scores = np.concatenate([tally.events - 1 + overall, tally.events + overall]) / np.tile(tally.rows, 2)
    rank = np.unique(scores, return_inverse=True)[1]
    none = np.zeros(len(others))
    by_rank = (
        np.bincount(rank, np.concatenate(parts)).astype(float) for parts in ((tally.events, none), (none, others))
    )
    # Leaving a row out puts it on the wrong side of its own level's other rows. Those pairs are ties.
    return ordered_auc(*by_rank) + float(tally.events @ others / (2 * tally.events.sum() * others.sum()))
