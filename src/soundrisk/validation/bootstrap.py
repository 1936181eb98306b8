"""Harrell's optimism: how much better a model looks on the patients that it was fitted to."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from soundrisk import metrics, outcomes
from soundrisk.arrays import Floats, Ints
from soundrisk.cohort import Cohort
from soundrisk.endpoint import ByHorizon, Endpoint
from soundrisk.errors import FitError
from soundrisk.estimate import Estimate, standard_error
from soundrisk.metrics.accuracy import squared_errors, surprises
from soundrisk.metrics.calibrating import recalibration
from soundrisk.metrics.ranking import ranks, weighted_auc
from soundrisk.validation.figures import Figure
from soundrisk.validation.tasks import Refitted, Shared
from soundrisk.workers import Workers

_METRICS: dict[str, Callable[..., Estimate]] = {
    "auc": metrics.auc,
    "slope": metrics.calibration_slope,
    "brier": metrics.brier,
    "log_loss": metrics.log_loss,
}


@dataclass(frozen=True)
class Bootstrap:
    """Apparent, optimism and corrected figures by metric. `equations` are the resamples' linear models."""

    asked: int
    used: int
    apparent: dict[str, Figure]
    optimism: dict[str, Figure]
    corrected: dict[str, Figure]
    equations: list[Any]

    def __iter__(self) -> Iterator[Figure]:
        for group in (self.apparent, self.optimism, self.corrected):
            yield from group.values()


def bootstrap(workers: Workers, model: Refitted, cohort: Cohort, resamples: int, seed: int) -> list[Bootstrap]:
    """Resample patients, redo every step of the fit, and score it on resample and cohort, at each endpoint."""
    task, label = partial(_task, model, seed), f"{model.name}: bootstrap"
    whole, *drawn = workers.map(task, 1 + resamples, label, model.identity("bootstrap"))
    if whole is None:
        return [Bootstrap(resamples, 0, {}, {}, {}, [])] * len(cohort.endpoints)
    gains, equations = [it[0] for it in drawn if it], [it[1] for it in drawn if it and it[1] is not None]
    return [
        Bootstrap(resamples, len(gains), *_corrected(truth, whole[at], [it[at] for it in gains], resamples), equations)
        for at, truth in enumerate(cohort.endpoints)
    ]


def _task(model: Refitted, seed: int, shared: Shared, number: int) -> Any:
    """Task 0 gives the risks of the fit to all rows, and any other a resample's gains and equation. None is no fit."""
    cohort = shared.cohort
    counts = _draw(cohort, np.random.default_rng([seed, 1, number - 1])) if number else np.ones(len(cohort.y))
    drawn, times = np.flatnonzero(counts > 0), np.array(cohort.horizons) if cohort.horizons else None
    try:
        found = shared.refitter(model)(drawn, counts[drawn], slice(None), warm=True, times=times)
    except FitError:
        return None
    risks = found.risk.reshape(len(counts), -1).T.copy()
    if not number:
        return risks
    return [
        _gains(truth, risk, counts, drawn) for truth, risk in zip(cohort.endpoints, risks, strict=True)
    ], found.equation


def _corrected(
    truth: Endpoint, fitted: Floats, gains: list[dict[str, float]], resamples: int
) -> tuple[dict[str, Figure], dict[str, Figure], dict[str, Figure]]:
    apparent, optimism, corrected = _estimates(truth, fitted, ci=True), {}, {}
    for name, plain in apparent.items():
        usable = np.array([it[name] for it in gains if not np.isnan(it.get(name, np.nan))])
        if not usable.size or np.isnan(plain.estimate):
            optimism[name] = corrected[name] = Estimate(reason=plain.reason or "no resample gave a figure")
            continue
        mean, note = float(usable.mean()), f"{usable.size} of {resamples} resamples"
        optimism[name] = Estimate(mean, se=standard_error(usable), reason=note)
        corrected[name] = Estimate(plain.estimate - mean, plain.low - mean, plain.high - mean, reason=note)
    return (
        Figure.each("apparent", "", truth, apparent),
        Figure.each("optimism", "", truth, optimism),
        Figure.each("corrected", "", truth, corrected),
    )


def _estimates(truth: Endpoint, risk: Floats, *, ci: bool) -> dict[str, Estimate]:
    found = {name: metric(truth, risk, ci=ci) for name, metric in _METRICS.items()}
    if isinstance(truth, ByHorizon):
        return {"concordance": metrics.concordance(truth.followup, risk, horizon=truth.horizon, ci=ci), **found}
    return found


def _draw(cohort: Cohort, random: np.random.Generator) -> Floats:
    """How often each row is drawn. A patient's rows come together."""
    counts = np.bincount(random.integers(cohort.people, size=cohort.people), minlength=cohort.people).astype(float)
    return counts if cohort.patient is None else counts[cohort.patient]


def _gains(truth: Endpoint, risk: Floats, counts: Floats, drawn: Ints) -> dict[str, float]:
    """Each metric on the resample less the same on the cohort. There are none if its follow-up is too short."""
    if np.isnan(risk[0]):
        return {}
    if isinstance(truth, ByHorizon):  # the resample has censoring weights of its own
        rows = np.repeat(drawn, counts[drawn].astype(int))
        own, whole = _estimates(truth[rows], risk[rows], ci=False), _estimates(truth, risk, ci=False)
        return {name: own[name].estimate - whole[name].estimate for name in own}
    y, rank, log_odds = truth.y, ranks(risk), outcomes.log_odds(risk)
    excess = counts / counts.sum() - 1 / len(y)
    return {
        "auc": weighted_auc(rank, counts * y, counts * (1 - y)) - weighted_auc(rank, y, 1 - y),
        "slope": recalibration(y[drawn], log_odds[drawn], counts[drawn], ci=False)[1].estimate
        - recalibration(y, log_odds, np.ones(len(y)), ci=False)[1].estimate,
        "brier": excess @ squared_errors(y, risk),
        "log_loss": excess @ surprises(y, risk),
    }
