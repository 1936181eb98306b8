"""Concordance: how often, of two patients, the one whose event came first had the higher risk."""

from dataclasses import asdict, dataclass
from math import nan
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from soundrisk import outcomes
from soundrisk.arrays import Flags, Floats, Ints
from soundrisk.errors import DataError
from soundrisk.estimate import Estimate
from soundrisk.followup import Followup, as_times, of_cause
from soundrisk.metrics.over_time import Curves
from soundrisk.metrics.pairs import inversions
from soundrisk.metrics.ranking import ranks, site_codes, with_limits

KINDS = ("harrell", "uno", "antolini")
NO_PAIRS = "no two patients can be compared: no event has anyone outlast it"


@dataclass(frozen=True)
class Concordance(Estimate):
    """With the pairs, or for Uno's their weights, that the risks put right, put wrong, or tie."""

    concordant: float = nan
    discordant: float = nan
    tied: float = nan


@dataclass(frozen=True)
class Pairs:
    """Each patient's pairs: those put right with half the tied ones, and all. `totals` are the right, tied and all."""

    right: Floats
    held: Floats
    totals: Floats

    def __add__(self, other: Pairs) -> Pairs:
        return Pairs(self.right + other.right, self.held + other.held, self.totals + other.totals)

    @property
    def index(self) -> float:
        return float((self.totals[0] + self.totals[1] / 2) / self.totals[2])

    @property
    def influence(self) -> Floats:
        """The infinitesimal jackknife's: its length is the standard error."""
        return (self.right - self.index * self.held) / self.totals[2]


def concordance(
    y: Any,
    risk: ArrayLike,
    *,
    horizon: float | None = None,
    kind: str = "harrell",
    times: ArrayLike | None = None,
    site: ArrayLike | None = None,
    cause: int | None = 1,
    ci: bool = True,
) -> Concordance:
    """The C-index of a time-to-event outcome. Tied risks count one half, and two events at one time are no pair.

    `horizon` leaves out the events after it. "uno" weights the pairs for censoring. "antolini" takes a column of risks
    for each of `times`, and compares two patients at the earlier one's event. `site` keeps to pairs from the same site.
    A patient with a competing event counts as never having this one.
    """
    if kind not in KINDS:
        raise DataError(f"kind should be 'harrell', 'uno' or 'antolini', not {kind!r}.")
    if (kind == "antolini") != (times is not None) or (kind == "antolini" and site is not None):
        raise DataError(
            "kind='antolini' takes times=, with a column of risks for each, and no site. The others take one score."
        )
    outcomes.same_patients(y, risk, "y and risk")
    followup, cause = of_cause(y, cause)
    end = np.inf if horizon is None else as_times(horizon, "horizon")[0]
    if kind == "antolini":
        pairs = _curve_pairs(followup, Curves(risk, times, len(followup)), end, cause)
    else:
        codes = None if site is None else site_codes(site, len(followup))
        pairs = score_pairs(followup, outcomes.scores(risk, len(followup)), end, cause, uno=kind == "uno", site=codes)
    right, tied, total = pairs.totals.tolist()
    if not total:
        return Concordance(reason=NO_PAIRS)
    found = with_limits(pairs.index, float(np.linalg.norm(pairs.influence))) if ci else Estimate(pairs.index)
    return Concordance(**asdict(found), concordant=right, discordant=total - right - tied, tied=tied)


def score_pairs(
    followup: Followup, score: Floats, end: float, cause: int, *, uno: bool = False, site: Ints | None = None
) -> Pairs:
    """Harrell's or Uno's pairs."""
    case, rival, order = _roles(followup, end, cause)
    rank, everyone = ranks(score), np.ones(len(case), np.uint8)
    if not uno:
        return _ordered_pairs(order, rank, case.view(np.uint8), everyone, site)
    weight, place = 1 / followup.followed[followup.place], followup.place
    pairs = _ordered_pairs(2 * place + ~case, rank, case * weight**2, everyone, site)
    if rival.any():  # Wolbers's further pairs, with those whose competing event came earlier
        pairs += _ordered_pairs(2 * (place.max() - place) + case, rank, case * weight, rival * weight, site)
    return pairs


def _roles(followup: Followup, end: float, cause: int) -> tuple[Flags, Flags, Ints]:
    """Who has the event, who a competing one, and an order in which a case pairs with all who come strictly later."""
    case = (followup.cause == cause) & (followup.place < followup.passed(end))
    rival = (followup.cause != cause) & (followup.cause > 0)
    return case, rival, 2 * np.where(rival, len(followup.times), followup.place) + ~case


def _ordered_pairs(key: Ints, rank: Ints, first: np.ndarray, second: np.ndarray, site: Ints | None) -> Pairs:
    """Patients a and b with key[a] < key[b] are a pair of weight first[a] · second[b], right if a ranks higher."""
    rows, positions = len(key), np.arange(len(key))
    if site is not None:
        key, rank = ranks(site * (key.max() + 1) + key), ranks(site * (rank.max() + 1) + rank)
    tied = rank.max() + 1 < rows
    by_rank, place = np.empty((2, rows), dtype=np.intp)
    if tied:
        by_rank = np.argsort(rank * (key.max() + 1) + key)
    else:
        by_rank[rank] = positions
    # From here on the patients are in the order of rank. Each order breaks its ties by the other, so no tie inverts.
    key, first, second, bits = key[by_rank], first[by_rank], second[by_rank], rows.bit_length()
    packed = np.sort(key << bits | positions)
    by_key = packed & (2**bits - 1)
    below, above = inversions(by_key, first, second)
    place[by_key] = positions
    group = None if site is None else site[by_rank][by_key]
    later, earlier = (part[place] for part in _either_side(packed >> bits, group, first[by_key], second[by_key]))
    totals = np.array([first @ below, 0, first @ later])
    if tied:
        rank = rank[by_rank]
        level_later, level_earlier = _either_side(rank * (key.max() + 1) + key, rank, first, second)
        totals[1], below, above = first @ level_later, below + level_later / 2, above + level_earlier / 2
    right, held = np.empty((2, rows))
    right[by_rank], held[by_rank] = first * below + second * above, first * later + second * earlier
    return Pairs(right, held, totals)


def _either_side(key: Ints, group: Ints | None, first: np.ndarray, second: np.ndarray) -> tuple[Floats, Floats]:
    """For sorted keys: Σ second over each patient's group at greater keys, and Σ first at lesser ones."""
    firsts, seconds = np.zeros((2, len(key) + 1))
    np.cumsum(first, dtype=float, out=firsts[1:])
    np.cumsum(second, dtype=float, out=seconds[1:])
    start, end = _stretch(key)
    opening, closing = (0, -1) if group is None else _stretch(group)
    return seconds[closing] - seconds[end], firsts[start] - firsts[opening]


def _stretch(values: Ints) -> tuple[Any, Any]:
    """Where each one's stretch of equal values starts and ends."""
    edges = np.concatenate([[0], np.flatnonzero(values[1:] != values[:-1]) + 1, [len(values)]])
    if len(edges) > len(values):
        return slice(-1), slice(1, None)
    which = np.zeros(len(values), dtype=np.intp)
    which[edges[1:-1]] = 1
    np.cumsum(which, out=which)
    return edges[which], edges[1:][which]


def _curve_pairs(followup: Followup, curves: Curves, end: float, cause: int) -> Pairs:
    """Antolini's. Where curves cross, each event has a ranking of its own, and is compared with all who outlast it."""
    end = min(end, curves.times[-1])
    if curves.keep_their_order():
        return score_pairs(followup, curves.hazards[-1], end, cause)
    case, _, key = _roles(followup, end, cause)
    order = np.argsort(key)
    key, hazards, cases = key[order], curves.hazards[:, order], np.flatnonzero(case[order])
    interval, share = curves.locate(followup.time[order[cases]])
    if not hazards[0].any():  # the curves start from 0, in the order of their slopes
        share = np.where(interval == 0, 1, share)
    mix = np.column_stack([1 - share, share])
    own = mix[:, 0] * hazards[interval, cases] + mix[:, 1] * hazards[interval + 1, cases]
    partners = np.searchsorted(key, key[cases], side="right")  # the first of each case's
    wins, draws = np.zeros((2, len(key)))  # draws count the wins too
    starts = np.union1d(np.flatnonzero(np.diff(interval, prepend=-1)), np.arange(0, len(cases), 64))
    for some in map(slice, starts, [*starts[1:], len(cases)], strict=True):
        lines, mixed = hazards[interval[some.start] :][:2], partners[some.stop - 1]
        for first in range(partners[some.start], len(key), 2048):
            others = slice(first, first + 2048)
            values = mix[some] @ lines[:, others]
            if first < mixed:
                values[:, : mixed - first][np.arange(first, mixed)[:2048] < partners[some, None]] = np.inf
            for counts, margin in (wins, -1e-12), (draws, 1e-12):
                lower = (values <= (own[some] * (1 + margin) + margin * 1e-288)[:, None]).view(np.uint8)
                counts[cases[some]] += lower.sum(axis=1, dtype=np.uint16)
                counts[others] += lower.sum(axis=0, dtype=np.uint8)
    later, earlier = _either_side(key, None, case[order], np.ones(len(key)))
    right, held = np.empty((2, len(key)))
    right[order], held[order] = (wins + draws) / 2, case[order] * later + earlier
    return Pairs(right, held, np.array([wins.sum(), (draws - wins).sum(), held.sum()]) / 2)
