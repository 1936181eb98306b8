"""Harrell's optimism: how much better a model looks on the patients that it was fitted to."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from soundrisk import metrics, outcomes
from soundrisk.arrays import Floats, Ints
from soundrisk.cohort import Cohort
from soundrisk.errors import FitError
from soundrisk.estimate import Estimate
from soundrisk.metrics.accuracy import squared_errors, standard_error, surprises
from soundrisk.metrics.calibrating import recalibration
from soundrisk.metrics.ranking import ranks, weighted_auc
from soundrisk.refitting import Refitter
from soundrisk.validation.figures import Figure
from soundrisk.validation.heldout import progress

_METRICS = {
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


def bootstrap(
    refit: Refitter, cohort: Cohort, resamples: int, *, seed: int, label: str, show_progress: bool
) -> Bootstrap:
    """Resample patients, redo every step of the fit, and score it on the resample and on the cohort."""
    y, everyone = cohort.y, np.arange(len(cohort.y))
    fitted = refit(everyone, np.ones(len(y)), slice(None), warm=True).risk
    apparent = {name: metric(y, fitted) for name, metric in _METRICS.items()}
    gains, equations = [], []
    for resample in progress(resamples, f"{label}: bootstrap", show_progress):
        counts = _draw(cohort, np.random.default_rng([seed, 1, resample]))
        drawn = np.flatnonzero(counts > 0)
        try:
            found = refit(drawn, counts[drawn], slice(None), warm=True)
        except FitError:
            continue
        gains.append(_gains(y, found.risk, counts, drawn))
        equations.append(found.equation)

    optimism, corrected = {}, {}
    for name, column in zip(_METRICS, np.reshape(gains, (-1, len(_METRICS))).T, strict=True):
        usable, plain = column[~np.isnan(column)], apparent[name]
        if not usable.size or np.isnan(plain.estimate):
            optimism[name] = corrected[name] = Estimate(reason=plain.reason or "no resample gave a figure")
            continue
        mean, note = float(usable.mean()), f"{usable.size} of {resamples} resamples"
        optimism[name] = Estimate(mean, se=standard_error(usable), reason=note)
        corrected[name] = Estimate(plain.estimate - mean, plain.low - mean, plain.high - mean, reason=note)
    groups = {"apparent": apparent, "optimism": optimism, "corrected": corrected}
    figures = {scope: Figure.each(scope, "", y, group) for scope, group in groups.items()}
    return Bootstrap(resamples, len(gains), equations=[it for it in equations if it is not None], **figures)


def _draw(cohort: Cohort, random: np.random.Generator) -> Floats:
    """How often each row is drawn. A patient's rows come together."""
    counts = np.bincount(random.integers(cohort.people, size=cohort.people), minlength=cohort.people).astype(float)
    return counts if cohort.patient is None else counts[cohort.patient]


def _gains(y: Floats, risk: Floats, counts: Floats, drawn: Ints) -> list[float]:
    """Each metric on the resample less the same on the cohort, in the order of `_METRICS`."""
    rank, log_odds = ranks(risk), outcomes.log_odds(risk)
    excess = counts / counts.sum() - 1 / len(y)
    return [
        weighted_auc(rank, counts * y, counts * (1 - y)) - weighted_auc(rank, y, 1 - y),
        recalibration(y[drawn], log_odds[drawn], counts[drawn], ci=False)[1].estimate
        - recalibration(y, log_odds, np.ones(len(y)), ci=False)[1].estimate,
        excess @ squared_errors(y, risk),
        excess @ surprises(y, risk),
    ]
