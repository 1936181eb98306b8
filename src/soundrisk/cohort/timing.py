"""The two columns of a time-to-event outcome, and the horizons."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from soundrisk.arrays import Flags, Floats
from soundrisk.cohort.codes import missing_codes
from soundrisk.cohort.outcome import NO, YES, event_levels, is_named, tally_of
from soundrisk.cohort.questions import Question, unanswered
from soundrisk.cohort.values import holds_dates, read_predictor, spells_dates
from soundrisk.columns import MISSING_WORDS, Rule, as_levels, as_numbers, holds_numbers
from soundrisk.errors import DataError
from soundrisk.followup import TIE, Followup
from soundrisk.settings import Roles
from soundrisk.tables import Table
from soundrisk.text import count, level_key, listing, number

MAX_HORIZONS = 20
_CENSORING_NAME = re.compile(r"(?i)cens|cnsr|alive|surviv(ed|or|al$)")


def check_roles(roles: Roles) -> None:
    """The options for times make sense only together."""
    if bool(roles.start) != bool(roles.end) or (roles.start and roles.time):
        raise DataError("Give the follow-up either as --time, or as the two dates --start and --end.")
    if not roles.timed and (roles.horizon or roles.competing):
        raise DataError("--horizon and --competing need --time, the column with each patient's time of follow-up.")
    if len(roles.horizon) > MAX_HORIZONS or not all(0 < horizon < np.inf for horizon in roles.horizon):
        raise DataError(
            f"--horizon takes up to {MAX_HORIZONS} times above 0, not {listing(roles.horizon, quote=False)}."
        )


def read_times(table: Table, name: str, rule: Rule, kept: Flags, questions: list[Question]) -> Floats:
    """The times, NaN where the user has declared one missing. Any other gap, and any negative time, is a question."""
    raw = table.column(name).where(kept)
    if holds_dates(raw) or raw.dtype.kind == "m":
        raise _dates(name)
    values, question = read_predictor(raw, rule, table.notation, categorical=False)
    if question:
        raise unanswered([question.of_numbers()], table.name)
    times = as_numbers(raw, rule, table.notation) if isinstance(values, pd.Categorical) else values
    if np.isnan(times).all():
        raise DataError(f"Column '{name}' holds no times. Name the column with the follow-up in --time.")
    if spells_dates(times[~np.isnan(times)]):
        raise _dates(name)
    gaps = kept & (raw.isna().to_numpy() if holds_numbers(raw) else as_levels(raw).codes < 0) & np.isnan(times)
    if gaps.any() and set(map(level_key, rule.missing)).isdisjoint(map(level_key, MISSING_WORDS)):
        finding = f"The time '{name}' is missing in {count(gaps.sum(), 'row')} (the first is row {gaps.argmax() + 1})."
        questions.append(Question(finding, {"Fill it in, or to leave such rows out": [("missing", f"{name}=NA")]}))
    if (negative := times < 0).any():
        finding = (
            f"The time '{name}' is negative in {count(negative.sum(), 'row')}: row {negative.argmax() + 1} holds "
            f"{times[negative][0]:g}."
        )
        codes = [("missing", f"{name}={float(code)!r}".removesuffix(".0")) for code in np.unique(times[negative])[:20]]
        questions.append(Question(finding, {"Correct it, or to leave such rows out": codes}))
    else:
        questions += missing_codes({name: times}, {name: rule.extended(Rule(keep=["0"]))})[0]
    return times


def status_levels(
    name: str, levels: pd.Categorical, roles: Roles, labels: dict[str, str], *, both: bool
) -> tuple[list[str], list[str]] | Question:
    """The levels that mean the event, and those that mean a competing one. What is left means censored."""
    values, tally = list(levels.categories), tally_of(levels)

    def named(wanted: str) -> list[str]:
        found = [it for it in values if is_named(it, labels, [wanted])]
        if not found and both:
            raise DataError(f"The outcome '{name}' never holds '{wanted}', only {tally}. Name one of those.")
        return found

    competing = [level for wanted in roles.competing for level in named(wanted)]
    rest = [level for level in values if level not in competing]
    if roles.event is not None and any(
        level_key(roles.event) == level_key(it) for it in (*competing, *roles.competing)
    ):
        raise DataError(f"'{roles.event}' is named by both --event and --competing. Choose one.")
    plain = {level_key(level) for level in rest} <= NO | YES
    if len(rest) > 2 and not plain:
        return _several(name, tally, rest, named(roles.event) if roles.event else [])
    if roles.event is None and plain and len(rest) > 1 and _CENSORING_NAME.search(name):
        return Question(
            f"The outcome '{name}' holds {tally}. By its name it may mark censoring or survival, and not the event.",
            {f"If '{level}' is the event": [("event", level)] for level in rest},
        )
    if len(rest) == 1 and (level_key(rest[0]) in YES if roles.event is None else named(roles.event)):
        return rest, competing  # nobody is censored
    events = event_levels(name, levels.remove_categories(competing), roles.event, labels, both=both)
    return events if isinstance(events, Question) else (events, competing)


def check_horizons(horizons: Sequence[float], followup: Followup, name: str) -> list[float]:
    """In order, each once."""
    events = followup.time[followup.cause == 1]
    if not horizons:
        raise DataError(
            f"Say by what time the risk is wanted, in the unit of '{name}', as in "
            f"--horizon {number(np.median(events), 2)}. Half the events come by then, and follow-up ends at "
            f"{followup.times[-1]:g}."
        )
    if max(horizons) > followup.times[-1] * (1 + TIE):
        raise DataError(
            f"--horizon {max(horizons):.8g} is past all follow-up: the longest time in '{name}' is "
            f"{followup.times[-1]:.8g}. Choose an earlier horizon, in that column's unit."
        )
    if min(horizons) * (1 + TIE) < events.min():
        raise DataError(
            f"No event comes by --horizon {min(horizons):g}: the first in '{name}' is at {events.min():g}. Choose a "
            "later horizon, in that column's unit."
        )
    return sorted(set(horizons))


def _several(name: str, tally: str, values: list[str], events: list[str]) -> Question:
    if len(values) > 12:
        raise DataError(f"The outcome '{name}' holds {tally}. Name the column with each patient's status in --outcome.")
    others = [value for value in values if value not in events]
    if _CENSORING_NAME.search(name) and not events and "0" in others:  # as in CDISC's CNSR
        censored, *more = (value for value in others if value != "0")
        return Question(
            f"The outcome '{name}' holds {tally}. By its name it may mark censoring. Give --event, or this:",
            {
                "If 0 is the event and all else is censored": [
                    ("event", "0"),
                    *(("recode", f"{name}:{it}={censored}") for it in more),
                ]
            },
        )
    censored = next((it for it in others if re.search(r"(?i)^(0|no|none)$|cens|alive", it)), others[0])
    event, *more = [*events, *(value for value in others if value != censored)]
    return Question(
        f"The outcome '{name}' holds {tally}. One value is the event and one means censored. What are the others?",
        {
            f"If '{censored}' is censored, '{event}' the event, and the rest prevent it (as death prevents relapse)": [
                ("event", event),
                *(("competing", value) for value in more),
            ],
            "If the rest count as the event too": [
                ("event", event),
                *(("recode", f"{name}:{it}={event}") for it in more),
            ],
            "If they are censored too": [("event", event), *(("recode", f"{name}:{it}={censored}") for it in more)],
        },
    )


def _dates(name: str) -> DataError:
    return DataError(f"The time '{name}' holds dates or clock times. Name two columns of dates with --start and --end.")
