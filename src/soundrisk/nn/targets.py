"""From times to the bins that the losses take, and from the bins' risks back to any time."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from soundrisk import outcomes
from soundrisk.arrays import Floats
from soundrisk.design.grid import Grid, check_bins
from soundrisk.design.hazards import cumulative_incidence
from soundrisk.errors import DataError
from soundrisk.followup import Followup, as_followup, as_times


class Targets(NamedTuple):
    """In the order of the losses' arguments."""

    bins: Tensor
    event: Tensor
    exposure: Tensor


def quantile_cuts(y: Any, bins: int = 20, *, horizon: ArrayLike | None = None) -> Floats:
    """The edges of `LinearSurvival`'s grid, from the training outcomes. It may have a few more bins than asked."""
    check_bins(bins)
    followup = as_followup(y)
    if not followup.cause.any():
        raise DataError("y holds no event, so there is nothing to cut time by.")
    horizons = [] if horizon is None else as_times(horizon, "horizon").tolist()
    return Grid.learn(followup, np.ones(len(followup)), bins, horizons).cuts


def discretise(y: Any, cuts: ArrayLike) -> Targets:
    """Each patient's last bin, event and exposure. Anyone followed past the last cut is censored there."""
    return on_grid(as_followup(y), _grid(cuts))


def on_grid(followup: Followup, grid: Grid) -> Targets:
    """`discretise` without its checks."""
    bins, share = grid.locate(followup.time)
    event = np.where(grid.covers(followup.time), followup.cause, 0)
    return Targets(torch.tensor(bins), torch.tensor(event), torch.tensor(share, dtype=torch.float32))


def interpolate(risk: ArrayLike, cuts: ArrayLike, times: ArrayLike) -> Floats:
    """From `incidence`'s risks at the bins' ends to the same at the `times`, with constant rates within a bin."""
    grid, times = _grid(cuts), as_times(times)
    risks = outcomes.numbers(risk, "risk", "Pass what incidence returns.")
    if risks.ndim not in (2, 3) or risks.shape[-1] != len(grid) or not outcomes.within_unit(risks):
        raise DataError(
            f"risk should hold probabilities, with a last axis for the {len(grid)} bins. Pass what incidence returns."
        )
    if not grid.covers(times).all():
        raise DataError(f"There is no risk at time {times.max():.8g}: the grid ends at {grid.cuts[-1]:.8g}.")
    by_cause = np.moveaxis(risks.reshape(len(risks), -1, len(grid)), 0, -1)
    steps = np.maximum(np.diff(by_cause, axis=1, prepend=0), 0)
    total = np.diff(outcomes.cumulative_hazard(by_cause.sum(axis=0)), axis=0, prepend=0)
    rates = total * steps / np.maximum(steps.sum(axis=0), 1e-300)
    found = [cumulative_incidence(rates, *grid.locate(times), cause + 1).T for cause in range(len(rates))]
    return np.stack(found, axis=1).reshape(*risks.shape[:-1], len(times))


def _grid(cuts: ArrayLike) -> Grid:
    edges = as_times(cuts, "cuts")
    if len(edges) < 2 or edges[0] != 0 or edges[-1] == 0 or (np.diff(edges[1:]) <= 0).any():
        raise DataError("cuts should start at 0 and rise, with one more than there are bins.")
    return Grid(edges, np.zeros(len(edges) - 1))
