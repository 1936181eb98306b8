"""What the sites say together: which way to pool them, if any, and the pooled figures."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from scipy.special import expit

from soundrisk import outcomes
from soundrisk.arrays import Floats, Ints
from soundrisk.errors import FitError
from soundrisk.estimate import IDENTITY, LOG, LOGIT, Estimate
from soundrisk.pooling import Pooled, pool, random_intercepts
from soundrisk.validation.figures import Figure

FEWEST_EVENTS = 5  # and non-events, for a site's own AUC, slope and CITL
FEWEST_SITES = 3
FEW_SITES = 4  # up to here a prediction interval says little
UNPOOLED_SHARE = 0.10  # of the patients; past it, leaving small sites out would bias the result
SCALES = {"auc": LOGIT, "slope": IDENTITY, "citl": IDENTITY, "oe": LOG}


@dataclass(frozen=True)
class Across:
    """The pooled figures by metric, how they were pooled, and over how many sites."""

    method: Literal["two-stage", "one-stage", "none", "internal"]
    sites: int = 0
    figures: dict[str, Figure] = field(default_factory=dict)

    @property
    def few(self) -> bool:
        """Whether the sites are too few for an informative prediction interval."""
        return self.sites <= FEW_SITES


def too_few(rows: float, events: float) -> bool:
    """Whether a group is too small for figures that need a fit or a ranking."""
    return min(events, rows - events) < FEWEST_EVENTS


def across_sites(
    sites: Mapping[str, Mapping[str, Figure]], y: Floats, risk: Floats, site: Ints, within_site_auc: Estimate
) -> Across:
    """Pool the sites' own estimates, or use one model for all patients where too many are in small sites."""
    scored = [figures for figures in sites.values() if figures["expected"].known]
    large = [figures for figures in scored if not too_few(figures["oe"].rows, figures["oe"].events)]
    left_out = 1 - sum(figures["oe"].rows for figures in large) / len(y)
    if left_out > UNPOOLED_SHARE and len(scored) >= FEWEST_SITES and not too_few(len(y), y.sum()):
        return Across("one-stage", len(scored), _one_stage(y, risk, site, within_site_auc))
    if len(large) < FEWEST_SITES:
        return Across("none", len(large))
    return Across("two-stage", len(large), {name: _two_stage(name, [own[name] for own in large]) for name in SCALES})


def _two_stage(metric: str, figures: list[Figure]) -> Figure:
    scale = SCALES[metric]
    usable = [figure for figure in figures if figure.se > 0]
    blank = Figure("pooled", "", metric, sum(it.rows for it in usable), sum(it.events for it in usable))
    if len(usable) < FEWEST_SITES:
        return replace(blank, note=f"fewer than {FEWEST_SITES} sites have an estimate with a standard error")
    pooled = pool(
        [scale.forward(it.estimate) for it in usable], [(it.se * scale.slope(it.estimate)) ** 2 for it in usable]
    )
    on_scale = f" on the {scale.name} scale" if scale.name else ""
    return _filled(
        blank, pooled, scale.back, f"random effects over {pooled.sites} sites; tau {pooled.tau:.3g}{on_scale}"
    )


def _one_stage(y: Floats, risk: Floats, site: Ints, within_site_auc: Estimate) -> dict[str, Figure]:
    figures = Figure.each("pooled", "", y, {"auc": within_site_auc}, "within-site AUC: pairs from the same site only")
    figures["auc"] = replace(figures["auc"], sites=len(np.unique(site)))
    blank = {metric: Figure("pooled", "", metric, len(y), int(y.sum())) for metric in ("slope", "citl", "oe")}
    log_odds, ones = outcomes.log_odds(risk), np.ones(len(y))
    try:
        slope = random_intercepts(np.array([ones, log_odds]), y, np.zeros(len(y)), site)[1]
        figures["slope"] = _filled(blank["slope"], slope, float, "one slope, with a random intercept for each site")
    except FitError as error:
        figures["slope"] = replace(blank["slope"], note=str(error))
    try:
        (citl,) = random_intercepts(ones[None], y, log_odds, site)
    except FitError as error:
        return figures | {metric: replace(blank[metric], note=str(error)) for metric in ("citl", "oe")}

    def ratio(shift: float) -> float:
        return float(expit(log_odds + shift).sum() / risk.sum())

    note = f"one-stage model over {citl.sites} sites; tau {citl.tau:.3g}"
    figures["citl"] = _filled(blank["citl"], citl, float, note)
    figures["oe"] = _filled(blank["oe"], citl, ratio, f"the pooled CITL as O:E in this cohort's case mix; {note}")
    return figures


def _filled(blank: Figure, pooled: Pooled, back: Callable[[float], float], note: str) -> Figure:
    estimate, low, high, below, above = (float(back(it)) for it in (pooled.mean, *pooled.interval, *pooled.prediction))
    caveat = "; too few sites for an informative prediction interval" if pooled.sites <= FEW_SITES else ""
    return replace(
        blank,
        estimate=estimate,
        low=low,
        high=high,
        prediction_low=below,
        prediction_high=above,
        tau=pooled.tau,
        sites=pooled.sites,
        note=note + caveat,
    )
