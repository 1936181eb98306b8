"""The data of the calibration plots, and of the charts with a row or a point for each site."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from soundrisk import metrics
from soundrisk.analyses.findings import Findings
from soundrisk.arrays import Floats
from soundrisk.cohort import SMALLEST_GROUP
from soundrisk.estimate import Z95, wilson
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
    cohort, risk, scores = findings.cohort, findings.first.held_out.risk, findings.first.scores
    scored = np.flatnonzero(~np.isnan(risk))
    if not scores.overall["citl"].known or cohort.people_in(scored) < FEWEST_ROWS:
        return None, {}
    by_site = cohort.rows_by_site()
    fit = [
        name
        for name, own in scores.sites.items()
        if own["citl"].known and cohort.people_in(by_site[name]) >= FEWEST_ROWS
    ]
    largest = set(sorted(fit, key=lambda name: -len(by_site[name]))[:MOST_PLOTS])
    top = min(1.0, np.ceil(10 * 1.15 * np.quantile(risk[scored], 0.99)) / 10)
    return _plot(cohort.y[scored], risk[scored], top, scores.overall), {
        name: _plot(cohort.y[by_site[name]], risk[by_site[name]], top, scores.sites[name])
        for name in fit
        if name in largest
    }


def _plot(y: Floats, risk: Floats, top: float, figures: dict[str, Figure]) -> CalibrationPlot:
    cuts = np.quantile(risk, np.linspace(0, 1, int(np.clip(len(y) // 40, 3, 10)) + 1)[1:-1])
    group = np.unique(np.searchsorted(cuts, risk), return_inverse=True)[1]
    rows = np.bincount(group)
    observed = np.bincount(group, y) / rows
    low, high = wilson(observed, rows)
    groups = pd.DataFrame({"risk": np.bincount(group, risk) / rows, "observed": observed, "low": low, "high": high})
    shown = groups[rows >= SMALLEST_GROUP]
    top = min(1.0, max([top, *np.ceil(10 * 1.05 * shown["observed"]) / 10]))
    return CalibrationPlot(
        metrics.calibration_curve(y, risk), shown, top, np.histogram(risk, BINS, (0, top))[0] / len(y), figures
    )


def site_rates(findings: Findings) -> pd.DataFrame:
    """Each site's predicted and observed event rate. `chance` is how far a right model's may differ, 19 times in 20."""
    cohort, risk = findings.cohort, findings.first.held_out.risk
    rates = pd.DataFrame(
        [
            (name, len(rows), risk[rows].mean(), cohort.y[rows].mean())
            for name, rows in cohort.rows_by_site().items()
            if name in findings.first.scores.sites and cohort.people_in(rows) >= SMALLEST_GROUP
        ],
        columns=["site", "rows", "predicted", "observed"],
    ).dropna()
    rates["low"], rates["high"] = wilson(rates["observed"].to_numpy(float), rates["rows"].to_numpy(float))
    rates["chance"] = Z95 * np.sqrt(np.nanmean(risk * (1 - risk)) / rates["rows"].astype(float))
    return rates


def forest_sites(findings: Findings, rates: pd.DataFrame, metric: str) -> dict[str, Figure]:
    """The sites to show in one metric's forest plot.

    Where most sites are small, the few with figures of their own are those with the most events, and would mislead.
    O:E then shows every site, a small one with Wilson's limits, and the other metrics show none.
    """
    scores = findings.first.scores
    figures = {name: scores.sites[name][metric] for name in rates["site"]}
    if scores.across.method == "one-stage" and metric == "oe":
        limits = zip(rates["low"] / rates["predicted"], rates["high"] / rates["predicted"], strict=True)
        return {
            name: it if it.se > 0 else replace(it, low=low, high=high)
            for (name, it), (low, high) in zip(figures.items(), limits, strict=True)
        }
    own = {name: figure for name, figure in figures.items() if figure.se > 0}
    return own if sum(figure.rows for figure in own.values()) >= rates["rows"].sum() / 2 else {}
