"""Each row's risk from a model that never saw it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter
from tqdm import tqdm

from soundrisk.arrays import Floats, Ints
from soundrisk.cohort import Cohort
from soundrisk.errors import FitError
from soundrisk.refitting import Refit, Refitter
from soundrisk.validation.folds import Folds


@dataclass(frozen=True)
class HeldOut:
    """The held-out risks, NaN in a fold that could not be fitted, and what happened in the folds."""

    risk: Floats
    failed: dict[int, str]  # the reason, by fold
    unseen: dict[str, int]  # rows predicted as the commonest level, by column
    constant: dict[str, list[int]]  # the folds that a column dropped out of
    separated: dict[int, Any]  # by fold, where maximum likelihood had to be stopped


def progress(steps: int, label: str, show: bool) -> Iterable[int]:
    """A range that draws a bar on a terminal once it has taken a second."""
    return tqdm(range(steps), desc=label, delay=1, leave=False, disable=None if show else True)


def fit_clone(estimator: Any, cohort: Cohort, rows: Ints | slice = slice(None)) -> Any:
    """A fresh copy of the estimator, fitted on these rows, and told their sites if it asks for them."""
    wants_site = cohort.site is not None and has_fit_parameter(estimator, "site")
    extra = {"site": np.asarray(cohort.site)[rows]} if wants_site else {}
    return clone(estimator).fit(cohort.X.iloc[rows], cohort.y[rows].astype(int), **extra)


def refitter_for(estimator: Any, cohort: Cohort, *, compared: bool = False) -> Refitter:
    """The estimator's own fast way to refit, or else cloning. A `compared` model is one that will not be saved."""
    if hasattr(estimator, "refitter"):
        return estimator.refitter(cohort.X, cohort.y, cohort.site, compared=compared)

    def refit(train: Ints, counts: Floats, score: Ints | slice, *, warm: bool = False) -> Refit:
        if len(np.unique(cohort.y[train])) < 2:
            raise FitError("The training rows hold only one class of outcome.")
        try:
            fitted = fit_clone(estimator, cohort, np.repeat(train, counts.astype(int)))
            return Refit(np.asarray(fitted.predict_proba(cohort.X.iloc[score]), dtype=float)[:, 1])
        except ValueError as error:
            raise FitError(str(error)) from error

    return refit


def hold_out(refit: Refitter, folds: Folds, *, label: str, show_progress: bool) -> HeldOut:
    """Fit and predict every fold. One that cannot be fitted is recorded, and the others go on."""
    risk = np.full(len(folds.of_row), np.nan)
    failed: dict[int, str] = {}
    separated: dict[int, Any] = {}
    unseen: Counter[str] = Counter()
    constant: dict[str, list[int]] = {}
    for fold in progress(len(folds.names), f"{label}: folds", show_progress):
        train, held = folds.split(fold)
        if not train.size:
            failed[fold] = (
                "Every other row has a held-out patient's ID. If each site numbers its own, add --ids-within-site."
            )
            continue
        try:
            found = refit(train, np.ones(len(train)), held)
        except FitError as error:
            failed[fold] = error.brief
            continue
        risk[held] = found.risk
        unseen.update(found.unseen)
        if found.separated:
            separated[fold] = found.separated
        for name in found.constant:
            constant.setdefault(name, []).append(fold)
    if len(failed) == len(folds.names):
        raise FitError(f"Model '{label}' could not be fitted in any fold. {failed[0]}")
    return HeldOut(risk, failed, dict(unseen), constant, separated)
