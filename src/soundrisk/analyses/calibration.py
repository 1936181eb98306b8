"""The data of the calibration plots, and of the charts with a row or a point for each site."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from soundrisk import metrics
from soundrisk.analyses.findings import Findings
from soundrisk.arrays import Floats, Ints
from soundrisk.cohort import SMALLEST_GROUP, Cohort
from soundrisk.endpoint import Endpoint
from soundrisk.estimate import Z95, wilson
from soundrisk.metrics.incidence import risk_groups
from soundrisk.validation import Figure

MOST_PLOTS = 40
FEWEST_ROWS = 3 * SMALLEST_GROUP
BINS = 40


@dataclass(frozen=True)
class CalibrationPlot:
    """A smooth curve, the event rate in groups of like risk, and a histogram of the risks from 0 to `top`."""

    curve: pd.DataFrame
    groups: pd.DataFrame
    top: float
    histogram: Floats
    figures: dict[str, Figure]


def calibration_plots(findings: Findings) -> tuple[CalibrationPlot | None, dict[str, CalibrationPlot]]:
    """The plot of all held-out rows, and those of the largest sites that have enough events."""
    cohort, truth, risk, scores = findings.cohort, findings.truth, findings.risk, findings.first.scores
    scored = np.flatnonzero(~np.isnan(risk))

    def enough(figures: dict[str, Figure], rows: Ints) -> bool:
        known = figures["oe"].events + figures["oe"].others
        return figures["auc"].known and min(known, cohort.people_in(rows)) >= FEWEST_ROWS

    if not enough(scores.overall, scored):
        return None, {}
    by_site = {
        name: rows for name, rows in cohort.rows_by_site().items() if scores.sites and enough(scores.sites[name], rows)
    }
    top = min(1.0, np.ceil(10 * 1.15 * np.quantile(risk[scored], 0.99)) / 10)
    return _plot(truth[scored], risk[scored], top, scores.overall), {
        name: _plot(truth[rows], risk[rows], top, scores.sites[name])
        for name, rows in largest_sites(cohort, by_site).items()
    }


def largest_sites(cohort: Cohort, by_site: dict[str, Ints]) -> dict[str, Ints]:
    """Those of these sites that get a chart of their own, in the same order."""
    fit = [name for name, rows in by_site.items() if cohort.people_in(rows) >= FEWEST_ROWS]
    largest = set(sorted(fit, key=lambda name: -len(by_site[name]))[:MOST_PLOTS])
    return {name: rows for name, rows in by_site.items() if name in largest}


def _plot(truth: Endpoint, risk: Floats, top: float, figures: dict[str, Figure]) -> CalibrationPlot:
    group = risk_groups(risk, int(np.clip((truth.events + truth.others) // 40, 3, 10)))
    rows = np.bincount(group)
    parts = [truth[group == index] for index in range(len(rows))]
    observed = np.array([part.rate for part in parts])
    low, high = wilson(observed, [max(part.effective, 1) for part in parts])
    groups = pd.DataFrame({"risk": np.bincount(group, risk) / rows, "observed": observed, "low": low, "high": high})
    shown = groups[rows >= SMALLEST_GROUP].dropna()
    top = min(1.0, max([top, *np.ceil(10 * 1.05 * shown["observed"]) / 10]))
    return CalibrationPlot(
        metrics.calibration_curve(truth, risk), shown, top, np.histogram(risk, BINS, (0, top))[0] / len(risk), figures
    )


def site_rates(findings: Findings) -> pd.DataFrame:
    """Each site's predicted and observed event rate. `chance` is how far a right model's may differ, 19 times in 20."""
    cohort, risk, sites = findings.cohort, findings.risk, findings.first.scores.sites
    rates = pd.DataFrame(
        [
            (name, own.rows, own.estimate / own.rows, own.rate, max(own.effective, 1))
            for name, rows in cohort.rows_by_site().items()
            if name in sites and (own := sites[name]["expected"]).known and cohort.people_in(rows) >= SMALLEST_GROUP
        ],
        columns=["site", "rows", "predicted", "observed", "effective"],
    )
    rates["low"], rates["high"] = wilson(rates["observed"].to_numpy(float), rates["effective"].to_numpy(float))
    rates["chance"] = Z95 * np.sqrt(np.nanmean(risk * (1 - risk)) / rates["effective"].astype(float))
    return rates


def forest_sites(findings: Findings, rates: pd.DataFrame, metric: str) -> dict[str, Figure]:
    """The sites to show in one metric's forest plot.

    Where most sites are small, the few with figures of their own are those with the most events, and would mislead.
    O:E then shows every site, a small one with Wilson's limits, and the other metrics show none.
    """
    scores = findings.first.scores
    if metric not in scores.overall:
        return {}
    figures = {name: scores.sites[name][metric] for name in rates["site"]}
    if scores.across.method == "one-stage" and metric == "oe":
        limits = zip(rates["low"] / rates["predicted"], rates["high"] / rates["predicted"], strict=True)
        return {
            name: it if it.se > 0 else replace(it, low=low, high=high)
            for (name, it), (low, high) in zip(figures.items(), limits, strict=True)
        }
    own = {name: figure for name, figure in figures.items() if figure.se > 0}
    return own if sum(figure.rows for figure in own.values()) >= rates["rows"].sum() / 2 else {}
