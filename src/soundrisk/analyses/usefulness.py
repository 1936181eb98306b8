"""Would acting on the risks help, and were there patients enough?"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from soundrisk import metrics
from soundrisk.analyses.calibration import largest_sites
from soundrisk.analyses.findings import Findings
from soundrisk.analyses.separation import plain_terms
from soundrisk.errors import DataError
from soundrisk.linear import LinearModel
from soundrisk.sizing import SampleSize, sample_size

_MARKS = np.array([0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9])


@dataclass(frozen=True)
class Decisions:
    """`metrics.net_benefit` for each model, and for the first at each large site. `marks` are round thresholds."""

    models: dict[str, pd.DataFrame]
    sites: dict[str, pd.DataFrame]
    rates: dict[str, float]
    marks: list[float]


def decisions(findings: Findings) -> Decisions:
    """Up to a threshold that few risks pass."""
    truth, risk, cohort, scores = findings.truth, findings.risk, findings.cohort, findings.first.scores
    top = _MARKS[np.searchsorted(_MARKS[:-1], max(np.nanquantile(risk, 0.97), 0.01))]
    marks = _MARKS[(top / 20 <= _MARKS) & (top >= _MARKS)]
    marks = marks[:: -(-len(marks) // 6)]
    thresholds = np.union1d(np.linspace(0, top, 51)[1:].round(9), marks)
    everyone = np.array([model.held_out.at(truth) for model in findings.models])
    rows = np.flatnonzero(~np.isnan(risk + everyone.sum(axis=0)))
    models = {
        it.name: metrics.net_benefit(truth[rows], own[rows], thresholds)
        for it, own in zip(findings.models, everyone, strict=True)
        if rows.size
    }
    large = {
        name: own for name, own in cohort.rows_by_site().items() if scores.sites and scores.sites[name]["auc"].known
    }
    sites = {
        name: metrics.net_benefit(truth[own], everyone[0, own], thresholds)
        for name, own in largest_sites(cohort, large).items()
    }
    return Decisions(models, sites, {name: scores.sites[name]["oe"].rate for name in sites}, marks.tolist())


def sizes(findings: Findings) -> dict[str, SampleSize]:
    """Riley's minimum under the usual cautious R², and under the one that the held-out risks reached."""
    cohort, model = findings.cohort, findings.fitted
    parameters = plain_terms(cohort) - 1
    if isinstance(model, LinearModel):
        parameters = int(np.count_nonzero(np.atleast_2d(np.hstack(model.equation_.slopes))[:2]))
    if findings.external or cohort.images or not parameters:
        return {}
    if cohort.followup:
        time = float(cohort.followup.time.mean())
        return {
            "cautious": sample_size(
                parameters, rate=cohort.y.mean() / time, follow_up=time, horizon=cohort.horizons[-1]
            )
        }
    found, area = (
        {"cautious": sample_size(parameters, prevalence=cohort.y.mean())},
        findings.first.scores.ranking.estimate,
    )
    try:
        return found | {"reached": sample_size(parameters, prevalence=cohort.y.mean(), auc=area)}
    except DataError:  # the AUC is no better than chance, or perfect
        return found
