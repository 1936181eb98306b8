"""Charts of a network's training."""

from collections.abc import Iterable

from soundrisk.refitting import Learning
from soundrisk.report.canvas import BLUE, GREY, captions, panel, shorten, svg


def learning(title: str, folds: Iterable[Learning], saved: Learning | None) -> str:
    """The losses along the epochs: faint for each fold, and bold for the saved model."""
    axes = panel(3.2, 2.6, left=0.62, bottom=0.4)
    captions(axes, shorten(title, 38), "Passes over the training rows", "Loss")
    for curve in filter(None, [*folds, saved]):
        width, alpha, dot = (1.6, 1, 5) if curve is saved else (0.7, 0.3 if saved else 0.6, 2.5)
        keys = axes.plot(curve.epochs, curve.training, color=GREY, linewidth=width, alpha=alpha)
        keys += axes.plot(curve.epochs, curve.aside, color=BLUE, linewidth=width, alpha=alpha)
        axes.plot(curve.epochs[curve.best], curve.aside[curve.best], "o", color=BLUE, markersize=dot, markeredgewidth=0)
    axes.legend(keys, ["training", "set aside"], loc="upper right", frameon=False, fontsize=7, borderaxespad=0)
    axes.set_xlim(left=0)
    return svg(axes)
