"""What the sites say together: which way to pool them, if any, and the pooled figures."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from soundrisk.arrays import Floats, Ints
from soundrisk.endpoint import FEWEST_EVENTS, Endpoint
from soundrisk.estimate import IDENTITY, LOG, LOGIT, Estimate
from soundrisk.metrics.over_time import Curves
from soundrisk.pooling import pool
from soundrisk.validation.figures import FEW_SITES, Figure
from soundrisk.validation.one_stage import one_stage

FEWEST_SITES = 3
UNPOOLED_SHARE = 0.10  # of the patients; past it, leaving small sites out would bias the result
SCALES = {"concordance": LOGIT, "auc": LOGIT, "slope": IDENTITY, "citl": IDENTITY, "oe": LOG}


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


def too_few(group: Endpoint | Figure) -> bool:
    """Whether a group is too small for figures that need a fit or a ranking."""
    return min(group.events, group.others) < FEWEST_EVENTS


def across_sites(
    sites: Mapping[str, Mapping[str, Figure]],
    truth: Endpoint,
    risk: Floats,
    curves: Curves | None,
    site: Ints,
    within_site: Estimate,
) -> Across:
    """Pool the sites' own estimates, or use one model for all patients where too many are in small sites."""
    scored = [figures for figures in sites.values() if figures["expected"].known]
    large = [figures for figures in scored if not too_few(figures["oe"])]
    rows, pooled_rows = (sum(figures["oe"].rows for figures in some) for some in (scored, large))
    if rows - pooled_rows > UNPOOLED_SHARE * rows and len(scored) >= FEWEST_SITES and not too_few(truth):
        return Across("one-stage", len(np.unique(site)), one_stage(truth, risk, curves, site, within_site))
    if len(large) < FEWEST_SITES:
        return Across("none", len(large))
    figures = {name: _two_stage(name, [own[name] for own in large]) for name in SCALES if name in large[0]}
    return Across("two-stage", len(large), figures)


def _two_stage(metric: str, figures: list[Figure]) -> Figure:
    scale = SCALES[metric]
    usable = [figure for figure in figures if figure.se > 0]
    size = sum(it.rows for it in usable), sum(it.events for it in usable)
    blank = Figure("pooled", "", metric, *size, horizon=figures[0].horizon)
    if len(usable) < FEWEST_SITES:
        return replace(blank, note=f"fewer than {FEWEST_SITES} sites have an estimate with a standard error")
    pooled = pool(
        [scale.forward(it.estimate) for it in usable], [(it.se * scale.slope(it.estimate)) ** 2 for it in usable]
    )
    on_scale = f" on the {scale.name} scale" if scale.name else ""
    return blank.pooled(pooled, scale.back, f"random effects over {pooled.sites} sites; tau {pooled.tau:.3g}{on_scale}")
