"""The main job: read, validate, fit."""

import warnings
from collections.abc import Sequence
from numbers import Integral
from typing import Any

from soundrisk import cache, validation
from soundrisk.analyses.findings import Findings, Validated
from soundrisk.analyses.saliency import MOST_MAPS
from soundrisk.cohort import Cohort, Decoding, read_cohort
from soundrisk.columns import Conventions
from soundrisk.errors import DataError, DataWarning, FitError
from soundrisk.estimators import RiskModel
from soundrisk.images import MOST_PIXELS
from soundrisk.linear import LinearModel
from soundrisk.settings import Reading, Roles
from soundrisk.studies.keywords import Horizons, Names, Values, as_horizons, as_mends, texts
from soundrisk.studies.models import Model, for_cohort, resolve
from soundrisk.studies.provenance import Request
from soundrisk.studies.result import Study
from soundrisk.tables import Data
from soundrisk.text import tidy

MAX_RESAMPLES = 100_000


def study(
    data: Data,
    *,
    outcome: str,
    event: object = None,
    time: str | None = None,
    horizon: Horizons = None,
    competing: Values = None,
    site: str | None = None,
    id: str | None = None,
    ids_within_site: bool = False,
    image: str | None = None,
    predictors: Names = None,
    exclude: Names = None,
    categorical: Names = None,
    missing: Values = None,
    keep: Values = None,
    recode: Values = None,
    model: Any = None,
    bootstrap: int | None = None,
    saliency: int = 0,
    seed: int = 0,
    progress: bool = True,
    **reading: Any,
) -> Study:
    """Fit a risk model and validate it site by site. Nothing is written until `Study.save`.

    `data` is a DataFrame or a file's path, and the keywords are the options of `soundrisk study`; `sheet`, `sep`,
    `encoding`, `decimal`, `thousands` and `skip_rows` among them. `missing` and `keep` also take a dict such as
    `{"chol": 0}`, and `recode` one such as `{"age": {"> 89": 90}}`. `model` is a spec, an estimator of scikit-learn or
    scikit-survival, or a list or dict of them. They share the folds, and the first is the study's model. It is
    "linear" by default, or with `image` "neural".
    """
    roles = Roles(
        outcome=tidy(outcome),
        event=None if event is None else tidy(event),
        time=None if time is None else tidy(time),
        horizon=as_horizons(horizon),
        competing=texts(competing),
        site=None if site is None else tidy(site),
        id=None if id is None else tidy(id),
        ids_within_site=ids_within_site,
        image=None if image is None else tidy(image),
        predictors=texts(predictors),
        exclude=texts(exclude),
        categorical=texts(categorical),
    )
    mends = as_mends(missing, keep, recode)
    if bootstrap is not None and not (isinstance(bootstrap, Integral) and 0 <= bootstrap <= MAX_RESAMPLES):
        raise DataError(f"--bootstrap takes a whole number from 0 to {MAX_RESAMPLES:,}, not {bootstrap!r}.")
    if not isinstance(seed, Integral) or seed < 0:
        raise DataError(f"--seed takes a whole number from 0 up, not {seed!r}.")
    if not isinstance(saliency, Integral) or not 0 <= saliency <= MOST_MAPS:
        raise DataError(f"--saliency takes a number of images from 0 to {MOST_MAPS}, not {saliency!r}.")
    models = resolve(roles.default_model if model is None else model, timed=time is not None)
    resamples = None if bootstrap is None else int(bootstrap)
    request = Request(
        roles,
        mends,
        Reading.of(reading, study.__annotations__),
        [it.name for it in models if it.asked],
        resamples,
        int(seed),
        int(saliency),
    )
    side = getattr(models[0].estimator, "image_size", None)
    if saliency and (image is None or side is None):
        raise DataError("--saliency needs --image, and a network as the first model.")

    usable = isinstance(side, int) and 8 <= side <= MOST_PIXELS
    cohort = read_cohort(data, roles, mends, request.reading, Decoding(side if usable else None, progress))
    models = [for_cohort(each, cohort, seed=request.seed, progress=progress) for each in models]
    folds = validation.make_folds(cohort, most=min(each.folds for each in models), seed=request.seed)
    validated: list[list[Validated]] = []
    with cache.job():
        fitted = _fit_on_all(models[0], cohort)
        for each in models:
            validated.append(_validate(each, cohort, folds, validated[0] if validated else [], request, progress))
    by_endpoint = zip(cohort.endpoints, zip(*validated, strict=True), strict=True)
    return Study([Findings(cohort, truth, folds, list(own), fitted, progress) for truth, own in by_endpoint], request)


def _fit_on_all(model: Model, cohort: Cohort) -> Any:
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # the study has notices of its own for these
        fitted = validation.fit_clone(model.estimator, cohort)
        if isinstance(fitted, LinearModel):
            fitted.summary()  # now, since working out the limits can move the fit to a higher maximum
    if not isinstance(fitted, RiskModel):
        return fitted
    fitted.conventions_ = Conventions(
        model=model.name,
        outcome=cohort.outcome,
        event=cohort.event,
        site=cohort.site_column,
        id=cohort.id_column,
        thousands=cohort.table.notation.thousands,
        rules=cohort.rules,
        time=cohort.time_column,
        horizons=cohort.horizons,
    )
    return fitted


def _validate(
    model: Model, cohort: Cohort, folds: validation.Folds, first: list[Validated], request: Request, progress: bool
) -> list[Validated]:
    """At each endpoint. `first` is the same for the study's first model."""
    refit = validation.refitter_for(model.estimator, cohort, compared=bool(first))
    times = validation.curve_times(cohort.horizons)
    held_out = validation.hold_out(refit, folds, times, label=model.name, show_progress=progress)
    scores = [validation.score(cohort, truth, held_out, folds.of_row) for truth in cohort.endpoints]
    resamples = model.resamples if request.bootstrap is None else request.bootstrap
    optimism: Sequence[validation.Bootstrap | None] = [None] * len(scores)
    if resamples:
        try:
            optimism = validation.bootstrap(
                refit, cohort, resamples, seed=request.seed, label=model.name, show_progress=progress
            )
        except FitError:
            optimism = [validation.Bootstrap(resamples, 0, {}, {}, {}, [])] * len(scores)
    found = []
    for at, truth in enumerate(cohort.endpoints):
        other = first and (first[at].held_out.at(truth), first[at].name)
        differences = validation.differences(truth, validation.judged(cohort, truth, held_out), *other) if other else {}
        found.append(Validated(model.name, model.estimator, held_out, scores[at], optimism[at], differences))
    return found
