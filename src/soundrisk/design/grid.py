"""The bins of a discrete-time model, and each patient's exposure in them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from soundrisk.arrays import Flags, Floats, Ints
from soundrisk.errors import DataError, FitError
from soundrisk.followup import TIE, Followup

MAX_BINS = 200
HALVINGS = 4
FEWEST_FIRST = 5  # events, in a first bin that comes of halving
EXPOSURES = ("fraction", "count", "drop")

type Cells = tuple[Ints, Floats, Flags]  # from `Grid.last_cells`


@dataclass(frozen=True, eq=False)
class Grid:
    """Bin k is (cuts[k], cuts[k + 1]], and the first also holds time 0. Events at time 0 get it to themselves: (0, 0].

    `trend` places each bin between −1 and 1, by the share of the events that come before its middle.
    """

    cuts: Floats
    trend: Floats

    @classmethod
    def learn(
        cls, followup: Followup, weight: Floats, bins: int | Sequence[float], horizons: Sequence[float] = ()
    ) -> Self:
        """Cut at quantiles of the event times and at the horizons, or else at the given times."""
        events = followup.total(weight * (followup.cause > 0))
        times, share = followup.times[events > 0], np.cumsum(events[events > 0]) / events.sum()
        end = followup.times[-1]
        if end == 0:
            raise FitError("Every time of follow-up is 0.")
        if isinstance(bins, int | np.integer):
            cuts = _quantile_cuts(times, share, int(bins), end, events.sum())
            new = [it for it in horizons if it < end and np.abs(cuts - it).min() > 2 * TIE * it]
            cuts = np.append([0.0] * int(times[0] == 0), np.union1d(cuts, new))
        else:
            cuts = np.union1d(0, bins)
            cuts = cuts[: np.searchsorted(cuts, end * (1 - TIE)) + 1]
        reached = np.append(0, share)[np.searchsorted(times, cuts * (1 + TIE), side="right")]
        reached[0] = 0
        return cls(cuts, reached[:-1] + reached[1:] - 1)

    def __len__(self) -> int:
        return len(self.trend)

    @property
    def names(self) -> list[str]:
        return [
            f"time ({start:.8g}, {end:.8g}]" if end else "time 0"
            for start, end in zip(self.cuts, self.cuts[1:], strict=False)
        ]

    def covers(self, time: Floats) -> Flags:
        return time <= self.cuts[-1] * (1 + TIE)

    def locate(self, time: Floats) -> tuple[Ints, Floats]:
        """Each time's bin, and the share of that bin that has passed. A time past the grid is at its end."""
        bins = np.searchsorted(self.cuts[1:-1] * (1 + TIE), time)
        width = np.diff(self.cuts)[bins]
        return bins, np.minimum(np.divide(time - self.cuts[bins], width, out=np.ones(len(time)), where=width > 0), 1)

    def exposures(self, time: Floats) -> Floats:
        """Times by bins: the share of each bin that has passed."""
        bins, share = self.locate(time)
        return np.clip((bins + share)[:, None] - np.arange(len(self)), 0, 1)

    def last_cells(self, followup: Followup, cause: int, exposure: str) -> Cells:
        """Each patient's last bin, their weight in it, and whether they had the event there. Earlier bins weigh 1.

        A competing event counts for half its bin wherever it falls. The causes' hazards then add up to the life
        table's, even where all times lie on the cuts.
        """
        bins, share = self.locate(followup.time)
        ended = np.where(self.covers(followup.time), followup.cause, 0)
        if exposure != "fraction":
            share = np.where(share >= 1 - 10 * TIE, 1.0, float(exposure == "count"))
        return bins, np.select([ended == cause, ended > 0], [1, 0.5], share), ended == cause


def cells(bins: Ints, share: Floats, event: Flags, weight: Floats) -> tuple[Flags, Floats]:
    """From `Grid.last_cells`: the outcome and weight of each bin (rows) and patient, up to the last bin in use."""
    numbers, patients = np.arange(bins.max() + 1)[:, None], np.arange(len(bins))
    y, weights = np.zeros((len(numbers), len(bins)), dtype=bool), (numbers < bins) * weight
    y[bins, patients], weights[bins, patients] = event, share * weight
    return y, weights


def some_cells(last: Cells, rows: Ints) -> Cells:
    """The last cells of these patients."""
    return last[0][rows], last[1][rows], last[2][rows]


def life_table(bins: Ints, share: Floats, event: Flags, weight: Floats, count: int) -> Floats:
    """From the same: each of the `count` bins' hazard, kept just off 0 and 1."""
    events, leaving, partly = (np.bincount(bins, weight * part, count) for part in (event, 1, share))
    return (events + 0.02) / (weight.sum() - np.cumsum(leaving) + partly + 0.5)


def check_bins(bins: object) -> None:
    """A number of bins, or their cuts."""
    cuts = np.asarray(bins)
    if cuts.ndim == 0:
        fine = cuts.dtype.kind in "iu" and 1 <= cuts <= MAX_BINS
    else:
        fine = cuts.dtype.kind in "iuf" and 0 < cuts.size <= MAX_BINS and cuts.min() >= 0 and 0 < cuts.max() < np.inf
    if not fine:
        raise DataError(f"bins should be a whole number from 1 to {MAX_BINS}, or a list of cut times, not {bins!r}.")


def _quantile_cuts(times: Floats, share: Floats, bins: int, end: float, events: float) -> Floats:
    """Each bin holds an event. The first and the last are halved again, since hazards change most within them."""

    def quantile(shares: Floats) -> Floats:
        found = times[np.searchsorted(share, shares - 1e-12)]
        return found[found < times[-1]]

    cuts = np.union1d(0, quantile(np.arange(1, bins) / bins))
    for halving in range(1, HALVINGS + 1 if bins > 1 else 0):
        if events * 0.5**halving / bins >= FEWEST_FIRST:
            cuts = np.union1d(cuts, quantile(np.array([0.5**halving / bins])))
        if end - cuts[-1] > end / 10:
            cuts = np.union1d(cuts, quantile(np.array([1 - 0.5**halving / bins])))
    return np.append(cuts, end)
