"""What all charts share: the style, a figure with fixed margins, and SVG whose text stays text."""

import io
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from unicodedata import east_asian_width

import matplotlib
import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

INK, GREY, FAINT, BLUE, RED = "#1c2530", "#66717d", "#dfe4e9", "#1f5f99", "#b8442c"
ROW = 0.17  # inches
CHARACTER = 0.062  # inches, about, for a character of the labels

_STYLE = {
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "svg.hashsalt": "soundrisk",
    "text.parse_math": False,  # a $ in a column's name is just a $
    "font.size": 8,
    "font.sans-serif": ["DejaVu Sans"],
    "text.color": INK,
    "axes.edgecolor": GREY,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1.0,
    **{
        f"{axis}tick.{key}": value
        for axis in "xy"
        for key, value in {
            "color": GREY,
            "labelcolor": INK,
            "major.size": 2.5,
            "major.width": 0.6,
            "major.pad": 2.5,
        }.items()
    },
}


_spare: ContextVar[dict[object, Axes]] = ContextVar("spare")


@contextmanager
def style() -> Iterator[None]:
    """Draw in the report's style, whatever the user's own matplotlib settings."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings(), _spare.set({}):
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # only its width is guessed
        yield


def panel(width: float, height: float, *, left: float, bottom: float, right: float = 0.14, top: float = 0.26) -> Axes:
    """Axes in a figure of their own, all in inches. Fixed margins take half the time of an automatic layout."""
    box = left / width, bottom / height, 1 - (left + right) / width, 1 - (top + bottom) / height
    return Figure((width, height)).add_axes(box)


def used_panel(kind: str, width: float, height: float, **margins: float) -> Axes:
    """The wiped `panel` of an earlier chart of this kind and size, since making axes and ticks is half of the work.

    Each chart of the kind must set its ticks and limits.
    """
    spare, key = _spare.get(), (kind, width, height, *margins.items())
    if key not in spare:
        spare[key] = panel(width, height, **margins)
    axes = spare[key]
    for artist in (*axes.lines, *axes.collections, *axes.texts, *axes.figure.texts):
        artist.remove()
    return axes


def rows_panel(
    lines: Sequence[tuple[float, str, str]],
    end: float,
    *,
    width: float,
    right: float,
    top: float = 0.26,
    step: float = ROW,
    letters: int = 20,
) -> Axes:
    """Axes with rows from 0 down to `end`, and for each line a name on the left and a text on the right."""
    labels = [shorten(name, letters) for _, name, _ in lines]
    left = 0.14 + label_width(["New site", *labels])
    axes = panel(width, top + 0.4 + step * (end + 1.4), left=left, bottom=0.4, right=right, top=top)
    axes.set(ylim=(end + 0.7, -0.7), yticks=[])
    axes.spines["left"].set_visible(False)
    across, inner = axes.get_yaxis_transform(), width - left - right
    for (row, _, text), label in zip(lines, labels, strict=True):
        axes.text((0.04 - left) / inner, row, label, transform=across, va="center_baseline")
        if text:
            axes.text(1 + (right - 0.03) / inner, row, text, transform=across, va="center_baseline", ha="right")
    return axes


def arrowheads(axes: Axes, rows: ArrayLike, low: Any, high: Any, colour: str) -> None:
    """Mark the intervals that run off the scale."""
    left, right = axes.get_xlim()
    for edge, beyond, marker in (left, np.less(low, left), "<"), (right, np.greater(high, right), ">"):
        if beyond.any():
            at = np.asarray(rows)[beyond]
            axes.plot(np.full(len(at), edge), at, marker, color=colour, markersize=4, clip_on=False)


def captions(axes: Axes, title: str, x: str | tuple[str, str] = "", y: str = "") -> None:
    """The title and the axis labels, placed without measuring the ticks. A pair for x says what its two ends mean."""
    figure, box = axes.figure, axes.get_position()
    width, height = figure.bbox.width / figure.dpi, figure.bbox.height / figure.dpi
    figure.text(0.04 / width, 1 - 0.15 / height, shorten(title, int(width / 0.072)), weight="bold", size=8.5)
    if isinstance(x, str):
        figure.text((box.x0 + box.x1) / 2, 0.05 / height, shorten(x, int(width / CHARACTER)), ha="center")
    else:
        figure.text(box.x0 - 0.2 / width, 0.05 / height, f"← {x[0]}")
        figure.text(box.x1 + 0.2 / width, 0.05 / height, f"{x[1]} →", ha="right")
    figure.text(0.02 / width, (box.y0 + box.y1) / 2, y, rotation=90, va="center")
    for axis in axes.xaxis, axes.yaxis:
        axis.set_label_coords(0, 0)
    axes.set_title("", y=1)


def label_width(labels: Iterable[str]) -> float:
    """Of the widest label, in inches, about. Capitals are wider, and East Asian characters wider still."""
    return CHARACTER * max(
        sum(1.9 if east_asian_width(letter) == "W" else 1.3 if letter.isupper() else 1 for letter in label)
        for label in labels
    )


def shorten(label: str, most: int) -> str:
    """Cut out the middle, since both ends of a name tell it from its neighbours."""
    return label if len(label) <= most else f"{label[: most * 2 // 3 - 1]}…{label[-(most // 3) :]}"


def svg(axes: Axes) -> str:
    """The chart as one SVG element, fit both for a file and for a page that holds many."""
    text = io.StringIO()
    axes.figure.savefig(text, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))  # type: ignore[union-attr]
    drawing = text.getvalue()
    drawing = re.sub(r'<g id="[^"]*"', "<g", drawing[drawing.index("<svg") :])
    drawing = re.sub(r"[\x00-\x08\x0b-\x1f]|(?<=>)\n\s+", "", drawing)
    return drawing.replace("'DejaVu Sans', sans-serif", "Arial, Helvetica, sans-serif")
