"""Charts of curves: calibration, and the effect of each predictor."""

from collections.abc import Sequence

import numpy as np
from matplotlib.ticker import MaxNLocator
from scipy.special import logit

from soundrisk.analyses.calibration import CalibrationPlot
from soundrisk.analyses.effects import Effect
from soundrisk.report import wording
from soundrisk.report.canvas import BLUE, FAINT, GREY, INK, captions, label_width, shorten, svg, used_panel
from soundrisk.text import number

_RISK_TICKS = (0.5, 0.2, 0.8, 0.05, 0.95, 0.01, 0.99, 0.1, 0.9, 0.02, 0.98, 0.3, 0.7, 0.002, 0.998, 0.005, 5e-4, 1e-4)


def calibration(title: str, plot: CalibrationPlot, *, size: float) -> str:
    """Observed against predicted risk, over a histogram of the risks."""
    axes = used_panel("calibration", size, size + 0.2, left=0.52, bottom=0.4, right=0.18)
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
    facts = [f"{figures['oe'].events:,} events in {figures['oe'].rows:,}"]
    facts += [f"O:E {wording.estimate(figures['oe'])}", f"slope {wording.estimate(figures['slope'])}"]
    step = 0.12 / (size - 0.46)
    # In the corner that the curve leaves free.
    x, y, align = (0.98, 0.16 + 2 * step, "right") if figures["oe"].estimate > 1 else (0.04, 1 - step, "left")
    for line, fact in enumerate(facts):
        axes.text(x, y - line * step, fact, transform=axes.transAxes, ha=align, size=7, color=GREY)
    return svg(axes)


def risk_scale(effects: Sequence[Effect]) -> tuple[float, float]:
    """The log-odds that all the effect charts span, so that their heights compare."""
    drawn = [
        logit(np.clip(part, 1e-9, 1 - 1e-9)).ravel() for it in effects for part in (it.risk, it.gap) if part is not None
    ]
    low, high = np.nanmin(np.concatenate(drawn)), np.nanmax(np.concatenate(drawn))
    margin = max(0.05 * (high - low), (1.8 - high + low) / 2)
    return low - margin, high + margin


def effect_curve(effect: Effect, scale: tuple[float, float], typical: float) -> str:
    """The typical patient's risk along a number, and at a gap."""
    axes = used_panel("curve", 2.4, 2.0, left=0.56, bottom=0.4, right=0.2)
    captions(axes, effect.name, effect.name, "Risk")
    risk, low, high = logit(effect.risk)
    axes.axhline(logit(typical), color=FAINT, linewidth=0.8, zorder=0)
    axes.fill_between(effect.values, low, high, color=BLUE, alpha=0.18, linewidth=0)
    axes.plot(effect.values, risk, color=BLUE, linewidth=1.4, marker="o" if len(risk) < 10 else "", markersize=3)
    first, last = effect.values[[0, -1]]
    locator = MaxNLocator(4, steps=[1, 2, 5, 10], integer=len(risk) < 10)
    marks = [mark for mark in locator.tick_values(first, last) if first <= mark <= last]
    names = [number(mark, 6) for mark in marks]
    if effect.gap is not None:
        last += 0.35 * (last - first)
        marks, names = [*marks, last], [*names, "missing"]
        axes.vlines(last, *logit(effect.gap[1:]), color=GREY)
        axes.plot(last, logit(effect.gap[0]), "o", color=GREY, markersize=3.5)
    ticks = _spaced(*scale, room=8)
    axes.set_xticks(marks, names)
    axes.set_yticks(logit(ticks), _percents(ticks))
    axes.set(ylim=scale, xlim=(first - 0.04 * (last - first), last + 0.06 * (last - first)))
    return svg(axes)


def effect_points(effect: Effect, scale: tuple[float, float], typical: float) -> str:
    """The typical patient's risk at each level, and at a gap."""
    labels = [shorten(level if isinstance(level, str) else number(level, 6), 22) for level in effect.values]
    colours, points = [BLUE] * len(labels), effect.risk
    if effect.gap is not None:
        labels, colours, points = [*labels, "(missing)"], [*colours, GREY], np.column_stack([points, effect.gap])
    rows = np.arange(len(labels))
    axes = used_panel(
        "points", 3.2, 0.7 + 0.16 * len(rows), left=min(max(0.7, 0.14 + label_width(labels)), 2.0), bottom=0.4
    )
    captions(axes, effect.name, "Risk")
    risk, low, high = logit(points)
    axes.axvline(logit(typical), color=FAINT, linewidth=0.8, zorder=0)
    axes.hlines(rows, low, high, color=colours)
    axes.scatter(risk, rows, 14, colours, linewidths=0, zorder=3)
    ticks = _spaced(*scale, room=5.5)
    axes.set_yticks(rows, labels)
    axes.set_xticks(logit(ticks), _percents(ticks))
    axes.set(xlim=scale, ylim=(len(rows) - 0.4, -0.6))
    return svg(axes)


def _spaced(low: float, high: float, room: float) -> list[float]:
    """The roundest risks within the scale that lie at least a `room`th of it apart."""
    chosen: list[float] = []
    for tick in _RISK_TICKS:
        if low <= logit(tick) <= high and all(abs(logit(tick) - logit(chosen)) >= (high - low) / room):
            chosen.append(tick)
    return sorted(chosen)


def _percents(shares: Sequence[float]) -> list[str]:
    return [f"{100 * share:.3g}%" for share in shares]
