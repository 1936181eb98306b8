"""The page of a reproduced experiment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from soundrisk.arrays import Floats
from soundrisk.report import canvas
from soundrisk.report.canvas import BLUE, INK, RED, captions, panel, svg
from soundrisk.report.gallery import Gallery, Page

COLOURS = [INK, BLUE, "#c58a1b", RED, "#3f8f7a"]
_BANDS = ["#d3e1f0", "#a9c6e4", "#7eabd8", "#fff6c9", "#eda58e", "#f2c2b2", "#f7e0d8"]


@dataclass(frozen=True)
class Part:
    """A section. `numbers` go into the file `name`.csv, and `shown` is the same as text."""

    name: str
    heading: str
    text: str
    numbers: pd.DataFrame
    shown: pd.DataFrame
    charts: Mapping[str, str] = field(default_factory=dict)
    caption: str = ""


@dataclass(frozen=True)
class Line:
    """`colour` is a place in `COLOURS`."""

    name: str
    x: ArrayLike
    y: ArrayLike
    colour: int
    dots: bool = False


def table(numbers: pd.DataFrame, formats: Mapping[str, str]) -> pd.DataFrame:
    """A column of text for each heading, whose format names columns of `numbers`."""
    rows = numbers.to_dict("records")
    cells = {
        heading: [form.format_map(row).replace("inf", "∞").replace("nan", "–") for row in rows]
        for heading, form in formats.items()
    }
    return pd.DataFrame(cells)


def render(title: str, command: str, parts: Sequence[Part]) -> Page:
    """One offline page."""
    gallery = Gallery()
    for part in parts:
        for subject, drawing in part.charts.items():
            gallery.add(part.name, subject, f"{part.heading}: {subject}", drawing)
    return gallery.page("experiment.html", title=title, command=command, parts=parts)


def lines(title: str, x: str, y: str, drawn: Sequence[Line], *, percent: str = "") -> str:
    """Curves and dots with a legend, from 0 up. `percent` names the axes that hold shares, such as "xy"."""
    with canvas.style():
        axes = panel(3.2, 2.8, left=0.56, bottom=0.4, right=0.2)
        captions(axes, title, x, y)
        for line in drawn:
            style = "o" if line.dots else "-"
            axes.plot(line.x, line.y, style, color=COLOURS[line.colour], label=line.name, markersize=3, linewidth=1.2)
        for name in percent:
            getattr(axes, f"{name}axis").set_major_formatter(lambda it, _: f"{100 * it:g}%")
        axes.legend(frameon=False, fontsize=7, handlelength=1.4, labelspacing=0.3)
        axes.set_ylim(bottom=0)
        return svg(axes)


def surface(title: str, grid: Floats, risk: Floats, points: Floats, y: Floats) -> str:
    """A probability over the plane, under the points that it was fitted to."""
    with canvas.style():
        axes = panel(2.8, 2.9, left=0.45, bottom=0.4)
        captions(axes, title, "x1", "x2")
        axes.contourf(grid, grid, risk, [-1, 0.01, 0.1, 0.3, 0.7, 0.9, 0.99, 2], colors=_BANDS)
        for label, colour in enumerate([BLUE, RED]):
            axes.plot(*points[y == label].T, "o", color=colour, markersize=1, markeredgewidth=0)
        axes.set(xticks=np.arange(-1, 2), yticks=np.arange(-1, 2))
        return svg(axes)
