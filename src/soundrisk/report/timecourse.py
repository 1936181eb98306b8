"""Charts along time: predicted against observed incidence, and accuracy."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from soundrisk.analyses.timecourse import Course, at_risk
from soundrisk.report.canvas import BLUE, FAINT, GREY, INK, RED, captions, panel, shorten, svg, used_panel
from soundrisk.text import number

_GROUP_COLOURS = [BLUE, "#3f8f7a", "#c58a1b", RED]
_DASHED = (0, (4, 2))


def top_of(courses: Sequence[Course]) -> float:
    """A risk that is above all these curves."""
    return min(1.0, 1.12 * max(np.nanmax([0.005, *it.observed["risk"], *it.predicted]) for it in courses))


def incidence(title: str, courses: Sequence[Course], unit: str, top: float, *, small: bool = False) -> str:
    """Observed curves with their bands, and the mean predictions dashed, over the numbers at risk."""
    width, height, table = (2.4, 2.2, 0.13) if small else (4.3, 3.0, 0.14 * len(courses))
    axes = used_panel("incidence", width, height + table, left=0.56 if small else 0.7, bottom=0.42 + table, right=0.24)
    captions(axes, title, "", "Cumulative incidence")
    marks = _time_axis(axes, courses[0].times[-1], 3 if small else 6)
    below = axes.get_xaxis_transform()
    inch = 1 / (height - 0.68)
    axes.text(0.5, -0.3 * inch, shorten(unit, 30), transform=axes.transAxes, ha="center")
    for line, (course, colour) in enumerate(zip(courses, _GROUP_COLOURS if courses[1:] else [INK], strict=False)):
        time, observed = course.observed["time"], course.observed
        axes.fill_between(time, observed["low"], observed["high"], step="post", color=colour, alpha=0.13, linewidth=0)
        axes.step(time, observed["risk"], where="post", color=colour)
        axes.plot(
            course.times, course.predicted, color=colour if courses[1:] else BLUE, linewidth=1.4, linestyle=_DASHED
        )
        row = -(0.47 + 0.14 * line) * inch
        label = course.name if courses[1:] else "At risk"
        axes.text(
            -(0.54 if small else 0.67) / (width - 0.8), row, label, transform=axes.transAxes, size=6.5, color=colour
        )
        for mark, left in zip(marks, at_risk(course.followup, marks), strict=True):
            axes.text(mark, row, _short(left), transform=below, ha="center", size=6.5, color=colour)
    if not small:
        keys = [axes.plot([], [], color=INK)[0], axes.plot([], [], color=INK if courses[1:] else BLUE, ls=_DASHED)[0]]
        axes.legend(
            keys,
            ["observed (95% CI)", "predicted"],
            loc="lower right",
            bbox_to_anchor=(1, 1),
            ncols=2,
            frameon=False,
            borderaxespad=0,
            borderpad=0.2,
            columnspacing=1,
            fontsize=7,
        )
    axes.set_ylim(0, top)
    axes.yaxis.set(major_locator=MaxNLocator(5, steps=[1, 2, 5, 10]), major_formatter=lambda it, _: f"{100 * it:g}%")
    return svg(axes)


def accuracy(metric: str, title: str, table: pd.DataFrame, unit: str, end: float) -> str:
    """The AUC or the Brier score over time, beside what no predictors would give."""
    axes = panel(4.3, 2.5, left=0.5, bottom=0.4, right=0.24)
    captions(axes, title, unit)
    _time_axis(axes, end, 6)
    time = table["time"]
    axes.fill_between(time, table[f"{metric}_low"], table[f"{metric}_high"], color=BLUE, alpha=0.18, linewidth=0)
    axes.plot(time, table[metric], color=BLUE, linewidth=1.4)
    axes.plot(time, table["null"] if metric == "brier" else 0 * time + 0.5, color=GREY, linestyle=_DASHED)
    axes.set_ylim(*(0, None) if metric == "brier" else (np.nanmin([0.45, *table["auc_low"]]), 1))
    axes.grid(axis="y", color=FAINT, linewidth=0.5)
    return svg(axes)


def _time_axis(axes: Axes, end: float, most: int) -> list[float]:
    marks = [mark for mark in MaxNLocator(most, steps=[1, 2, 2.5, 5, 6, 10]).tick_values(0, end) if mark <= end * 1.001]
    axes.set_xticks(marks, [number(mark, 6) for mark in marks])
    axes.set_xlim(0, end)
    return marks


def _short(patients: int) -> str:
    return f"{patients / 1000:.0f}k" if patients >= 100_000 else str(patients)
