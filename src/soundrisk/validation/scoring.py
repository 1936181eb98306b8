"""Held-out risks to figures: over all rows, at each site, and pooled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from soundrisk import metrics, outcomes
from soundrisk.arrays import Floats, Ints
from soundrisk.cohort import Cohort
from soundrisk.estimate import LOGIT, Estimate
from soundrisk.metrics.calibrating import recalibration
from soundrisk.validation.across import FEWEST_EVENTS, Across, across_sites, too_few
from soundrisk.validation.figures import Figure

METRICS = ("auc", "slope", "citl", "oe", "expected", "brier", "scaled_brier", "log_loss")


@dataclass(frozen=True)
class Scores:
    """One model's figures, each group's by metric."""

    overall: dict[str, Figure]
    sites: dict[str, dict[str, Figure]]
    across: Across

    @property
    def auc(self) -> Figure:
        """The AUC to quote. That of all rows together also compares patients of different folds, so it comes last."""
        candidates = (self.across.figures.get("auc"), *map(self.overall.get, ["auc_within_site", "auc_within_fold"]))
        return next((figure for figure in candidates if figure and figure.known), self.overall["auc"])

    @property
    def headline(self) -> list[Figure]:
        """The AUC, slope and O:E to quote. Two sites have only their own slope and O:E: their errors could cancel."""
        if not self.sites:
            return [self.auc, self.overall["slope_within_fold"], self.overall["oe"]]
        return [self.auc, *(self.across.figures[metric] for metric in ("slope", "oe") if self.across.figures)]

    def __iter__(self) -> Iterator[Figure]:
        for group in (self.overall, self.across.figures, *self.sites.values()):
            yield from group.values()


def score(cohort: Cohort, risk: Floats, fold: Ints) -> Scores:
    """Every figure of one model. Rows whose risk is NaN, since their fold failed, are left out."""
    scored = ~np.isnan(risk)
    y = cohort.y[scored]
    found = group_estimates(y, risk[scored])
    found["ici"] = metrics.ici(y, risk[scored])
    by_site = cohort.rows_by_site()
    if cohort.site is None or len(by_site) < 2:
        found |= _within_folds(y, risk[scored], fold[scored])
        return Scores(Figure.each("overall", "", y, found), {}, Across("internal"))
    site = cohort.site.codes[scored].astype(np.intp)
    found["auc_within_site"] = metrics.auc_within_site(y, risk[scored], site)
    sites = {}
    for name, rows in by_site.items():
        if scored[rows].all():
            estimates = group_estimates(cohort.y[rows], risk[rows])
        else:
            estimates = dict.fromkeys(METRICS, Estimate(reason="its fold could not be fitted"))
        sites[name] = Figure.each("site", name, cohort.y[rows], estimates)
    across = across_sites(sites, y, risk[scored], site, found["auc_within_site"])
    return Scores(Figure.each("overall", "", y, found), sites, across)


def _within_folds(y: Floats, risk: Floats, fold: Ints) -> dict[str, Estimate]:
    """A fold with many events gets a fit with a low intercept, which drags a weak model's stacked figures down."""
    if too_few(len(y), y.sum()):
        return dict.fromkeys(("auc_within_fold", "slope_within_fold"), Estimate(reason="too few patients"))
    log_odds = outcomes.log_odds(risk)
    centred = log_odds - pd.Series(log_odds).groupby(fold).transform("mean").to_numpy() + log_odds.mean()
    return {
        "auc_within_fold": metrics.auc_within_site(y, risk, fold),
        "slope_within_fold": recalibration(y, centred, np.ones(len(y)), ci=True)[1],
    }


def group_estimates(y: Floats, risk: Floats) -> dict[str, Estimate]:
    """The metrics of one group. With too few of either outcome, only those that need no fit or ranking."""
    found = {
        "oe": metrics.oe(y, risk),
        "expected": Estimate(float(risk.sum())),
        "brier": metrics.brier(y, risk),
        "log_loss": metrics.log_loss(y, risk),
    }
    if too_few(len(y), y.sum()):
        reason = f"fewer than {FEWEST_EVENTS} {'events' if y.sum() < FEWEST_EVENTS else 'non-events'}"
        found |= dict.fromkeys(("auc", "slope", "citl", "scaled_brier"), Estimate(reason=reason))
        found["oe"] = Estimate(found["oe"].estimate, reason=f"no interval: {reason}")
    else:
        found["auc"], found["scaled_brier"] = metrics.auc(y, risk), metrics.scaled_brier(y, risk)
        found["slope"], found["citl"] = metrics.calibration_slope(y, risk), metrics.citl(y, risk)
        if np.ptp(risk) == 0:  # left without an error, a site where the model is blind would drop out of the pooling
            chance = Estimate.on_scale(0.5, np.sqrt((len(y) + 1) / (12 * y.sum() * (len(y) - y.sum()))), LOGIT)
            found["auc"] = replace(chance, reason="all patients have the same risk; the interval is that of guessing")
    if clipped := outcomes.clipped(risk):
        found["log_loss"] = replace(found["log_loss"], reason=f"risks at 0 or 1 were clipped: {clipped}")
    return {metric: found[metric] for metric in METRICS}


def differences(
    y: Floats, risk: Floats, other: Floats, other_name: str, names: Sequence[str] = ("auc", "brier", "log_loss")
) -> dict[str, Figure]:
    """Paired differences from another model, on the rows that both could score."""
    both = ~np.isnan(risk + other)
    if not both.any():
        return {}
    found = {name: metrics.compare(y[both], risk[both], other[both], metric=name) for name in names}
    return Figure.each("difference", other_name, y[both], found, f"this model less '{other_name}', paired")
