"""Held-out risks to figures: over all rows, at each site, and pooled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from soundrisk import metrics, outcomes
from soundrisk.arrays import Floats, Ints
from soundrisk.cohort import SMALLEST_GROUP, Cohort
from soundrisk.endpoint import FEWEST_EVENTS, ByHorizon, Endpoint
from soundrisk.errors import DataError
from soundrisk.estimate import LOGIT, Estimate
from soundrisk.metrics.calibrating import recalibration
from soundrisk.metrics.cox import cox_slope
from soundrisk.validation.across import Across, across_sites, too_few
from soundrisk.validation.figures import Figure
from soundrisk.validation.heldout import HeldOut
from soundrisk.validation.worst import group_accuracies, worst

LARGE_SITE = 30  # rows
YES_NO = ("auc", "slope", "citl", "oe", "expected", "brier", "scaled_brier", "log_loss")
TIMED = ("concordance", "auc", "slope", "oe", "observed", "expected", "brier", "scaled_brier", "log_loss")


@dataclass(frozen=True)
class Scores:
    """One model's figures at one endpoint, each group's by metric."""

    overall: dict[str, Figure]
    sites: dict[str, dict[str, Figure]]
    across: Across
    worst: dict[str, Figure] = field(default_factory=dict)  # among the sites that are large enough to judge
    short: list[str] = field(default_factory=list)  # the sites where follow-up, or the others', ends too soon

    @property
    def measure(self) -> str:
        """The measure of ranking to quote."""
        return "concordance" if "concordance" in self.overall else "auc"

    @property
    def ranking(self) -> Figure:
        """Its figure. That of all rows together also compares patients of different folds, so it comes last."""
        within = (self.overall.get(f"{self.measure}_within_{group}") for group in ("site", "fold"))
        candidates = (self.across.figures.get(self.measure), *within)
        return next((figure for figure in candidates if figure and figure.known), self.overall[self.measure])

    @property
    def headline(self) -> list[Figure]:
        """The ranking, slope and O:E to quote. Two sites have only their own slope and O:E: errors could cancel."""
        if not self.sites:
            return [self.ranking, self.overall.get("slope_within_fold", self.overall["slope"]), self.overall["oe"]]
        return [self.ranking, *(self.across.figures[metric] for metric in ("slope", "oe") if self.across.figures)]

    def __iter__(self) -> Iterator[Figure]:
        for group in (self.overall, self.across.figures, self.worst, *self.sites.values()):
            yield from group.values()


def judged(cohort: Cohort, whole: Endpoint, held_out: HeldOut) -> Floats:
    """The held-out risks for figures over all rows. They are NaN where a fold failed, or a large site falls short.

    Other sites' patients would have to stand for all of such a site's. Small sites stay, since which of them reach the
    horizon depends on their outcomes.
    """
    risk = held_out.at(whole)
    for rows in cohort.rows_by_site().values() if cohort.followup else ():
        if len(rows) >= LARGE_SITE and whole[rows].reason:
            risk[rows] = np.nan
    return risk


def score(cohort: Cohort, whole: Endpoint, held_out: HeldOut, fold: Ints) -> Scores:
    """Every figure of one model."""
    every_risk = held_out.at(whole)
    # In the order of the risks, no yes/no metric needs to sort. Follow-up is already sorted by time.
    order = np.arange(len(whole)) if cohort.followup else np.argsort(every_risk)
    rows = order.compress(~np.isnan(judged(cohort, whole, held_out))[order])
    if not rows.size or (truth := whole if cohort.followup and len(rows) == len(whole) else whole[rows]).reason:
        raise DataError(
            f"Nothing can be validated at --horizon {whole.horizon:g}: that takes follow-up as long both in a held-out "
            "fold and in the rows that the model is fitted on. Choose an earlier horizon."
        )
    risk, curves = every_risk[rows], held_out.until(whole, rows)
    found = group_estimates(truth, risk) | {"ici": metrics.ici(truth, risk)}
    if isinstance(truth, ByHorizon) and curves:
        test = metrics.gnd_test(truth, risk, horizon=truth.horizon)
        found["uno"] = metrics.concordance(truth.followup, risk, horizon=truth.horizon, kind="uno")
        if not held_out.borrowed:
            found["integrated_brier"] = metrics.integrated_brier(truth.followup, curves.risk, curves.times)
        found["gnd_p"] = Estimate(test.p, reason=test.reason or f"chi-square {test.chi2:.2f} on {test.df} df")
    by_site = cohort.rows_by_site(order)
    if cohort.site is None or len(by_site) < 2:
        found |= _within_folds(truth, risk, fold[rows]) if fold.any() else {}
        return Scores(Figure.each("overall", "", truth, found), {}, Across("internal"))
    site = cohort.site.codes[rows].astype(np.intp)
    within = _ranking_within(truth, risk, site)
    found[f"{_metrics(truth)[0]}_within_site"] = within
    sites, large, short = {}, {}, []
    for name, own in by_site.items():
        local, own_risk, lacking = whole[own], every_risk[own], ""
        if failed := fold[own[0]] in held_out.failed:
            lacking = "its fold could not be fitted"
        elif np.isnan(own_risk).any():
            lacking = f"not estimable: the other sites' follow-up ends before {whole.horizon:g}"
        if reason := local.reason or lacking:
            estimates = dict.fromkeys(_metrics(whole), Estimate(reason=reason))
            short += [name] * bool(local.reason or not failed)
        else:
            estimates = group_estimates(local, own_risk)
        sites[name] = Figure.each("site", name, local, estimates)
        if sites[name]["auc"].known and cohort.people_in(own) >= SMALLEST_GROUP:
            large[name] = sites[name] | Figure.each("site", name, local, group_accuracies(local, own_risk, truth.rate))
    if not too_few(truth):
        found |= group_accuracies(truth, risk, truth.rate)
    across = across_sites(sites, truth, risk, curves, site, within)
    return Scores(Figure.each("overall", "", truth, found), sites, across, worst(large), short)


def _metrics(truth: Endpoint) -> tuple[str, ...]:
    return TIMED if isinstance(truth, ByHorizon) else YES_NO


def _ranking_within(truth: Endpoint, risk: Floats, group: Ints) -> Estimate:
    if isinstance(truth, ByHorizon):
        return metrics.concordance(truth.followup, risk, horizon=truth.horizon, site=group)
    return metrics.auc_within_site(truth.y, risk, group)


def _within_folds(truth: Endpoint, risk: Floats, fold: Ints) -> dict[str, Estimate]:
    """A fold with many events gets a fit with a low intercept, which drags a weak model's stacked figures down."""
    names = f"{_metrics(truth)[0]}_within_fold", "slope_within_fold"
    if too_few(truth):
        return dict.fromkeys(names, Estimate(reason="too few patients"))
    if isinstance(truth, ByHorizon):
        slope = cox_slope(truth, risk, site=fold)
    else:
        log_odds = outcomes.log_odds(risk)
        centred = log_odds - pd.Series(log_odds).groupby(fold).transform("mean").to_numpy() + log_odds.mean()
        slope = recalibration(truth.y, centred, np.ones(len(truth)), ci=True)[1]
    return dict(zip(names, (_ranking_within(truth, risk, fold), slope), strict=True))


def group_estimates(truth: Endpoint, risk: Floats) -> dict[str, Estimate]:
    """The metrics of one group. With too few of either outcome, only those that need no fit or ranking."""
    found = {
        "oe": metrics.oe(truth, risk),
        "expected": Estimate(float(risk.sum())),
        "brier": metrics.brier(truth, risk),
        "log_loss": metrics.log_loss(truth, risk),
        "observed": Estimate(truth.rate * len(truth), reason="the events to expect had nobody been censored"),
    }
    reason = f"fewer than {FEWEST_EVENTS} {'events' if truth.events < FEWEST_EVENTS else 'non-events'}"
    if too_few(truth):
        found["oe"] = Estimate(found["oe"].estimate, reason=f"no interval: {reason}")
    else:
        found["auc"], found["scaled_brier"] = metrics.auc(truth, risk), metrics.scaled_brier(truth, risk)
        found["slope"] = metrics.calibration_slope(truth, risk)
        if isinstance(truth, ByHorizon):
            found["concordance"] = metrics.concordance(truth.followup, risk, horizon=truth.horizon)
        else:
            found["citl"] = metrics.citl(truth, risk)
        if np.ptp(risk) == 0:  # left without an error, a site where the model is blind would drop out of the pooling
            error = np.sqrt((truth.events + truth.others + 1) / (12 * truth.events * truth.others))
            note = "all patients have the same risk; the interval is that of guessing"
            found["auc"] = found["concordance"] = replace(Estimate.on_scale(0.5, error, LOGIT), reason=note)
    if clipped := outcomes.clipped(risk):
        found["log_loss"] = replace(found["log_loss"], reason=f"risks at 0 or 1 were clipped: {clipped}")
    return {metric: found.get(metric, Estimate(reason=reason)) for metric in _metrics(truth)}


def differences(
    truth: Endpoint, risk: Floats, other: Floats, other_name: str, names: Sequence[str] = ()
) -> dict[str, Figure]:
    """Paired differences from another model, on the rows that both could score."""
    both = ~np.isnan(risk + other)
    if not both.any():
        return {}
    truth = truth if both.all() else truth[both]
    names = names or [name for name in ("concordance", "auc", "brier", "log_loss") if name in _metrics(truth)]
    found = {name: metrics.compare(truth, risk[both], other[both], metric=name) for name in names}
    figures = Figure.each("difference", other_name, truth, found, f"this model less '{other_name}', paired")
    return {name: replace(it, note=f"{it.note}; p {it.p:.3g}") if it.se > 0 else it for name, it in figures.items()}
