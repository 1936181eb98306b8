"""Held-out risks to figures: over all rows, at each site, and pooled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from soundrisk import metrics, outcomes
from soundrisk.arrays import Floats
from soundrisk.cohort import Cohort
from soundrisk.estimate import Estimate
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
        candidates = (self.across.figures.get("auc"), self.overall.get("auc_within_site"))
        return next((figure for figure in candidates if figure and figure.known), self.overall["auc"])

    @property
    def headline(self) -> list[Figure]:
        """The AUC, slope and O:E to quote. Two sites have only their own slope and O:E: their errors could cancel."""
        shared = self.across.figures or ({} if self.sites else self.overall)
        return [self.auc, *(shared[metric] for metric in ("slope", "oe") if shared)]

    def __iter__(self) -> Iterator[Figure]:
        for group in (self.overall, self.across.figures, *self.sites.values()):
            yield from group.values()


def score(cohort: Cohort, risk: Floats) -> Scores:
    """Every figure of one model. Rows whose risk is NaN, since their fold failed, are left out."""
    scored = ~np.isnan(risk)
    y = cohort.y[scored]
    found = group_estimates(y, risk[scored])
    found["ici"] = metrics.ici(y, risk[scored])
    by_site = cohort.rows_by_site()
    if cohort.site is None or len(by_site) < 2:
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
