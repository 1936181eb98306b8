"""Risks from an estimator that has no fast way to refit, such as another library's."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter
lazy from sklearn.pipeline import Pipeline

from soundrisk.arrays import Floats, Ints
from soundrisk.cohort import Cohort
from soundrisk.errors import FitError
from soundrisk.followup import TIE
from soundrisk.refitting import Refit, Refitter, check_outcomes


def fit_clone(estimator: Any, cohort: Cohort, rows: Ints | slice = slice(None)) -> Any:
    """A fresh copy of the estimator, fitted on these rows, and told their sites and patients if it asks for them."""
    offered = {"site": cohort.site, "patient": cohort.patient}
    extra = {
        name: np.asarray(it)[rows]
        for name, it in offered.items()
        if it is not None and has_fit_parameter(estimator, name)
    }
    y = cohort.y[rows].astype(int) if cohort.followup is None else cohort.followup[rows].portable()
    return clone(estimator).fit(cohort.inputs_for(estimator).iloc[rows].reset_index(drop=True), y, **extra)


def refitter_for(estimator: Any, cohort: Cohort, *, compared: bool = False) -> Refitter:
    """The estimator's own fast way to refit, or else cloning. A `compared` model is one that will not be saved."""
    if hasattr(estimator, "refitter"):
        return estimator.refitter(
            cohort.inputs_for(estimator),
            cohort.followup or cohort.y,
            cohort.site,
            patient=cohort.patient,
            compared=compared,
        )

    def refit(
        train: Ints, counts: Floats, score: Ints | slice, *, warm: bool = False, times: Floats | None = None
    ) -> Refit:
        check_outcomes(cohort.y[train], timed=times is not None)
        try:
            fitted, new = fit_clone(estimator, cohort, np.repeat(train, counts.astype(int))), cohort.X.iloc[score]
            if times is None or cohort.followup is None:
                return Refit(np.asarray(fitted.predict_proba(new), dtype=float)[:, 1])
            end = cohort.followup.time[train].max()
            return Refit(np.where(times <= end * (1 + TIE), _curves(fitted, new, np.minimum(times, end)), np.nan))
        except ValueError as error:
            raise FitError(str(error)) from error

    return refit


def final_step(estimator: Any) -> Any:
    """The model inside any pipelines and searches."""
    if hasattr(estimator, "steps"):  # which, unlike asking for the class, imports nothing
        return final_step(estimator[-1])
    return (
        final_step(estimator.estimator) if hasattr(estimator, "cv") and hasattr(estimator, "estimator") else estimator
    )


def _curves(fitted: Any, X: pd.DataFrame, times: Floats) -> Floats:
    """Pipelines and searches forward no method for curves, so step through them."""
    if hasattr(fitted, "best_estimator_"):
        return _curves(fitted.best_estimator_, X, times)
    if isinstance(fitted, Pipeline):
        return _curves(fitted[-1], fitted[:-1].transform(X) if len(fitted) > 1 else X, times)
    if hasattr(fitted, "predict_risk"):
        return np.asarray(fitted.predict_risk(X, times), dtype=float)
    # scikit-survival's step functions give their first value before their first step, where survival is still 1.
    steps = fitted.predict_survival_function(X)
    return 1 - np.array([np.append(1, step(step.x))[np.searchsorted(step.x, times, side="right")] for step in steps])
