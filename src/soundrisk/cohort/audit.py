"""From a file to a checked cohort: settle the roles, drop rows without an outcome or site, then read the predictors."""

from dataclasses import replace

import numpy as np
import pandas as pd

from soundrisk.arrays import Flags, Ints
from soundrisk.cohort.checked import Cohort, ColumnUse, Notice
from soundrisk.cohort.outcome import event_levels
from soundrisk.cohort.predictors import Predictors
from soundrisk.cohort.questions import Question, unanswered
from soundrisk.cohort.rules import column_rules, named_columns, with_labels
from soundrisk.columns import Rule, as_levels, holds_numbers
from soundrisk.errors import DataError
from soundrisk.settings import Mends, Reading, Roles
from soundrisk.tables import Data, Table, read_table
from soundrisk.text import count, level_key, listing

MAX_SITES = 10_000


def read_cohort(data: Data, roles: Roles, mends: Mends, reading: Reading) -> Cohort:
    """Read and audit a cohort. Whatever only the user can settle is asked in one `DataError`."""
    if roles.predictors and roles.exclude:
        raise DataError("Give --predictors or --exclude, not both. To drop a predictor, take it out of --predictors.")
    labels = [name for name in (roles.site, roles.id) if name]
    listed = [name for entry in (*roles.predictors, *roles.exclude) for name in entry.split(",")]
    literal = [name for entry in roles.categorical for name in (entry, *entry.split(","))]
    table = read_table(data, reading, names=[roles.outcome, *labels, *listed], text=[*labels, *literal, *mends.columns])

    outcome = table.find(roles.outcome, "named in --outcome")
    site_column = table.find(roles.site, "named in --site") if roles.site else None
    id_column = table.find(roles.id, "named in --id") if roles.id else None
    taken = [name for name in (outcome, site_column, id_column) if name]
    named = named_columns(table, roles.predictors, "--predictors")
    for name in taken:
        if taken.count(name) > 1 or name in named:
            raise DataError(f"Column '{name}' has two roles. Name it once: as outcome, site, ID or predictor.")
    rules = column_rules(table, mends, outcome, [site_column, id_column])

    levels = as_levels(table.column(outcome), rules[outcome])
    value_labels = table.labels.get(outcome, {})
    events = event_levels(outcome, levels, roles.event, value_labels)
    kept = levels.codes >= 0
    dropped = {f"no outcome in '{outcome}'": int((~kept).sum())}
    site, lost = None, []
    if site_column:
        rules[site_column] = with_labels(table, site_column, rules[site_column])
        site = as_levels(table.column(site_column), rules[site_column])
        dropped[f"no site in '{site_column}'"] = int((kept & (site.codes < 0)).sum())
        kept &= site.codes >= 0
        lost = site.categories[np.bincount(site.codes[kept], minlength=len(site.categories)) == 0]
        site = _checked_sites(site_column, site[kept].remove_unused_categories())
    questions = [events] if isinstance(events, Question) else []
    # While the coding is in question, the commonest value against the rest serves to look for leaks.
    events = [pd.Series(levels).mode()[0]] if isinstance(events, Question) else events
    y = levels[kept].isin(events).astype(float)
    if np.ptp(y) == 0:
        raise DataError(f"All rows that have a site have the same outcome in '{outcome}'. A model needs both.")

    predictors = Predictors(table, rules, kept, y, site)
    predictors.read(
        [name for name in table.names if name not in taken],
        named=named,
        excluded=named_columns(table, roles.exclude, "--exclude"),
        categorical=named_columns(table, roles.categorical, "--categorical"),
        has_id=id_column is not None,
    )
    if questions or predictors.questions:
        raise unanswered(questions + predictors.questions, table.name)
    X = predictors.frame()

    non_events = [level for level in levels.categories if level not in events]
    event, non_event = (" or ".join(value_labels.get(level, level) for level in side) for side in (events, non_events))
    uses = [ColumnUse(outcome, "outcome", "yes/no", f"the event is '{event}', against '{non_event}'")]
    notices = _drop_notices(table, dropped, site_column, rules)
    if len(lost):
        notices.append(Notice(f"No row has an outcome at {listing(lost)}, so the study says nothing about that."))
    patient = None
    if site is not None and site_column:
        uses.append(ColumnUse(site_column, "site", count(len(site.categories), "site")))
    if id_column:
        patient = _patients(table.column(id_column)[kept], rules[id_column], site, roles.ids_within_site, notices)
        uses.append(ColumnUse(id_column, "patient ID", note="numbered within each site" * roles.ids_within_site))
    # New patients' outcomes are read by the same rule, which ends in 0 or 1.
    coding = {level: str(int(level in events)) for level in levels.categories}
    by_key = {level_key(level): code for level, code in coding.items()}
    earlier = {old: by_key.get(level_key(new), "") for old, new in rules[outcome].recode.items()}
    rules[outcome] = replace(rules[outcome], recode=coding | earlier)
    return Cohort(
        table=table,
        rows=np.flatnonzero(kept),
        X=X,
        y=y,
        site=site,
        patient=patient,
        outcome=outcome,
        event=event,
        non_event=non_event,
        site_column=site_column,
        id_column=id_column,
        rules={name: rules[name] for name in (*taken, *X.columns)},
        dropped={reason: rows for reason, rows in dropped.items() if rows},
        uses=uses + predictors.uses,
        notices=notices + predictors.notices,
    )


def _checked_sites(name: str, site: pd.Categorical) -> pd.Categorical:
    sites = len(site.categories)
    if not sites:
        raise DataError(f"No row has both an outcome and a site in '{name}'. Check --site.")
    if sites > MAX_SITES or (sites == len(site) and sites > 2):
        raise DataError(
            f"Column '{name}' would make {sites:,} sites of {len(site):,} rows (the limit is {MAX_SITES:,}). "
            "If it identifies patients, name it with --id."
        )
    return site


def _drop_notices(table: Table, dropped: dict[str, int], site: str | None, rules: dict[str, Rule]) -> list[Notice]:
    notices = [Notice(f"Left out {count(rows, 'row')} with {reason}.") for reason, rows in dropped.items() if rows]
    if site and (table.column(site) == "NA").any() and "NA" not in rules[site].keep:
        notices.append(Notice(f"'NA' in '{site}' was read as missing. If it is a site, add --keep {site}=NA."))
    return notices


def _patients(
    ids: pd.Series, rule: Rule, site: pd.Categorical | None, within_site: bool, notices: list[Notice]
) -> Ints:
    """A number for each row's patient. A row without an ID is a patient of its own."""
    if holds_numbers(ids) and not (rule.missing or rule.renames):
        codes = pd.factorize(ids, sort=True)[0]
    else:
        codes = as_levels(ids, rule).codes.astype(np.intp)
    gaps: Flags = codes < 0
    if gaps.any():
        codes[gaps] = codes.max() + 1 + np.arange(gaps.sum())
        notices.append(Notice(f"{count(gaps.sum(), 'row')} without an ID in '{ids.name}' each count as a new patient."))
    if site is None:
        return codes
    pairs, by_site = np.unique(codes * len(site.categories) + site.codes, return_inverse=True)
    if within_site:
        return by_site
    moved = np.count_nonzero(np.bincount(pairs // len(site.categories)) > 1)
    if moved:
        notices.append(
            Notice(
                f"IDs in '{ids.name}' at more than one site: {moved:,}. Each was taken for one person, and kept out of "
                "training whenever one of their sites was held out. If each site numbers its own patients, add "
                "--ids-within-site."
            )
        )
    return codes
