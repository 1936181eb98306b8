"""Validating risks that were made elsewhere: columns of them, or a saved model's on a new cohort."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from soundrisk import validation
from soundrisk.analyses.findings import Validated, by_endpoint, judge
from soundrisk.arrays import Floats
from soundrisk.cohort import Cohort, ColumnUse, Notice, Purpose, read_cohort
from soundrisk.cohort.inheriting import timing_as_in
from soundrisk.design import Categorical
from soundrisk.errors import DataError, DataWarning
from soundrisk.estimators import RiskModel, SurvivalModel
from soundrisk.outcomes import clipped, cumulative_hazard
from soundrisk.settings import Roles
from soundrisk.store import load
from soundrisk.studies.keywords import Horizons, Names, Values, texts
from soundrisk.studies.prediction import horizons_for
from soundrisk.studies.provenance import Request
from soundrisk.studies.reading import Reader
from soundrisk.studies.result import Study
from soundrisk.tables import Data
from soundrisk.text import count, distinct, level_key, listing, tallies
from soundrisk.validation import HeldOut


def validate(
    data: Data,
    *,
    outcome: str,
    risk: Names = None,
    saved: RiskModel | str | PathLike[str] | None = None,
    percent: bool = False,
    event: object = None,
    time: str | None = None,
    start: str | None = None,
    end: str | None = None,
    horizon: Horizons = None,
    competing: Values = None,
    site: str | None = None,
    id: str | None = None,
    ids_within_site: bool = False,
    image: str | None = None,
    predictors: Names = None,
    exclude: Names = None,
    categorical: Names = None,
    subgroup: Names = None,
    missing: Values = None,
    keep: Values = None,
    recode: Values = None,
    progress: bool = True,
    **reading: Any,
) -> Study:
    """Judge columns of `risk`, a `saved` model, or both, site by site. Nothing is fitted.

    The other keywords are those of `study`. Every model is compared with the first, which is any saved one.
    `predictors` are only described, and a saved model brings its own.
    """
    request = Request.of(validate, locals())
    columns, model = texts(risk), saved if saved is None or isinstance(saved, RiskModel) else load(saved)
    if not columns and model is None:
        raise DataError("Name a column of risks with --risk, or a model's folder with --saved.")
    folder = str(Path(saved).expanduser().absolute()) if isinstance(saved, str | PathLike) else None
    request = request.adding(risk=columns or None, saved=folder, percent=percent or None)
    purpose = Purpose(fitting=False, risks=columns, percent=percent, progress=progress)
    risks: list[tuple[str, HeldOut]] = []
    if model is None:
        cohort = read_cohort(data, request.roles, request.mends, request.reading, purpose)
    else:
        cohort, outputs = apply_saved(model, data, request, purpose)
        times = validation.curve_times(cohort.horizons)
        found = model.risks(outputs, [] if times is None else times)
        risks.append((model.conventions_.model, HeldOut(found[:, 0] if times is None else found, times)))
    risks += [(name, _as_held_out(cohort, values)) for name, values in cohort.risks.items()]
    for name, values in cohort.risks.items():
        if rows := clipped(values):
            text = (
                f"'{name}' is 0 or 1 in {count(rows, 'row')}. They are kept, and count as 10⁻¹⁰ from it in logarithms."
            )
            cohort.notices.append(Notice(text))
    folds, validated = validation.no_folds(cohort), list[list[Validated]]()
    for name, (_, held_out) in zip(distinct(name for name, _ in risks), risks, strict=True):
        validated.append(judge(cohort, folds, name, None, held_out, validated[0] if validated else []))
    return Study(by_endpoint(cohort, folds, validated, model, progress), request)


def apply_saved(model: RiskModel, data: Data, request: Request, purpose: Purpose) -> tuple[Cohort, Floats]:
    """The cohort, whose predictors are the model's, and the model's outputs for it."""
    reader, known = Reader(model, request.mends, request.reading), model.conventions_
    purpose = replace(
        purpose, study=known, needed=reader.needed, text=[*reader.text, *filter(None, (known.site, known.id))]
    )
    cohort = read_cohort(data, _roles(model, request.roles), request.mends, request.reading, purpose)
    cohort.notices.extend(map(Notice, _doubts(model, cohort)))
    X = reader.read(cohort.table, cohort.rows)
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # they name rows, and a report must not
        outputs = model.outputs(X, {})
    levels = {it.name for it in reader.predictors if isinstance(it, Categorical)}
    unseen = tallies({name: rows.sum() for name, rows in reader.outside(X).items() if name in levels})
    remarks = reader.remarks(X) + [f"Levels that the model has not seen count as its commonest: {unseen}."] * bool(
        unseen
    )
    used = {cohort.table.find(name, ""): name for name in reader.needed}
    uses = [use for use in cohort.uses if use.name not in used]
    uses = [replace(it, note="not used by the model") if it.role == "left out" else it for it in uses]
    uses += [
        ColumnUse(it, "image" if name in reader.paths else "predictor", "as in the model's study")
        for it, name in used.items()
    ]
    X = X.drop(columns=reader.paths).apply(
        lambda it: it.cat.remove_unused_categories() if it.dtype == "category" else it
    )
    notices = [*cohort.notices, *map(Notice, remarks)]
    return replace(cohort, X=pd.DataFrame(X, index=cohort.X.index), uses=uses, notices=notices), outputs


def _doubts(model: RiskModel, cohort: Cohort) -> Iterator[str]:
    """Why this cohort may be no fair test."""
    known, causes = model.conventions_, model.hazards_.causes if isinstance(model, SurvivalModel) else 1
    trained = set(map(level_key, known.training.get("sites", [])))
    if cohort.table.digest() in (known.training.get("sha256"), known.update.get("sha256")):
        yield "The model was fitted or updated on these very data, so every figure here flatters it."
    elif shared := [name for name in cohort.rows_by_site() if level_key(name) in trained]:
        yield f"The model's study also had {listing(shared)}. Figures for a site that it was fitted on flatter it."
    if cohort.competing and causes == 1:
        yield "The model knows no competing cause, so expect its risks to be too high here."
    if not cohort.competing and causes > 1:
        yield "The model allows for a competing event, but no row has one. Check that none is coded as censored."


def _roles(model: RiskModel, roles: Roles) -> Roles:
    """The time and the horizons are by default those of the model's study."""
    if roles.predictors or roles.image or roles.exclude or roles.categorical:
        raise DataError("A saved model knows its own columns. Drop --predictors, --exclude, --categorical and --image.")
    horizons = horizons_for(model, roles.horizon)
    if not horizons and roles.timed:
        raise DataError("This model is for a yes/no outcome, so it takes no --time.")
    roles = timing_as_in(model.conventions_, roles)
    if horizons and not roles.timed:
        raise DataError("This model is for a time-to-event outcome. Name the column of follow-up with --time.")
    return replace(roles, horizon=horizons)


def _as_held_out(cohort: Cohort, risk: Floats) -> HeldOut:
    """Pooling small sites takes whole curves, which then have the shape of the cohort's own."""
    if cohort.followup is None or (times := validation.curve_times(cohort.horizons)) is None:
        return HeldOut(risk, None)
    hazard = cumulative_hazard(cohort.followup.incidence(1, times)[0])
    curves = 1 - (1 - risk[:, None]) ** (hazard / hazard[-1])
    curves[:, -1] = risk
    return HeldOut(curves, times, borrowed=True)
