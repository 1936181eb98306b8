"""From a file to a checked cohort: settle the roles, drop rows without an outcome or site, then read the predictors."""

from dataclasses import replace

import numpy as np
import pandas as pd

from soundrisk.arrays import Flags, Ints
from soundrisk.cohort import dates, grouping, imaging, inheriting, timing
from soundrisk.cohort.checked import Cohort, ColumnUse, Notice
from soundrisk.cohort.outcome import event_levels
from soundrisk.cohort.predictors import Predictors
from soundrisk.cohort.purpose import FITTING, Purpose
from soundrisk.cohort.questions import Question, unanswered
from soundrisk.cohort.risks import read_risks
from soundrisk.cohort.rules import column_rules, named_columns, with_labels
from soundrisk.columns import NO_RULE, Rule, as_levels, holds_numbers
from soundrisk.errors import DataError
from soundrisk.followup import Followup
from soundrisk.settings import Mends, Reading, Roles
from soundrisk.tables import Data, Table, read_table
from soundrisk.text import count, distinct, level_key, listing, name_key

MAX_SITES = 10_000


def read_cohort(data: Data, roles: Roles, mends: Mends, reading: Reading, purpose: Purpose = FITTING) -> Cohort:
    """Read and audit a cohort. Whatever only the user can settle is asked in one `DataError`."""
    if roles.predictors and roles.exclude and not roles.image:
        raise DataError("Give --predictors or --exclude, not both. To drop a predictor, take it out of --predictors.")
    timing.check_roles(roles)
    labels = [name for name in (roles.site, roles.id, roles.image) if name]
    listed = [
        name
        for entry in (*roles.predictors, *roles.exclude, *roles.subgroup, *purpose.risks)
        for name in entry.split(",")
    ]
    literal = [name for entry in roles.categorical for name in (entry, *entry.split(","))]
    names = [*filter(None, (roles.outcome, roles.time, roles.start, roles.end)), *labels, *listed, *purpose.needed]
    table = read_table(data, reading, names=names, text=[*labels, *literal, *mends.columns, *purpose.text])

    roles = inheriting.roles_as_in(purpose.study, roles, table) if purpose.study else roles

    outcome = table.find(roles.outcome, "named in --outcome")
    time_column, site_column, id_column, image_column = (
        table.find(name, f"named in --{role}") if (name := getattr(roles, role)) else None
        for role in ("time", "site", "id", "image")
    )
    date_columns = [table.find(name, f"named in --{it}") for it in ("start", "end") if (name := getattr(roles, it))]
    if date_columns:
        time_column = distinct([*table.names, "days"])[-1]
        table = replace(table, frame=table.frame.assign(**{time_column: np.nan}), file_digest=table.digest())
    taken = [name for name in (outcome, time_column, *date_columns, site_column, id_column, image_column) if name]
    taken += (risk_columns := named_columns(table, purpose.risks, "--risk"))
    named = named_columns(table, roles.predictors, "--predictors")
    for name in taken:
        if taken.count(name) > 1 or name in named:
            raise DataError(
                f"Column '{name}' has two roles. Name it once: as outcome, time, site, ID, image, risk or predictor."
            )
    rules = column_rules(table, mends, [outcome, *risk_columns], [time_column, site_column, id_column])
    notices: list[Notice] = []
    if study := purpose.study:
        for name, old in (site_column, study.site), (id_column, study.id), (time_column, study.time):
            if name and name_key(name) == name_key(old):
                rules[name] = study.rules.get(old or "", NO_RULE).extended(rules[name])
        roles, rules[outcome], notices = inheriting.outcome_as_in(study, roles, table, outcome, rules[outcome])

    levels = as_levels(table.column(outcome), rules[outcome])
    value_labels = table.labels.get(outcome, {})
    questions: list[Question] = []
    events, competing = _coding(outcome, levels, roles, value_labels, questions, purpose.judging)
    kept = levels.codes >= 0
    dropped = {f"no outcome in '{outcome}'": int((~kept).sum())}
    if date_columns:
        table.frame[time_column] = dates.days_between(table, rules, date_columns, kept, reading.dates)
    if time_column:
        times = timing.read_times(table, time_column, rules[time_column], kept, questions)
        dropped[f"no time in '{time_column}'"] = int((kept & np.isnan(times)).sum())
        kept &= times >= 0
    risks = {name: read_risks(table, name, rules[name], kept, purpose.percent, questions) for name in risk_columns}
    for name, values in risks.items():
        dropped[f"no risk in '{name}'"] = int((kept & np.isnan(values)).sum())
        kept &= ~np.isnan(values)
    site, lost = None, []
    if site_column:
        rules[site_column] = with_labels(table, site_column, rules[site_column])
        site = as_levels(table.column(site_column), rules[site_column])
        dropped[f"no site in '{site_column}'"] = int((kept & (site.codes < 0)).sum())
        kept &= site.codes >= 0
        lost = site.categories[np.bincount(site.codes[kept], minlength=len(site.categories)) == 0]
        site = _checked_sites(site_column, site[kept].remove_categories(lost))
    y = levels[kept].isin(events).astype(float)
    if not y.size or (purpose.judging and (not y.any() or (y.all() and not time_column))):
        raise DataError(f"All rows that are left have the same outcome in '{outcome}'. A model needs both.")
    followup = Followup(times[kept], y.astype(np.intp) + 2 * levels[kept].isin(competing)) if time_column else None

    predictors = Predictors(table, rules, kept, y, site, followup)
    available = [name for name in table.names if name not in taken]
    excluded = named_columns(table, roles.exclude, "--exclude")
    predictors.read(
        available,
        named=named,
        excluded=excluded,
        categorical=named_columns(table, roles.categorical, "--categorical"),
        has_id=id_column is not None,
        named_only=(named_only := image_column is not None or not purpose.fitting),
    )
    unused = [name for name in available if name not in (*named, *excluded, *table.repeated) and image_column]
    kinds, about_patients = imaging.other_columns(table, unused, rules, kept, y, has_id=id_column is not None)
    questions += about_patients
    if questions or predictors.questions:
        raise unanswered(questions + predictors.questions, table.name)
    X = predictors.frame(named_only=named_only)

    horizons = list(roles.horizon)
    if followup and time_column and purpose.judging:
        horizons = timing.check_horizons(horizons, followup, time_column)
    grouped = named_columns(table, roles.subgroup, "--subgroup")
    unnamed = [name for name in available if name not in (*excluded, *table.repeated)]

    non_events = [level for level in levels.categories if level not in (*events, *competing)]
    event, non_event, rival = (
        " or ".join(value_labels.get(it, it) for it in side) for side in (events, non_events, competing)
    )
    if time_column:
        meanings = {"is the event": event, "competes with it": rival, "is censored": non_event}
        note = "; ".join(f"'{value}' {meaning}" for meaning, value in meanings.items() if value)
        uses = [
            ColumnUse(outcome, "outcome", "status", note),
            ColumnUse(time_column, "time", "number", f"from {' to '.join(date_columns)}" * bool(date_columns)),
        ]
    else:
        uses = [ColumnUse(outcome, "outcome", "yes/no", f"the event is '{event}', against '{non_event}'")]
    notices += _drop_notices(table, dropped, site_column, rules)
    if len(lost):
        notices.append(Notice(f"No row is left at {listing(lost)}, so the study says nothing about that."))
    patient = None
    if site is not None and site_column:
        uses.append(ColumnUse(site_column, "site", count(len(site.categories), "site")))
    if id_column:
        patient = _patients(table.column(id_column)[kept], rules[id_column], site, roles.ids_within_site, notices)
        uses.append(ColumnUse(id_column, "patient ID", note="numbered within each site" * roles.ids_within_site))
    uses += [ColumnUse(name, "risk", "number") for name in risks]
    images = None
    if image_column:
        images, patient, repeats = imaging.read_images(table, image_column, kept, patient, purpose)
        uses.append(ColumnUse(image_column, "image", "path"))
        notices += repeats
    # New patients' outcomes are read by the same rule, which ends in 0, 1 or 2.
    coding = {level: str((level in events) + 2 * (level in competing)) for level in levels.categories}
    by_key = {level_key(level): code for level, code in coding.items()}
    earlier = {old: by_key.get(level_key(new), "") for old, new in rules[outcome].recode.items()}
    rules[outcome] = replace(
        rules[outcome], recode={value_labels[it]: coding[it] for it in coding if it in value_labels} | coding | earlier
    )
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
        followup=followup,
        time_column=time_column,
        date_columns=date_columns,
        horizons=horizons,
        competing=rival,
        images=images,
        kinds=kinds,
        subgroups=grouping.subgroups(table, grouped, unnamed, rules, kept),
        risks={name: values[kept] for name, values in risks.items()},
    )


def _coding(
    name: str, levels: pd.Categorical, roles: Roles, labels: dict[str, str], questions: list[Question], both: bool
) -> tuple[list[str], list[str]]:
    """The levels for the event and for competing ones."""
    found = (
        timing.status_levels(name, levels, roles, labels, both=both)
        if roles.timed
        else event_levels(name, levels, roles.event, labels, both=both)
    )
    if isinstance(found, Question):
        questions.append(found)
        return [pd.Series(levels).mode()[0]], []  # meanwhile, the commonest value against the rest serves to find leaks
    return found if isinstance(found, tuple) else (found, [])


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
                f"IDs in '{ids.name}' at more than one site: {moved:,}. Each was taken for one person. "
                "If each site numbers its own patients, add --ids-within-site."
            )
        )
    return codes
