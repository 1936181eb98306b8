"""What a saved model's study settled holds for a new cohort too, unless the options say otherwise."""

from dataclasses import replace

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
    codes = {_key(level): code for level, code in study.rule(study.outcome).recode.items()}
    return codes.get(_key(value), "0" if _key(value) == "0" else "1") != "1"


def outcome_as_in(
    study: Conventions, roles: Roles, table: Table, name: str, rule: Rule
) -> tuple[Roles, Rule, list[Notice]]:
    """The event and any competing ones, for the study's own outcome column with values that the study knew."""
    if name_key(name) != name_key(study.outcome):
        return roles, rule, []
    known, labels = study.rule(study.outcome), table.labels.get(name, {})
    rule, codes = Rule(known.missing, known.keep).extended(rule), {_key(it): code for it, code in known.recode.items()}
    levels = list(as_levels(table.column(name), rule).categories)

    def code(value: str) -> str | None:
        """A file's own label counts before its number."""
        return codes.get(_key(labels.get(value, value)), codes.get(_key(value)))

    censored, events, competing, absent = ([it for it in levels if code(it) == own] for own in ("0", "1", "2", ""))
    if roles.event is not None:
        changed = Notice(f"The event is '{roles.event}' here, but was '{study.event}' in the model's study.")
        competing = roles.competing or [
            it for it in competing if _key(roles.event) not in map(_key, (it, labels.get(it, it)))
        ]
        return replace(roles, competing=competing), rule, [changed] * (code(roles.event) not in ("1", None))
    if roles.competing or not (censored or events or competing):
        return replace(roles, event=next(iter(events), None)), rule, []
    events = events or [it for it, own in known.recode.items() if own == "1" and it not in levels][:1] or ["the event"]
    merged = {it: same[0] for same in (censored, events) for it in same[1:]} | dict.fromkeys(absent, "")
    return replace(roles, event=events[0], competing=competing), rule.extended(Rule(recode=merged)), []


def _key(value: str) -> str:
    """No and yes are 0 and 1."""
    key = level_key(value)
    return "0" if key in NO else "1" if key in YES else key
