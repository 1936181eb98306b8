"""The plot of odds or hazard ratios."""

import numpy as np
from matplotlib.ticker import NullLocator

from soundrisk.analyses.ratios import Ratio, Ratios
from soundrisk.report import wording
from soundrisk.report.canvas import BLUE, GREY, INK, arrowheads, captions, rows_panel, shorten, svg

ROWS = 36  # in one chart
MOST_CHARTS = 4
_LADDERS = [0.5, 0.7, 1, 1.5, 2], [0.1, 0.2, 0.5, 1, 2, 5, 10], [0.01, 0.1, 1, 10, 100]


def ratio_plots(ratios: Ratios) -> list[str]:
    """A line for each estimate, dealt into charts with one scale."""
    lines = [
        (f"{shorten(predictor.name, 20)}{' ' if line.label.startswith('per ') else ': '}{line.label}", line)
        for predictor in ratios.predictors
        for line in predictor.lines
        if line.estimate > 0
    ][: ROWS * MOST_CHARTS]
    if not lines:
        return []
    estimate, low, high = np.array([[line.estimate, line.low, line.high] for _, line in lines]).T
    left = max(np.nanmin([0.8, *estimate, np.nanquantile([*low, 1], 0.1)]) / 1.2, 0.005)
    right = min(np.nanmax([1.25, *estimate, np.nanquantile([*high, 1], 0.9)]) * 1.2, 200)
    size = -(-len(lines) // -(-len(lines) // ROWS))
    title = f"{ratios.name}{', adjusted for site' * bool(ratios.sites)} (95% CI)"
    return [_plot(title, lines[start : start + size], left, right) for start in range(0, len(lines), size)]


def _plot(title: str, lines: list[tuple[str, Ratio]], left: float, right: float) -> str:
    rows = np.arange(len(lines))
    texts = [(row, label, wording.ratio(line)) for row, (label, line) in enumerate(lines)]
    axes = rows_panel(texts, float(rows[-1]), width=4.9, right=1.3, letters=28)
    captions(axes, title, ("lower risk", "higher"))
    estimate, low, high = np.array([[line.estimate, line.low, line.high] for _, line in lines]).T
    axes.set_xscale("log")
    ticks = _LADDERS[int(np.searchsorted([6, 120], right / left))]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlim(left, right)
    axes.axvline(1, color=GREY, linewidth=0.6, linestyle=(0, (3, 2)))
    axes.hlines(rows, np.maximum(low, left / 2), np.minimum(high, right * 2), color=INK, linewidth=0.8)
    axes.scatter(estimate, rows, 16, BLUE, marker="s", linewidths=0, zorder=3)
    arrowheads(axes, rows, low, high, INK)
    return svg(axes)
