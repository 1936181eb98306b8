"""After training: a slope from the patients set aside, and an intercept for each bin from everyone."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.linalg import block_diag

from soundrisk.arrays import Floats
from soundrisk.design.grid import Cells, life_table, some_cells
from soundrisk.design.hazards import LINKS
from soundrisk.nn.feed import Feed
from soundrisk.nn.network import Network
from soundrisk.nn.splitting import Split
from soundrisk.nn.trainer import Lesson
from soundrisk.solver.newton import Point, maximise

# Standard deviations of normal priors. That of the intercepts only keeps a bin without events finite.
INTERCEPT, SLOPE = 20.0, 0.5
DOUBT = 1.0  # patients


def calibrate(
    network: Network, lesson: Lesson, last: Sequence[Cells], weight: Floats, trend: Floats, *, slopes: bool
) -> tuple[Floats, Floats]:
    """The intercept and slope of each cause and bin, for the members' mean. Without `slopes`, those are 1."""
    x, split = lesson.x, lesson.split
    link, aside = network.head.link, np.flatnonzero(split.part < split.members)
    centre, everyone, held_out = _hazards(network, x, split)
    # The slope has a level, a trend and a change at the very start. Proportional hazards allow the first alone.
    changes = SLOPE * np.column_stack([np.ones(len(trend)), trend, ((1 - trend) / 2) ** 16])
    changes = changes[:, : 1 if link == "cloglog" else len(trend)]
    found = []
    for cause, (bins, share, event) in enumerate(last):
        line = np.array([LINKS[link].link(life_table(bins, share, event, weight, len(trend))), np.ones(len(trend))])
        if slopes:
            own = some_cells((bins, share, event), aside)
            line = _fit(link, held_out[:, cause], own, weight[aside], line, changes, doubt=DOUBT)
        found.append(_fit(link, everyone[:, cause], (bins, share, event), weight, line, changes[:, :0]))
    intercept, slope = np.stack(found, axis=1)
    return intercept - slope * centre, slope


def _hazards(network: Network, x: Feed, split: Split) -> tuple[Floats, Floats, Floats]:
    """The mean hazards, and as departures from it each patient's from all members and from the one that set them aside.

    One member's hazards hold noise that the mean lacks, so their slope would make the mean too timid. Both covary
    equally with the truth, so scaling them by the ratio of the variances gives them the mean's slope.
    """
    everyone, held_out, start = [], [], 0
    sums, squares = np.zeros(()), np.zeros(())
    for some in network.hazards(x):
        part = torch.as_tensor(split.part[start : (start := start + some.shape[1])], device=some.device)
        aside = (part < split.members).nonzero()[:, 0]
        everyone.append(some.mean(0).cpu().numpy())
        held_out.append(some[part[aside], aside].cpu().numpy())
        sums = sums + some.sum(1).cpu().numpy().astype(float)
        squares = squares + (some - some.mean(0)).square_().sum((0, 1)).cpu().numpy().astype(float)
    centres, means = sums / len(x), np.concatenate(everyone)
    means -= centres.mean(axis=0)
    signal = np.einsum("i...,i...", means, means) / len(x)
    noise = np.maximum(squares / (len(x) * split.members) - centres.var(axis=0), 0)
    own = np.concatenate(held_out) - centres.astype(np.float32)[split.part[split.part < split.members]]
    own *= signal / (signal + noise + 1e-12)
    return centres.mean(axis=0), means, own


def _fit(
    link: str, hazards: Floats, last: Cells, weight: Floats, line: Floats, changes: Floats, doubt: float = 0.0
) -> Floats:
    """Each bin's intercept and slope, from `line`. The slopes move by `changes` times standard normal coefficients.

    `doubt` is a number of patients of each outcome who count as having had the other, as in Platt's scaling. It keeps
    the slope down when the hazards separate the outcomes.
    """
    ended, share, event = last
    events = weight @ event
    low, high = doubt / (weight @ (ended + share) - events + 2), 1 - doubt / (events + 2)
    spread, parts = block_diag(INTERCEPT * np.eye(line.shape[1]), changes).reshape(*line.shape, -1), []
    for at in range(ended.max() + 1):
        rows = np.flatnonzero(ended >= at)
        here, design = ended[rows] == at, np.ones((2, len(rows)))
        design[1] = hazards[rows, at]
        outcome = np.where(here & event[rows], high, low)
        parts.append(LINKS[link](design, outcome, np.where(here, share[rows], 1) * weight[rows]))

    def likelihood(coef: Floats) -> Point:
        value, score, information = 0.0, np.zeros(len(coef)), np.zeros((len(coef), len(coef)))
        for at, part in enumerate(parts):
            own = spread[:, at]
            point = part(line[:, at] + own @ coef)
            value, score = value + point.value, score + point.score @ own
            information += own.T @ point.information @ own
        return Point(coef, value, lambda: (score, information))

    ones = np.ones(spread.shape[2])
    return line + spread @ maximise(likelihood, 0 * ones, penalty=lambda _: ones, tolerance=0.1).coef
