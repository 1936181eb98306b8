"""Pooled figures from one model for all patients, where too many are at sites too small for their own."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import expit

from soundrisk import outcomes
from soundrisk.arrays import Floats, Ints
from soundrisk.endpoint import ByHorizon, Endpoint
from soundrisk.errors import FitError
from soundrisk.estimate import Estimate
from soundrisk.metrics.cox import cox_slope
from soundrisk.metrics.over_time import Curves
from soundrisk.pooling import Pooled, random_intercepts
from soundrisk.validation.figures import Figure


def one_stage(
    truth: Endpoint, risk: Floats, curves: Curves | None, site: Ints, within_site: Estimate
) -> dict[str, Figure]:
    """The ranking and the slope within sites, and the level of risk from a random intercept for each site."""
    sites, timed = len(np.unique(site)), isinstance(truth, ByHorizon)
    names = ("concordance", "slope", "oe") if timed else ("auc", "slope", "citl", "oe")
    figures = Figure.each("pooled", "", truth, dict.fromkeys(names, Estimate()) | {names[0]: within_site})
    figures[names[0]] = replace(
        figures[names[0]], sites=sites, note=within_site.reason or "pairs from the same site only"
    )

    def fill(metric: str, fit: Callable[[], Figure]) -> None:
        try:
            figures[metric] = fit()
        except FitError as error:
            figures[metric] = replace(figures[metric], note=str(error))

    if isinstance(truth, ByHorizon) and curves:
        slope = cox_slope(truth, risk, site=site)
        low, high = Pooled(sites, slope.estimate, slope.se, tau=np.nan).interval
        note = slope.reason or "one Cox slope, with a baseline for each site"
        figures["slope"] = replace(
            figures["slope"], estimate=slope.estimate, low=low, high=high, sites=sites, note=note
        )
        fill("oe", lambda: _hazard_level(figures["oe"], truth, risk, curves, site))
        return figures

    log_odds, ones = outcomes.log_odds(risk), np.ones(len(truth))

    def fitted_slope() -> Figure:
        found = random_intercepts(np.array([ones, log_odds]), truth.y, 0 * ones, site)[1]
        return figures["slope"].pooled(found, float, "one slope, with a random intercept for each site")

    fill("slope", fitted_slope)
    try:
        (citl,) = random_intercepts(ones[None], truth.y, log_odds, site)
    except FitError as error:
        return figures | {metric: replace(figures[metric], note=str(error)) for metric in ("citl", "oe")}
    figures["citl"] = figures["citl"].pooled(citl, float, _note(citl))
    figures["oe"] = figures["oe"].pooled(
        citl,
        lambda shift: expit(log_odds + shift).sum() / risk.sum(),
        f"the pooled CITL as O:E in this cohort's case mix; {_note(citl)}",
    )
    return figures


def _hazard_level(blank: Figure, truth: ByHorizon, risk: Floats, curves: Curves, site: Ints) -> Figure:
    """Each site's events are Poisson around its predicted cumulative hazards, however long its follow-up."""
    followup = truth.followup
    exposure, ended = curves.at(followup.time), truth.ended
    # A recorded time may stand for the whole stretch since the one before, as whole years do. So an event takes the
    # hazard that is expected to pass before it, given that it came in that stretch.
    start = np.where(followup.place > 0, curves.at(followup.times[followup.place - 1]), 0)[ended]
    stretch = np.clip(exposure[ended] - start, 1e-12, None)
    exposure[ended] = start + 1 - stretch / np.expm1(stretch)
    # After a competing event, a patient stays at risk for as long as they would have been followed.
    rivals = np.flatnonzero(truth.ended & (truth.y == 0))
    later = np.diff(np.maximum(curves.hazards[:, rivals], exposure[rivals]), axis=0)
    followed = followup.followed[followup.passed((curves.times[1:] + curves.times[:-1]) / 2)]
    exposure[rivals] += (np.minimum(np.outer(followed, truth.weight[rivals]), 1) * later).sum(axis=0)
    events, expected = np.bincount(site, truth.y), np.bincount(site, exposure)
    some = np.flatnonzero(expected > 0)
    (level,) = random_intercepts(np.ones((1, len(some))), events[some], np.log(expected[some]), some, counts=True)
    return blank.pooled(
        level,
        lambda shift: (1 - (1 - risk) ** np.exp(min(shift, 50))).sum() / risk.sum(),
        f"the pooled ratio of hazards as O:E in this cohort's case mix; {_note(level)}",
    )


def _note(pooled: Pooled) -> str:
    return f"one-stage model over {pooled.sites} sites; tau {pooled.tau:.3g}"
