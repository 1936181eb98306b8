"""Charts with a row or a point for each site."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, StrMethodFormatter

from soundrisk.report import wording
from soundrisk.report.canvas import (
    BLUE,
    FAINT,
    GREY,
    INK,
    RED,
    ROW,
    arrowheads,
    captions,
    panel,
    rows_panel,
    shorten,
    svg,
)
from soundrisk.validation import Figure

MOST_ROWS = 60  # past this, a forest plot drops its labels
MOST_RATES = 20  # past this, event rates are drawn as a funnel
MOST_NAMED = 12
_IDEAL = {"concordance": 0.5, "auc": 0.5, "slope": 1.0, "citl": 0.0, "oe": 1.0}
_READING: dict[str, str | tuple[str, str]] = {
    "concordance": "0.5 is chance, 1 is perfect",
    "auc": "0.5 is chance, 1 is perfect",
    "slope": ("too extreme", "too timid"),
    "citl": ("risks too high", "too low"),
    "oe": ("risks too high", "too low"),
}


def forest(metric: str, sites: Mapping[str, Figure], pooled: Figure | None) -> str:
    """Each site's estimate and interval, the pooled diamond, and the prediction interval."""
    labelled = len(sites) <= MOST_ROWS
    names = list(sites) if labelled else sorted(sites, key=lambda name: sites[name].estimate)
    estimate, low, high = np.array([[sites[name].estimate, sites[name].low, sites[name].high] for name in names]).T
    rows = np.linspace(0, len(names) - 1 if labelled else 20, len(names))
    lines = [(row, name, wording.with_interval(sites[name])) for row, name in zip(rows, names, strict=True) if labelled]
    end = rows[-1]
    if pooled:
        end += 1.5
        lines.append((end, "Pooled", wording.with_interval(pooled)))
        if wording.prediction(pooled):
            end += 1
            lines.append((end, "New site", f"({wording.prediction(pooled)})"))
    axes = rows_panel(lines, end, width=4.3, right=1.28)
    captions(axes, wording.NAMES[metric] + " (95% CI)", _READING[metric])
    _limits(axes, metric, estimate, low, high, pooled)
    axes.axvline(_IDEAL[metric], color=GREY, linewidth=0.6, linestyle=(0, (3, 2)))
    axes.hlines(rows, low, high, color=INK, linewidth=0.8 if labelled else 0.3)
    weight = np.array([1 + min(sites[name].events, sites[name].others) for name in names])
    axes.scatter(
        estimate,
        rows,
        (8 + 30 * np.sqrt(weight / weight.max())) if labelled else 2,
        BLUE,
        marker="s",
        linewidths=0,
        zorder=3,
    )
    arrowheads(axes, rows, low, high, INK)
    if pooled:
        at = rows[-1] + 1.5
        axes.fill(
            [pooled.low, pooled.estimate, pooled.high, pooled.estimate],
            [at, at - 0.36, at, at + 0.36],
            color=INK,
            linewidth=0,
        )
        axes.hlines(end, pooled.prediction_low, pooled.prediction_high, color=RED, linewidth=2.2)
        arrowheads(axes, [end], [pooled.prediction_low], [pooled.prediction_high], RED)
    return svg(axes)


def event_rates(rates: pd.DataFrame, failing: Collection[str]) -> str:
    """The predicted beside the observed event rate: a row for each site, or a funnel if there are many."""
    colours = [RED if site in failing else BLUE for site in rates["site"]]
    if len(rates) > MOST_RATES:
        return _funnel(rates, colours)
    rows = np.arange(len(rates))
    axes = rows_panel(
        [(row, site, "") for row, site in enumerate(rates["site"])],
        float(rows[-1]),
        width=4.3,
        right=0.2,
        top=0.46,
        step=0.24 if len(rates) < 9 else ROW,
    )
    captions(axes, "Patients with the event, at each site")
    axes.hlines(rows, rates["low"], rates["high"], color=colours)
    axes.scatter(rates["observed"], rows, 26, colours, linewidths=0, zorder=3, clip_on=False)
    predicted = axes.scatter(rates["predicted"], rows, 30, "none", marker="D", edgecolors=INK, linewidths=0.9, zorder=4)
    observed = axes.plot([], [], "o-", color=BLUE, markersize=4.5)[0]
    axes.legend(
        [predicted, observed],
        ["predicted", "observed (95% CI)"],
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=2,
        frameon=False,
        borderaxespad=0,
        borderpad=0.2,
    )
    axes.set_xlim(0, min(1, 1.08 * rates[["high", "predicted"]].to_numpy().max()))
    axes.xaxis.set(
        major_locator=MaxNLocator(6, steps=[1, 2, 5, 10]), major_formatter=lambda share, _: f"{100 * share:g}%"
    )
    axes.grid(axis="x", color=FAINT, linewidth=0.5)
    return svg(axes)


def _funnel(rates: pd.DataFrame, colours: list[str]) -> str:
    axes = panel(4.3, 3.0, left=0.55, bottom=0.4, right=0.3)
    censored = (rates["effective"] != rates["rows"]).any()
    captions(
        axes,
        "Observed less predicted event rate, by site",
        "Effective size of the site" if censored else "Rows at the site",
        "Percentage points",
    )
    rates = rates.assign(rows=rates["effective"])
    by_size = rates.sort_values("rows")
    axes.fill_between(by_size["rows"], -100 * by_size["chance"], 100 * by_size["chance"], color=FAINT, linewidth=0)
    axes.axhline(0, color=GREY, linewidth=0.6)
    axes.scatter(rates["rows"], 100 * (rates["observed"] - rates["predicted"]), 14, colours, alpha=0.75, linewidths=0)
    gaps = 100 * (rates["observed"] - rates["predicted"])
    line = 0.09 * max(gaps.abs().max(), 100 * rates["chance"].max())
    taken: list[tuple[float, float]] = []
    for site in (
        rates[np.array(colours) == RED]
        .nlargest(MOST_NAMED, "rows")
        .join(gaps.rename("gap"))
        .sort_values("gap")
        .itertuples()
    ):
        # Going up, each name keeps a line clear of those beside it.
        height = max([site.gap, *(other + line for rows, other in taken if 0.4 < rows / site.rows < 2.5)])
        taken.append((site.rows, height))
        axes.annotate(
            shorten(site.site, 14), (site.rows, height), (4, -2), textcoords="offset points", size=6, color=RED
        )
    if by_size["rows"].iloc[-1] > 10 * by_size["rows"].iloc[0]:
        axes.set_xscale("log")
        axes.xaxis.set(
            major_locator=LogLocator(subs=[1, 3]),
            major_formatter=StrMethodFormatter("{x:,.0f}"),
            minor_locator=NullLocator(),
        )
    return svg(axes)


def _limits(
    axes: Axes, metric: str, estimate: np.ndarray, low: np.ndarray, high: np.ndarray, pooled: Figure | None
) -> None:
    """Show every estimate and most intervals; the widest ones would squeeze all the rest."""
    share = 0.1 if len(estimate) > 8 else 0
    shown = np.array(
        [
            _IDEAL[metric],
            *estimate,
            np.quantile(low, share),
            np.quantile(high, 1 - share),
            *([pooled.estimate] if pooled else []),
        ]
    )
    if metric == "oe" and shown.min() > 0:
        left, right = shown.min() / 1.15, shown.max() * 1.15
        ladders = [0.6, 0.8, 1, 1.25, 1.6], [0.25, 0.5, 0.7, 1, 1.5, 2, 4], [0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100]
        axes.set_xscale("log")
        axes.set_xticks(ladders[int(np.searchsorted([3.2, 12], right / left))])
        axes.xaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_locator=NullLocator())
    else:
        left, right = shown.min() - 0.08 * np.ptp(shown), shown.max() + 0.08 * np.ptp(shown)
        left, right = (max(left, 0), 1) if _IDEAL[metric] == 0.5 else (left, right)
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.set_xlim(left, right)
