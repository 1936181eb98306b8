"""What separation does in this cohort: where it occurs, and how over-confident it leaves maximum likelihood."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from soundrisk import validation
from soundrisk.analyses.calibration import FEWEST_ROWS
from soundrisk.analyses.findings import Findings
from soundrisk.analyses.patients import common_levels
from soundrisk.cohort import SMALLEST_GROUP, Cohort
from soundrisk.errors import FitError
from soundrisk.linear import LogisticRisk, check_separation
from soundrisk.linear.separation import PureGroup, Separated
from soundrisk.text import count, listing
from soundrisk.validation import HeldOut, Scores
from soundrisk.workers import Workers

MOST_TERMS = 1_000
MOST_SENTENCES = 8
PLAIN, DEFAULT = "Plain maximum likelihood", "Ridge (the default)"


@dataclass(frozen=True)
class SeparationStudy:
    """`cohort` and `folds` are sentences for the page. `exact` withholds nothing, and is for study.json."""

    kind: str
    cohort: list[str]
    folds: list[str]
    stopped: int  # folds
    models: dict[str, Scores]
    exact: dict[str, Any]


def plain_terms(cohort: Cohort) -> int:
    """The size of a model with a linear term for each number and a reference level for each category."""
    return 1 + sum(
        len(column.cat.categories) - 1 if column.dtype == "category" else 1 for _, column in cohort.X.items()
    )


def study_separation(findings: Findings) -> SeparationStudy | None:
    """None if a plain model would have more terms than rows, or very many."""
    cohort = findings.cohort
    if plain_terms(cohort) > min(len(cohort.y), MOST_TERMS):
        return None
    whole = check_separation(cohort.X, cohort.y)
    models: dict[str, Scores] = {}
    separated: dict[int, Separated] = {}
    for name, estimator in (PLAIN, LogisticRisk("ml")), (DEFAULT, LogisticRisk()):
        try:
            held_out, models[name] = _validated(findings, estimator)
        except FitError:
            continue
        separated |= held_out.separated
    if not any(_same(findings.first.estimator, LogisticRisk(method)) for method in ("ml", "ridge")):
        models[findings.first.name] = findings.first.scores
    exact = {
        "cohort": str(whole),
        "rows": (cohort.rows[whole.rows] + 1).tolist()[:1000],
        "folds": {findings.folds.names[fold]: list(map(str, found.groups)) for fold, found in separated.items()},
    }
    in_cohort = _in_cohort(cohort, whole.condensed(), whole.predictors) if whole else []
    return SeparationStudy(
        whole.kind, in_cohort, _in_folds(findings, whole.groups, separated), len(separated), models, exact
    )


def _same(estimator: Any, other: LogisticRisk) -> bool:
    return type(estimator) is LogisticRisk and estimator.get_params() == other.get_params()


def _validated(findings: Findings, estimator: LogisticRisk) -> tuple[HeldOut, Scores]:
    """On the study's folds. A model that the study has already validated is not fitted again."""
    for model in findings.models:
        if _same(model.estimator, estimator) and not model.held_out.failed:
            return model.held_out, model.scores
    here = Workers(validation.Shared(findings.cohort, findings.folds), progress=findings.show_progress)
    held_out = validation.hold_out(here, validation.Refitted("comparison", estimator, compared=True), findings.folds)
    return held_out, validation.score(findings.cohort, findings.truth, held_out, findings.folds.of_row)


def _in_cohort(cohort: Cohort, found: Separated, predictors: list[str]) -> list[str]:
    sentences = [
        f"The predictors give away the outcome of {cohort.people_in(found.rows):,} of the "
        f"{count(cohort.people, 'patient')}.",
        *_groups(cohort, found.groups),
    ]
    if found.unexplained.size:
        sentences.append(
            f"For {cohort.people_in(found.unexplained):,} of them it takes several predictors together, among "
            f"{listing(predictors)}."
        )
    return sentences


def _groups(cohort: Cohort, groups: list[PureGroup]) -> list[str]:
    """The largest groups with their counts. Of a small one, neither the value nor the outcome is told."""
    large: list[PureGroup] = []
    hidden: list[PureGroup] = []
    for group in groups:
        (large if _may_be_named(cohort, group) else hidden).append(group)
    large.sort(key=lambda group: -group.patients)
    small = Counter(group.predictor for group in hidden)
    sentences = [group.told("patient" if cohort.people == len(cohort.y) else "row") for group in large[:MOST_SENTENCES]]
    if len(large) > MOST_SENTENCES:
        sentences.append(f"The same holds in {count(len(large) - MOST_SENTENCES, 'smaller group')}.")
    if small:
        rows = np.unique(np.concatenate([group.rows for group in hidden]))
        values = f"Each of {small.total():,} rare values" if small.total() > 1 else "A rare value"
        patients = count(cohort.people_in(rows), "patient") + " in all" * (small.total() > 1)
        sentences.append(f"{values} of {listing(small, 12)} goes with one outcome only ({patients}).")
    return sentences


def _may_be_named(cohort: Cohort, group: PureGroup) -> bool:
    if cohort.people_in(group.rows) < SMALLEST_GROUP:
        return False
    return not isinstance(group.value, str) or group.value in common_levels(cohort, cohort.X[group.predictor].array)


def _in_folds(findings: Findings, known: list[PureGroup], separated: dict[int, Separated]) -> list[str]:
    """What each fold's training rows add to the separation of the whole cohort."""
    cohort = findings.cohort
    folds: dict[str, list[str]] = {}
    old = {group.condition for group in known}
    for fold, found in separated.items():
        held = np.flatnonzero(findings.folds.of_row == fold)
        new = [group for group in found.groups if group.condition not in old]
        # With the cohort's counts, a fold's would tell of the few such patients at the held-out site.
        safe = [group for group in new if cohort.people_in(held[group.holds(cohort.X.iloc[held])]) >= SMALLEST_GROUP]
        parts = _groups(cohort, safe)
        if others := dict.fromkeys(group.predictor for group in new if not any(group is it for it in safe)):
            parts.append(f"A value of {listing(others, 12)} goes with one outcome only.")
        if not known and found.unexplained.size:
            parts.append(f"Several predictors together give away {count(len(found.unexplained), 'outcome')}.")
        if parts:
            name = findings.folds.names[fold] if cohort.people_in(held) >= FEWEST_ROWS else "one small fold"
            folds.setdefault(parts[0][0].lower() + " ".join(parts)[1:], []).append(name)
    sentences = [
        f"Without {names[0] if len(names) == 1 else 'any one of ' + count(len(names), 'fold')}: {text}"
        for text, names in folds.items()
    ]
    more = len(sentences) - MOST_SENTENCES
    return sentences[:MOST_SENTENCES] + [f"The like happens in {count(more, 'more case')}."] * (more > 0)
