"""What a saved model's study settled holds for a new cohort too, unless the options say otherwise."""

from dataclasses import replace

import pandas as pd

from soundrisk.cohort.checked import Notice
from soundrisk.cohort.outcome import NO, YES
from soundrisk.cohort.roles import Columns
from soundrisk.columns import Rule, as_levels, find_column
from soundrisk.conventions import Conventions
from soundrisk.settings import Roles
from soundrisk.tables import Table
from soundrisk.text import level_key, name_key


def timing_as_in(study: Conventions, roles: Roles) -> Roles:
    """With the study's columns of follow-up, unless others are named."""
    if roles.timed:
        return roles
    return replace(roles, start=study.dates[0], end=study.dates[1]) if study.dates else replace(roles, time=study.time)


def roles_as_in(study: Conventions, roles: Roles, table: Table) -> Roles:
    """With the study's site and ID, if this table has them."""
    found = (name and find_column(name, table.names) for name in (study.site, study.id))
    site, id = (name if name and table.frame[name].notna().any() else None for name in found)
    within = roles.ids_within_site or (study.ids_within_site and not roles.id)
    return replace(roles, site=roles.site or site, id=roles.id or id, ids_within_site=within)


def rules_as_in(study: Conventions, columns: Columns, rules: dict[str, Rule]) -> dict[str, Rule]:
    """Those of the site, ID and time, where these are the study's own columns."""
    pairs = (columns.site, study.site), (columns.id, study.id), (columns.time, study.time)
    return {
        name: study.rule(old).extended(rules[name]) for name, old in pairs if name and name_key(name) == name_key(old)
    }


def event_free_in(study: Conventions, value: str) -> bool:
    """Whether an outcome's value surely means no event."""
    code = _code(study, value, {})
    return _key(value) == "0" if code is None else code != "1"


def outcome_as_in(
    study: Conventions, roles: Roles, table: Table, name: str, rule: Rule
) -> tuple[Roles, Rule, list[Notice]]:
    """The event and any competing ones, for the study's own outcome column.

    A value that the study did not know may be of another coding, such as 1 and 2 for 0 and 1. Then nothing is assumed.
    """
    if name_key(name) != name_key(study.outcome):
        return roles, rule, []
    rule, labels = _outcome_rule(study, rule), table.labels.get(name, {})
    codes = {it: _code(study, it, labels) for it in as_levels(table.column(name), rule).categories}
    censored, events, competing, absent, new = (
        [level for level, code in codes.items() if code == own] for own in ("0", "1", "2", "", None)
    )

    def among(level: str, values: list[str]) -> bool:
        return not {_key(level), _key(labels.get(level, level))}.isdisjoint(map(_key, values))

    if roles.event is not None:
        changed = Notice(f"The event is '{roles.event}' here, but was '{study.event}' in the model's study.")
        competing = roles.competing or [it for it in competing if not among(it, [roles.event])]
        return replace(roles, competing=competing), rule, [changed] * (_code(study, roles.event, labels) in ("0", "2"))
    if not codes or not all(among(level, roles.competing) for level in new):
        return roles, rule, []
    if roles.competing:
        return replace(roles, event=next(iter(events), None)), rule, []
    unused = [it for it, code in study.rule(study.outcome).recode.items() if code == "1" and it not in codes]
    events = events or unused[:1] or ["the event"]
    merged = {it: same[0] for same in (censored, events) for it in same[1:]} | dict.fromkeys(absent, "")
    return replace(roles, event=events[0], competing=competing), rule.extended(Rule(recode=merged)), []


def causes_as_in(study: Conventions, table: Table, name: str, rule: Rule) -> tuple[pd.Series, list[str]]:
    """Each row's outcome as the study coded it, and the values that it did not know.

    If those take the place of some that it did, the coding is another, and no row's outcome can be told.
    """
    levels, labels = as_levels(table.column(name), _outcome_rule(study, rule)), table.labels.get(name, {})
    codes = [_code(study, level, labels) for level in levels.categories]
    new = [level for level, code in zip(levels.categories, codes, strict=True) if code is None]
    clear = not new or {"0", "1"} <= set(codes)
    causes = pd.array([*(int(code) if code and clear else None for code in codes), None], "Int64")
    return pd.Series(causes[levels.codes]), new


def _outcome_rule(study: Conventions, added: Rule) -> Rule:
    known = study.rule(study.outcome)
    return Rule(known.missing, known.keep).extended(added)


def _code(study: Conventions, value: str, labels: dict[str, str]) -> str | None:
    """The study's 0, 1 or 2, or "" if it was missing. A file's own label counts before its number."""
    codes = {_key(level): code for level, code in study.rule(study.outcome).recode.items()}
    return codes.get(_key(labels.get(value, value)), codes.get(_key(value)))


def _key(value: str) -> str:
    """No and yes are 0 and 1."""
    key = level_key(value)
    return "0" if key in NO else "1" if key in YES else key
