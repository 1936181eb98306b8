"""The page of a reproduced experiment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from soundrisk.arrays import Floats
from soundrisk.report import canvas
from soundrisk.report.canvas import BLUE, RED, captions, panel, svg
from soundrisk.report.gallery import Gallery, Page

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


def table(numbers: pd.DataFrame, formats: Mapping[str, str]) -> pd.DataFrame:
    """A column of text for each heading, whose format names columns of `numbers`."""
    rows = numbers.to_dict("records")
    cells = {heading: [form.format_map(row).replace("inf", "∞") for row in rows] for heading, form in formats.items()}
    return pd.DataFrame(cells)


def render(title: str, command: str, parts: Sequence[Part]) -> Page:
    """One offline page."""
    gallery = Gallery()
    for part in parts:
        for subject, drawing in part.charts.items():
            gallery.add(part.name, subject, f"{part.heading}: {subject}", drawing)
    return gallery.page("experiment.html", title=title, command=command, parts=parts)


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
