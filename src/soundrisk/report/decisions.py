"""Decision curves."""

import numpy as np
from matplotlib.collections import LineCollection

from soundrisk.analyses.usefulness import Decisions
from soundrisk.report.canvas import BLUE, FAINT, GREY, INK, captions, panel, shorten, svg
from soundrisk.report.experiment import COLOURS

ACROSS = 6  # sites in a row


def overall(found: Decisions) -> str:
    """Each model beside treating all and treating none."""
    axes, first = panel(4.3, 3.0, left=0.62, bottom=0.4, right=0.2), next(iter(found.models.values()))
    captions(axes, "Net benefit", "Threshold of risk", "Net true positives for 100 patients")
    axes.axhline(0, color=INK, linewidth=0.7, label="treat none")
    axes.plot(first["threshold"], 100 * first["treat_all"], color=GREY, linestyle=(0, (3, 2)), label="treat all")
    for (name, curve), colour in zip(found.models.items(), COLOURS[1:], strict=False):
        axes.plot(
            curve["threshold"], 100 * curve["net_benefit"], color=colour, linewidth=1.4, label=f" {shorten(name, 28)}"
        )
    top = 100 * max(first[["net_benefit", "treat_all"]].to_numpy().max(), 1e-4)
    axes.set(xlim=(0, first["threshold"].iloc[-1]), ylim=(-0.15 * top, 1.1 * top))
    axes.xaxis.set_major_formatter(lambda it, _: f"{100 * it:.3g}%")
    axes.legend(loc="upper right", frameon=False, fontsize=7)
    return svg(axes)


def by_site(found: Decisions) -> str:
    """A small panel for each, all in one pair of axes: a figure for each would take most of the report's time."""
    rows, floor = -(-len(found.sites) // ACROSS), -0.2
    axes = panel(8.4, 0.55 + 1.15 * rows, left=0.1, bottom=0.25, right=0.1, top=0.3)
    captions(axes, "Net benefit at each site, as a share of its event rate")
    lines, colours = [], []
    for at, (name, curve) in enumerate(found.sites.items()):
        left, base, end = 1.25 * (at % ACROSS), -1.75 * (at // ACROSS), curve["threshold"].iloc[-1]
        x = left + curve["threshold"].to_numpy() / end
        for column, colour in ("treat_all", GREY), ("net_benefit", BLUE):
            share = curve[column].to_numpy() / found.rates[name]
            lines.append(np.column_stack([x, base + np.where(share >= floor, share, np.nan)]))
            colours.append(colour)
        lines += [np.array([[left, base + 1], [left, base + floor]]), np.array([[left, base], [left + 1, base]])]
        colours += [FAINT, INK]
        axes.text(left, base + 1.1, shorten(name, 16), size=7.5)
        if at + ACROSS >= len(found.sites):
            axes.text(left + 1, base + floor - 0.18, f"{100 * end:g}%", size=6.5, color=GREY, ha="right")
            axes.text(left, base + floor - 0.18, "0", size=6.5, color=GREY)
    axes.add_collection(LineCollection(lines, colors=colours, linewidths=[0.8, 1.3, 0.6, 0.5]))
    axes.set(xlim=(-0.03, 1.25 * ACROSS - 0.2), ylim=(-1.75 * (rows - 1) - 0.3, 1.35))
    axes.set_axis_off()
    return svg(axes)
