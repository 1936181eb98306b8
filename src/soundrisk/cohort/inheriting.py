"""What a saved model's study settled holds for a new cohort too, unless the options say otherwise."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from soundrisk.cohort.checked import Notice
from soundrisk.cohort.coding import ABSENT, COMPETING, EVENT, NO_EVENT, causes_in
from soundrisk.cohort.outcome import NO, YES, is_named, which_event
from soundrisk.cohort.questions import unanswered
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
    code = _code(study, value)
    return level_key(value) in NO if code is None else code != EVENT


def outcome_as_in(
    study: Conventions, roles: Roles, table: Table, name: str, added: Rule
) -> tuple[Roles, Rule, list[Notice]]:
    """The event, any competing ones and the merged values, for the study's own outcome column in the same coding."""
    if name_key(name) != name_key(study.outcome):
        return roles, added, []
    if roles.event is not None:
        added = added.extended(Rule(keep=[roles.event]))
    found = _Outcome(study, table, name, added, roles.competing)
    meant = None if roles.event is None else _code(study, roles.event, found.labels.get(roles.event))
    if roles.event is not None and (meant != EVENT or not found.alike):
        changed = Notice(f"The event is '{roles.event}' here, but was '{study.event}' in the model's study.")
        competing = roles.competing or [
            it for it in found.coded(COMPETING) if not is_named(it, found.labels, [roles.event])
        ]
        return replace(roles, competing=competing), found.rule, [changed] * (meant in (NO_EVENT, COMPETING))
    if not found.alike:
        if not found.labels.keys().isdisjoint(found.codes):  # 1 may then mean anything
            raise unanswered([which_event(name, found.levels, found.labels)], table.name)
        return roles, added, []
    unused = [
        it for it, code in causes_in(study.rule(study.outcome)).items() if code == EVENT and it not in found.codes
    ]
    events = found.coded(EVENT) or unused[:1] or ["the event"]
    merged = {it: same[0] for same in (found.coded(NO_EVENT), events) for it in same[1:]}
    rule = found.rule.extended(Rule(recode=merged | dict.fromkeys(found.coded(ABSENT), "")))
    return replace(roles, event=events[0], competing=roles.competing or found.coded(COMPETING)), rule, []


def causes_as_in(study: Conventions, table: Table, name: str, added: Rule) -> tuple[pd.Series, list[str]]:
    """Each row's outcome as the study coded it, and the values that cannot be told."""
    found = _Outcome(study, table, name, added)
    codes = found.codes if found.alike else dict.fromkeys(found.codes)
    causes = pd.array([*(None if code == ABSENT else code for code in codes.values()), None], "Int64")
    return pd.Series(causes[found.levels.codes]), [level for level, code in codes.items() if code is None]


class _Outcome:
    """A new table's outcome column. `codes` has the study's code for each of its levels, or None for a new one."""

    def __init__(self, study: Conventions, table: Table, name: str, added: Rule, competing: Sequence[str] = ()) -> None:
        known, self.labels = study.rule(study.outcome), table.labels.get(name, {})
        self.rule = Rule(known.missing, known.keep).extended(added)
        self.levels = as_levels(table.column(name), self.rule)
        self.codes = {
            it: COMPETING if is_named(it, self.labels, competing) else _code(study, it, self.labels.get(it))
            for it in self.levels.categories
        }
        self._column, self._added = table.column(name), added

    @property
    def alike(self) -> bool:
        """Whether the coding is the study's. 1 and 2 may stand for 0 and 1, even if the study knew them too."""
        if self.coded(None):
            return bool(self.coded(NO_EVENT) and self.coded(EVENT))
        return (
            bool(self.coded(NO_EVENT)) or len(self.codes) == len(as_levels(self._column, self._added).categories) == 1
        )

    def coded(self, code: int | None) -> list[str]:
        return [level for level, own in self.codes.items() if own == code]


def _code(study: Conventions, value: str, label: str | None = None) -> int | None:
    """A file's own label counts before its number, and in place of it if the study knew words too."""
    codes = {level_key(level): code for level, code in causes_in(study.rule(study.outcome)).items()}
    worded = not all(key.lstrip("-").isdigit() for key in codes)
    if codes.keys() <= NO | YES:
        codes = {word: code for key, code in codes.items() for word in (NO if key in NO else YES)}
    if label is not None and (worded or level_key(label) in codes):
        return codes.get(level_key(label))
    return codes.get(level_key(value))
