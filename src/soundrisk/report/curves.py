"""Charts of curves: calibration, and the effect of each predictor."""

from collections.abc import Sequence

import numpy as np
from matplotlib.ticker import MaxNLocator
from scipy.special import logit

from soundrisk.analyses.calibration import CalibrationPlot
from soundrisk.analyses.effects import Effect
from soundrisk.report import wording
from soundrisk.report.canvas import BLUE, FAINT, GREY, INK, captions, panel, shorten, svg
from soundrisk.text import number

_RISK_TICKS = np.array(
    [0.0001, 0.0003, 0.001, 0.003, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.999]
)


def calibration(title: str, plot: CalibrationPlot, *, size: float) -> str:
    """Observed against predicted risk, over a histogram of the risks."""
    axes = panel(size, size + 0.2, left=0.52, bottom=0.4, right=0.18)
    captions(axes, title, "Predicted risk", "Observed event rate")
    top, curve, groups = plot.top, plot.curve, plot.groups
    floor = -0.14 * top
    axes.plot([0, top], [0, top], color=GREY, linewidth=0.7, linestyle=(0, (3, 2)))
    axes.axhline(0, color=FAINT, linewidth=0.6, zorder=0)
    heights = floor * (1 - 0.85 * plot.histogram / max(plot.histogram.max(), 1e-9))
    edges = np.linspace(0, top, len(heights) + 1)
    axes.fill_between(edges, floor, [*heights, floor], step="post", color=GREY, alpha=0.5, linewidth=0)
    axes.fill_between(curve["risk"], curve["low"], curve["high"], color=BLUE, alpha=0.18, linewidth=0)
    axes.plot(curve["risk"], curve["observed"], color=BLUE, linewidth=1.4)
    axes.vlines(groups["risk"], groups["low"], groups["high"], color=INK, linewidth=0.6)
    axes.plot(groups["risk"], groups["observed"], "o", color=INK, markersize=2.6)
    ticks = [
        tick
        for tick in MaxNLocator(4 if size < 3 else 6, steps=[1, 2, 2.5, 5, 10]).tick_values(0, top)
        if tick <= top + 1e-9
    ]
    for set_ticks in axes.set_xticks, axes.set_yticks:
        set_ticks(ticks, _percents(ticks))
    axes.set(xlim=(0, top), ylim=(floor, top))
    figures = plot.figures
    facts = f"{figures['oe'].events:,} events in {figures['oe'].rows:,}\n"
    facts += f"O:E {wording.estimate(figures['oe'])}\nslope {wording.estimate(figures['slope'])}"
    # In the corner that the curve leaves free.
    x, y, ha, va = (0.98, 0.16, "right", "bottom") if figures["oe"].estimate > 1 else (0.04, 0.99, "left", "top")
    axes.text(x, y, facts, transform=axes.transAxes, ha=ha, va=va, size=7, color=GREY)
    return svg(axes)


def risk_scale(effects: Sequence[Effect]) -> tuple[float, float]:
    """The log-odds that all the effect charts span, so that their heights compare."""
    drawn = [
        logit(np.clip(part, 1e-9, 1 - 1e-9)).ravel() for it in effects for part in (it.risk, it.gap) if part is not None
    ]
    low, high = np.nanmin(np.concatenate(drawn)), np.nanmax(np.concatenate(drawn))
    margin = max(0.05 * (high - low), (1.8 - high + low) / 2)
    return low - margin, high + margin


def effect(effect: Effect, scale: tuple[float, float], typical: float) -> str:
    """The typical patient's risk as one predictor changes: a curve for numbers, a point for each level."""
    risk = logit(effect.risk)
    gap = None if effect.gap is None else logit(effect.gap)
    ticks = _spaced(_RISK_TICKS, *scale)
    labels = [shorten(level if isinstance(level, str) else number(level), 17) for level in effect.values]
    labels += ["(missing)"] * (gap is not None)
    if effect.curve:
        axes = panel(2.4, 1.9, left=0.52, bottom=0.4)
        captions(axes, effect.name, effect.name, "Risk")
        axes.axhline(logit(typical), color=FAINT, linewidth=0.8, zorder=0)
        axes.fill_between(effect.values, risk[1], risk[2], color=BLUE, alpha=0.18, linewidth=0)
        axes.plot(effect.values, risk[0], color=BLUE, linewidth=1.4)
        first, last = effect.values[[0, -1]]
        marks = [mark for mark in MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(first, last) if first <= mark <= last]
        names = [number(mark, 6) for mark in marks]
        if gap is not None:
            last += 0.3 * (last - first)
            marks, names = [*marks, last], [*names, "missing"]
            axes.vlines(last, gap[1], gap[2], color=GREY)
            axes.plot(last, gap[0], "o", color=GREY, markersize=3.5)
        axes.set_xticks(marks, names)
        axes.set_yticks(logit(ticks), _percents(ticks))
        axes.set(ylim=scale, xlim=(first - 0.03 * (last - first), last + 0.07 * (last - first)))
        return svg(axes)
    points = risk if gap is None else np.column_stack([risk, gap])
    rows, colours = np.arange(len(labels)), [BLUE] * len(effect.values) + [GREY] * (gap is not None)
    axes = panel(2.4, max(1.9, 0.7 + 0.14 * len(rows)), left=1.0 if max(map(len, labels)) > 7 else 0.52, bottom=0.4)
    captions(axes, effect.name, "Risk")
    axes.axvline(logit(typical), color=FAINT, linewidth=0.8, zorder=0)
    axes.hlines(rows, points[1], points[2], color=colours)
    axes.scatter(points[0], rows, 14, colours, linewidths=0, zorder=3)
    axes.set_yticks(rows, labels, size=7)
    ticks = _spaced(_RISK_TICKS, *scale, room=3.6)
    axes.set_xticks(logit(ticks), _percents(ticks))
    axes.set(xlim=scale, ylim=(len(rows) - 0.4, -0.6))
    return svg(axes)


def _spaced(ticks: np.ndarray, low: float, high: float, room: float = 6.5) -> list[float]:
    """The round risks within the scale, at least a `room`th of it apart."""
    chosen: list[float] = []
    for tick in ticks[(logit(ticks) >= low) & (logit(ticks) <= high)]:
        if not chosen or logit(tick) - logit(chosen[-1]) >= (high - low) / room:
            chosen.append(tick)
    return chosen


def _percents(shares: Sequence[float]) -> list[str]:
    return [f"{100 * share:.3g}%" for share in shares]
