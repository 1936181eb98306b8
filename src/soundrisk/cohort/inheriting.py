"""What a saved model's study settled holds for a new cohort too, unless the options say otherwise."""

from dataclasses import replace

from soundrisk.cohort.checked import Notice
from soundrisk.columns import NO_RULE, Conventions, Rule, as_levels, find_column
from soundrisk.settings import Roles
from soundrisk.tables import Table
from soundrisk.text import level_key, name_key


def roles_as_in(study: Conventions, roles: Roles, table: Table) -> Roles:
    """With the study's site and ID, if this table has those columns."""
    site, id = (name and find_column(name, table.names) for name in (study.site, study.id))
    within = roles.ids_within_site or (study.ids_within_site and not roles.id)
    return replace(roles, site=roles.site or site, id=roles.id or id, ids_within_site=within)


def outcome_as_in(
    study: Conventions, roles: Roles, table: Table, name: str, rule: Rule
) -> tuple[Roles, Rule, list[Notice]]:
    """The event and any competing ones, for the study's own outcome column with values that the study knew."""
    if name_key(name) != name_key(study.outcome):
        return roles, rule, []
    known = study.rules.get(study.outcome or "", NO_RULE)
    rule, codes = (
        Rule(known.missing, known.keep).extended(rule),
        {level_key(it): code for it, code in known.recode.items()},
    )
    levels = list(as_levels(table.column(name), rule).categories)
    if roles.event is not None:
        other = codes.get(level_key(roles.event), "1") != "1"
        roles = replace(roles, competing=roles.competing or _coded("2", levels, codes, but=roles.event))
        return (
            roles,
            rule,
            [Notice(f"The event is '{roles.event}' here, but was '{study.event}' in the model's study.")] * other,
        )
    if roles.competing or not any(level_key(it) in codes for it in levels):
        return replace(roles, event=next(iter(_coded("1", levels, codes)), None)), rule, []
    censored, events = _coded("0", levels, codes), _coded("1", levels, codes) or _coded("1", list(known.recode), codes)
    merged = {it: same[0] for same in (censored, events) for it in same[1:]} | dict.fromkeys(
        _coded("", levels, codes), ""
    )
    return replace(roles, event=events[0], competing=_coded("2", levels, codes)), rule.extended(Rule(recode=merged)), []


def _coded(code: str, levels: list[str], codes: dict[str, str], but: str | None = None) -> list[str]:
    return [
        it for it in levels if codes.get(level_key(it)) == code and (but is None or level_key(it) != level_key(but))
    ]
