"""The main job: read, validate, fit."""

import warnings
from dataclasses import replace
from numbers import Integral
from typing import Any

from soundrisk import cache, validation, workers
from soundrisk.analyses.case_mix import profile
from soundrisk.analyses.findings import Findings, Validated, by_endpoint, judge
from soundrisk.analyses.recalibration import between_sites
from soundrisk.analyses.saliency import MOST_MAPS
from soundrisk.analyses.separation import plain_terms
from soundrisk.cohort import Cohort, Notice, Purpose, read_cohort
from soundrisk.conventions import Conventions
from soundrisk.errors import DataError, DataWarning
from soundrisk.estimators import RiskModel
from soundrisk.images import MOST_PIXELS
from soundrisk.linear import LinearModel
from soundrisk.settings import Roles
from soundrisk.studies.keywords import Horizons, Names, Values
from soundrisk.studies.models import Model, for_cohort, resolve
from soundrisk.studies.provenance import Request
from soundrisk.studies.result import Study
from soundrisk.tables import Data

MAX_RESAMPLES = 100_000


def study(
    data: Data,
    *,
    outcome: str,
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
    model: Any = None,
    bootstrap: int | None = None,
    saliency: int = 0,
    seed: int = 0,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: bool = True,
    **reading: Any,
) -> Study:
    """Fit a risk model and validate it site by site. No result is written until `Study.save`.

    `data` is a DataFrame or a file's path, and the keywords are the options of `soundrisk study`; those for
    reading a file among them. `missing` and `keep` also take a dict such as
    `{"chol": 0}`, and `recode` one such as `{"age": {"> 89": 90}}`. `model` is a spec, an estimator of scikit-learn or
    scikit-survival, or a list or dict of them. They share the folds, and the first is the study's model. It is
    "linear" by default, or with `image` "neural".
    """
    request = Request.of(study, locals())
    roles = request.roles
    if bootstrap is not None and not (isinstance(bootstrap, Integral) and 0 <= bootstrap <= MAX_RESAMPLES):
        raise DataError(f"--bootstrap takes a whole number from 0 to {MAX_RESAMPLES:,}, not {bootstrap!r}.")
    if not isinstance(seed, Integral) or seed < 0:
        raise DataError(f"--seed takes a whole number from 0 up, not {seed!r}.")
    if not isinstance(saliency, Integral) or not 0 <= saliency <= MOST_MAPS:
        raise DataError(f"--saliency takes a number of images from 0 to {MOST_MAPS}, not {saliency!r}.")
    workers.check(jobs, scheduler)
    models = resolve(roles.default_model if model is None else model, timed=roles.timed)
    specs = [it.spec for it in models if it.spec]
    request = request.adding(
        model=None if specs == [roles.default_model] else specs,
        bootstrap=None if bootstrap is None else int(bootstrap),
        saliency=int(saliency) or None,
        seed=int(seed) or None,
    )
    side = getattr(models[0].estimator, "image_size", None)
    if saliency and (image is None or side is None):
        raise DataError("--saliency needs --image, and a network as the first model.")

    purpose = Purpose(side=side if isinstance(side, int) and 8 <= side <= MOST_PIXELS else None, progress=progress)
    cohort = read_cohort(data, roles, request.mends, request.reading, purpose)
    models = [for_cohort(each, cohort, seed=int(seed), progress=progress) for each in models]
    folds = validation.make_folds(cohort, most=min(each.folds for each in models), seed=int(seed))
    identity = cache.key(cohort.identity, folds.of_row, roles, request.mends, request.reading, seed)
    # Every resample would then be fitted almost perfectly, and the corrected figures would stay far too good.
    wide = plain_terms(cohort) > len(cohort.y)
    if wide and bootstrap is None:
        cohort.notices.append(Notice("With more terms than rows a bootstrap understates optimism, so none was run."))
    validated: list[list[Validated]] = []
    with cache.job(), workers.start(validation.Shared.of(cohort, folds), jobs, scheduler, progress=progress) as pool:
        fitted = _fit_on_all(models[0], cohort)
        for each in models:
            refitted = validation.Refitted(each.name, each.estimator, bool(validated), identity)
            held_out = validation.hold_out(pool, refitted, folds, validation.curve_times(cohort.horizons))
            own = judge(cohort, folds, each.name, each.estimator, held_out, validated[0] if validated else [])
            if resamples := request.more.get("bootstrap", 0 if wide else each.resamples):
                optimism = validation.bootstrap(pool, refitted, cohort, resamples, int(seed))
                own = [replace(it, bootstrap=found) for it, found in zip(own, optimism, strict=True)]
            validated.append(own)
    views = by_endpoint(cohort, folds, validated, fitted, progress)
    if isinstance(fitted, RiskModel):
        fitted.conventions_ = _conventions(models[0].name, views[-1], roles)
    return Study(views, request)


def _fit_on_all(model: Model, cohort: Cohort) -> Any:
    # The study has notices of its own for these warnings.
    with warnings.catch_warnings(action="ignore", category=DataWarning), workers.one_thread():
        fitted = validation.fit_clone(model.estimator, cohort)
        if isinstance(fitted, LinearModel):
            fitted.summary()  # now, since working out the limits can move the fit to a higher maximum
    return fitted


def _conventions(name: str, findings: Findings, roles: Roles) -> Conventions:
    cohort = findings.cohort
    return Conventions(
        model=name,
        outcome=cohort.outcome,
        event=cohort.event,
        site=cohort.site_column,
        id=cohort.id_column,
        ids_within_site=roles.ids_within_site,
        thousands=cohort.table.notation.thousands,
        rules=cohort.rules,
        time=cohort.time_column,
        dates=cohort.date_columns,
        horizons=cohort.horizons,
        training=profile(findings),
        between_sites=between_sites(findings),
        inflation=cohort.inflation(slice(None)),
    )
