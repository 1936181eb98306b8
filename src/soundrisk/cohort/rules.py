"""The options that name columns and their values, resolved against a table."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from soundrisk.columns import Rule, as_levels, find_column
from soundrisk.errors import DataError
from soundrisk.settings import Mends
from soundrisk.tables import Table
from soundrisk.text import level_key, tidy


def named_columns(table: Table, lists: Iterable[str], option: str) -> list[str]:
    """The columns in lists such as 'A,B', each once."""
    names = []
    for entry in lists:
        parts = [entry] if find_column(entry, table.names) else filter(str.strip, entry.split(","))
        names += [table.find(part, f"named in {option}") for part in parts]
    return list(dict.fromkeys(names))


def column_rules(
    table: Table, mends: Mends, outcomes: Sequence[str | None], labels: Sequence[str | None]
) -> dict[str, Rule]:
    """Each column's rule. A general code is no whole number in `labels` (time, site, ID), nor 0 or 1 in `outcomes`."""
    missing: dict[str, list[str]] = {name: [] for name in table.names}
    keep: dict[str, list[str]] = {name: [] for name in table.names}
    recode: dict[str, dict[str, str]] = {name: {} for name in table.names}
    for option, entries, lists in ("--missing", mends.missing, missing), ("--keep", mends.keep, keep):
        for entry in entries:
            if "=" in entry:
                name, value = _split(table, entry, "=", option)
                lists[name].append(value)
                continue
            spared = [*labels] if level_key(entry).lstrip("-").isdigit() else []
            spared += outcomes if level_key(entry) in ("0", "1") else []
            for name in lists.keys() - spared:
                lists[name].append(tidy(entry))
    for entry in mends.recode:
        name, change = _split(table, entry, ":", "--recode") if ":" in entry else ("", "")
        old, equals, new = change.rpartition("=")
        if not equals:
            raise DataError(f"--recode takes COLUMN:OLD=NEW, such as 'age:> 89=90', not '{entry}'.")
        recode[name][old.strip()] = new.strip()
    return {name: Rule(missing[name], keep[name], recode[name]) for name in table.names}


def with_labels(table: Table, name: str, rule: Rule) -> Rule:
    """The rule with this file's labels for the column's codes, if every code has one."""
    labels = table.labels.get(name)
    if not labels:
        return rule
    missing, renamed = set(map(level_key, rule.missing)), set(map(level_key, rule.recode))
    absent = [code for code, label in labels.items() if level_key(label) in missing]
    codes = as_levels(table.column(name), Rule([*rule.missing, *absent], rule.keep)).categories
    if rule.labels or all(code in labels or level_key(code) in renamed for code in codes):
        return replace(rule, labels=labels)
    return replace(rule, missing=[*rule.missing, *absent])


def _split(table: Table, entry: str, mark: str, option: str) -> tuple[str, str]:
    """A column and the rest, cut at the first `mark` that has a column's name before it."""
    cuts = [index for index, character in enumerate(entry) if character == mark]
    cut = next((index for index in cuts if find_column(entry[:index], table.names)), cuts[0])
    return table.find(entry[:cut], f"named in {option}"), tidy(entry[cut + 1 :])
