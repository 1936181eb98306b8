"""Charts of shortcuts: effects by site, a penalty's path, and saliency maps."""

from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.ticker import NullLocator

from soundrisk.analyses.saliency import Saliency
from soundrisk.analyses.travel import Term
from soundrisk.refitting import Robustness
from soundrisk.report.canvas import BLUE, GREY, INK, RED, captions, panel, rows_panel, shorten, svg
from soundrisk.text import percent

MOST_TERMS = 20


def effects(terms: Sequence[Term], measure: str) -> str:
    """A row for each term, with a dot for each site."""
    terms = terms[:MOST_TERMS]
    lines = [(row, term.name, "") for row, term in enumerate(terms)]
    axes = rows_panel(lines, len(terms) - 1, width=5.2, right=0.25, letters=30)
    captions(axes, f"{measure} at each site", ("lower risk", "higher"))
    row, effect, error = np.array([(row, *it) for row, term in enumerate(terms) for it in term.by_site.values()]).T
    pooled = np.array([term.pooled for term in terms])
    reach = np.clip(max(1.3 * np.quantile(np.abs(effect), 0.97), 1.1 * np.abs(pooled).max()), 0.8, 6)
    best = np.array([min(it for _, it in term.by_site.values()) for term in terms])[row.astype(int)]
    colours = [RED if terms[int(at)].shortcut else BLUE for at in row]
    axes.axvline(0, color=GREY, linewidth=0.6, linestyle=(0, (3, 2)))
    axes.scatter(
        np.clip(effect, -reach, reach),
        row,
        4 + 26 * (best / error) ** 2,
        colours,
        alpha=0.55,
        linewidths=0,
        clip_on=False,
    )
    axes.scatter(pooled, range(len(terms)), 70, INK, marker="|", linewidths=1.2)
    ladder = [0.5, 0.7, 1, 1.5, 2] if reach < 1.2 else [0.1, 0.3, 1, 3, 10] if reach < 3.5 else [0.01, 0.1, 1, 10, 100]
    axes.set_xticks(np.log(ladder), [f"{tick:g}" for tick in ladder])
    axes.set_xlim(-reach, reach)
    return svg(axes)


def paths(title: str, folds: Iterable[Robustness], saved: Robustness | None) -> list[str]:
    """Along the strengths, the sites' disagreement and the loss: faint for each fold, and bold for the saved model."""
    shown, drawn = [it for it in (*folds, saved) if it and it.path], []
    for column, name in (1, "The sites’ disagreement"), (3, "Loss at the known sites"):
        axes = panel(3.2, 2.6, left=0.62, bottom=0.4, right=0.25)
        captions(axes, name, f"Strength ({shorten(title, 34)})", "χ² / df" if column == 1 else "Against no predictors")
        for found in shown:
            values = np.array(found.path)[:, column]
            values = np.maximum(values, 0.1) if column == 1 else values
            width, alpha, dot = (1.6, 1, 5) if found is saved else (0.7, 0.4, 2.5)
            axes.plot(values, color=BLUE, linewidth=width, alpha=alpha)
            axes.plot(found.chosen, values[found.chosen], "o", color=BLUE, markersize=dot, markeredgewidth=0)
        strengths = [row[0] for row in shown[-1].path]
        axes.set_xticks(range(len(strengths)), [f"{it / 1000:g}k" if it >= 1000 else f"{it:g}" for it in strengths])
        if column == 1:
            axes.axhline(1, color=GREY, linewidth=0.6, linestyle=(0, (3, 2)))
            axes.set_yscale("log")
            axes.set_ylim(0.08, max(12, axes.get_ylim()[1]))
            axes.yaxis.set(major_formatter=lambda it, _: f"{it:g}", minor_locator=NullLocator())
        else:
            axes.yaxis.set_major_formatter(lambda it, _: f"{100 * it:.4g}%")
        drawn.append(svg(axes))
    return drawn


def saliency(found: Saliency, reach: float) -> str:
    """The image, and beside it the same in grey under its map."""
    axes = panel(4.1, 2.3, left=0.04, bottom=0.04, right=0.04)
    captions(axes, f"Risk {percent(found.risk)}, {'with' if found.event else 'no'} event")
    picture = found.pixels.transpose(1, 2, 0)
    axes.imshow(picture, extent=(0, 1, 0, 1), interpolation="none")
    axes.imshow(picture.mean(axis=2), "gray", extent=(1.02, 2.02, 0, 1), interpolation="none")
    axes.imshow(
        found.falls, "bwr", vmin=-reach, vmax=reach, alpha=0.5, extent=(1.02, 2.02, 0, 1), interpolation="bicubic"
    )
    axes.set_xlim(0, 2.02)
    axes.set_axis_off()
    return svg(axes)
