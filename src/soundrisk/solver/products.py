"""The two costly products with a design matrix, for one fit or for many at once."""

from collections.abc import Iterable, Iterator
from functools import cache, cached_property

import numpy as np

from soundrisk.arrays import Floats, Ints

BLOCK_CELLS = 2**17  # a block of the design and its weighted copy stay in the processor's cache
KEPT_PAIRS = 2**22  # pair products up to this many are built once


def gram(design: Floats, weight: Floats, dtype: type = np.float64) -> Floats:
    """design · diag(weight) · designᵀ, a block of patients at a time."""
    if design.size <= 2**13:
        return design * weight @ design.T
    root: Floats = np.sqrt(weight).astype(dtype, copy=False)
    total = np.zeros((len(design), len(design)))
    for rows in _blocks(design):
        block: Floats = design[:, rows].astype(dtype)
        block *= root[rows]
        total += block @ block.T
    return total


class Products:
    """Sums over the patients' terms x. A leading axis in an argument stands for many fits.

    Many fits share the products xₐ·xᵦ of each pair of terms, which turns all their sums into one matrix product.
    """

    def __init__(self, design: Floats, dtype: type = np.float64) -> None:
        self.design, self.dtype = design, dtype

    def gram(self, weight: Floats) -> Floats:
        """Σ weight · x xᵀ. The weights of a single fit must not be negative."""
        if weight.ndim == 1:
            return gram(self.design, weight, self.dtype)
        first, _, place = _pair_index(len(self.design))
        weight, packed = weight.astype(self.dtype, copy=False), np.zeros((len(weight), len(first)))
        for rows, pairs in self._pairs():
            packed += weight[:, rows] @ pairs.T
        return packed.take(place, axis=1)

    def quadratic(self, matrix: Floats) -> Floats:
        """xᵀ · matrix · x for each patient. The matrix is symmetric."""
        matrix, result = matrix.astype(self.dtype, copy=False), np.empty((*matrix.shape[:-2], self.design.shape[1]))
        if matrix.ndim == 2:
            for rows in _blocks(self.design):
                block: Floats = self.design[:, rows].astype(self.dtype, copy=False)
                result[rows] = np.einsum("ij,ij->j", matrix @ block, block)
            return result
        first, second, _ = _pair_index(len(self.design))
        packed = matrix[:, first, second] * np.where(first == second, 1, 2).astype(self.dtype)
        for rows, pairs in self._pairs():
            result[:, rows] = packed @ pairs
        return result

    def _pairs(self) -> Iterable[tuple[slice, Floats]]:
        if self.design.size * len(self.design) / 2 <= KEPT_PAIRS:
            return [(slice(None), self._all_pairs)]
        return ((rows, self._pairs_of(rows)) for rows in _blocks(self.design, 512))

    @cached_property
    def _all_pairs(self) -> Floats:
        return self._pairs_of(slice(None))

    def _pairs_of(self, rows: slice) -> Floats:
        block: Floats = self.design[:, rows].astype(self.dtype, copy=False)
        first, _, place = _pair_index(len(block))
        pairs: Floats = np.empty((len(first), block.shape[1]), self.dtype)
        for term, start in enumerate(place.diagonal().tolist()):
            np.multiply(block[term], block[term:], out=pairs[start : start + len(block) - term])
        return pairs


def _blocks(design: Floats, width: int = 0) -> Iterator[slice]:
    width = width or max(BLOCK_CELLS // len(design), 1024)
    return (slice(start, start + width) for start in range(0, design.shape[1], width))


@cache
def _pair_index(terms: int) -> tuple[Ints, Ints, Ints]:
    """The two terms of each pair, and each two terms' place among the pairs."""
    first, second = np.triu_indices(terms)
    place = np.empty((terms, terms), dtype=np.intp)
    place[first, second] = place[second, first] = np.arange(len(first))
    return first, second, place
