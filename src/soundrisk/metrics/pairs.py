"""Weighted counts of the pairs that two orders put opposite ways round, for each patient, in n log n time."""

from typing import Any

import numpy as np

from soundrisk.arrays import Floats, Ints

BITS = 5
RUN = 2**BITS
_BEFORE = np.triu(np.ones((RUN, RUN), dtype=bool), 1)
_AT_ONCE = 512  # runs, whose comparisons then stay in the processor's cache


def inversions(rank: Ints, first: np.ndarray, second: np.ndarray) -> tuple[Floats, Floats]:
    """Over the pairs of positions a < b with rank[a] > rank[b]: Σ second[b] for each a, and Σ first[a] for each b.

    `rank` is a permutation. The weights, and the results, are in the order of rank. Weights of 0 and 1 as bytes are
    fastest. A pair is counted at the first digit, in base 32, at which its ranks differ: among neighbours by comparing
    them all, and between runs of neighbours from a table of the digits in each run.
    """
    size, spare = len(rank), -len(rank) % RUN
    rank = np.append(rank, np.arange(size, size + spare))
    first, second = (np.append(weights, np.zeros(spare, weights.dtype)) for weights in (first, second))
    as_first, as_second = np.zeros((2, len(rank)))
    runs = np.arange(len(rank) // RUN)
    for shift in range((max(size, 2) - 1).bit_length() - 1, -1, -1):
        if shift % BITS:
            continue
        ranks = rank.reshape(-1, RUN).T.copy()  # a column for each run; the higher digits are the same within it
        digit, early, late = (ranks >> shift) & (RUN - 1), first.take(ranks), second.take(ranks)
        below, above = _within_runs(digit.astype(np.uint8), early, late)
        if shift:
            cell, group = digit + RUN * runs, 2**shift
            above = above + _running(cell, early, _BEFORE.T, group, later=False).take(cell)
            below = below + _running(cell, late, _BEFORE, group, later=True).take(cell)
            higher = rank >> shift
            rank = rank.take(np.argsort(higher.astype(np.min_scalar_type(len(rank) >> shift)), kind="stable"))
        np.add.at(as_first, ranks.ravel(), below.astype(float, copy=False).ravel())
        np.add.at(as_second, ranks.ravel(), above.astype(float, copy=False).ravel())
    return as_first[:size], as_second[:size]


def _within_runs(digit: np.ndarray, early: np.ndarray, late: np.ndarray) -> tuple[Any, Any]:
    below, above = np.empty_like(late), np.empty_like(early)
    for start in range(0, digit.shape[1], _AT_ONCE):
        some = slice(start, start + _AT_ONCE)
        part = digit[:, some]
        inverted = part[:, None] > part
        inverted &= _BEFORE[:, :, None]
        np.sum(inverted.view(np.uint8) * late[:, some], axis=1, dtype=late.dtype, out=below[:, some])
        np.sum(inverted.view(np.uint8) * early[:, None, some], axis=0, dtype=early.dtype, out=above[:, some])
    return below, above


def _running(cell: Ints, weight: np.ndarray, counted: np.ndarray, group: int, *, later: bool) -> Floats:
    """For each run and digit, the weight of the `counted` digits in the earlier, or later, runs of its group."""
    runs = cell.shape[1]
    group = min(group, runs)
    table = np.bincount(cell.ravel(), weight.ravel(), RUN * (runs + -runs % group)).reshape(-1, RUN) @ counted
    table = table.reshape(-1, group, RUN)
    running = np.cumsum(table, axis=1)
    return running[:, -1:] - running if later else running - table
