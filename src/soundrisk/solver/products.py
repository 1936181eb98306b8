"""The costly products with a design matrix, for one fit or for many at once."""

from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from soundrisk.arrays import Floats, Ints

BLOCK_CELLS = 2**17  # a block of the design and its weighted copy stay in the processor's cache
KEPT_PAIRS = 2**24  # pair products up to this many are built once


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
    A block of patients skips the terms that are 0 throughout it, as most sites' are when the rows are sorted by site.
    """

    def __init__(self, design: Floats, dtype: type = np.float64) -> None:
        self.design, self.dtype, self.intercepts = design, dtype, 1
        self.terms, self.cells = design.shape
        self.work = design.size * len(design)  # multiplications in one information matrix

    def single(self) -> Products:
        """The same, with its information in single precision."""
        return Products(self.design, np.float32)

    def forward(self, coef: Floats) -> Floats:
        """Each patient's linear predictor."""
        return coef @ self.design

    def backward(self, values: Floats) -> Floats:
        """Σ values · x."""
        return values @ self.design.T

    def columns(self, patients: Any) -> Floats:
        """The terms of these patients."""
        return self.design[:, patients]

    def gram(self, weight: Floats) -> Floats:
        """Σ weight · x xᵀ. The weights of a single fit must not be negative."""
        if weight.ndim == 1:
            return gram(self.design, weight, self.dtype)
        first, _, place = _pair_index(len(self.design))
        weight, packed = weight.astype(self.dtype, copy=False), np.zeros((len(first), len(weight)))
        for rows, places, pairs in self._pairs():
            packed[places] += pairs @ weight[:, rows].T
        return packed.T.take(place, axis=1)

    def quadratic(self, matrix: Floats) -> Floats:
        """xᵀ · matrix · x for each patient. The matrix is symmetric."""
        matrix, result = matrix.astype(self.dtype, copy=False), np.empty((*matrix.shape[:-2], self.design.shape[1]))
        if matrix.ndim == 2:
            for rows in _blocks(self.design):
                block: Floats = self.design[:, rows].astype(self.dtype, copy=False)
                result[rows] = np.einsum("ij,ij->j", matrix @ block, block)
            return result
        first, second, _ = _pair_index(len(self.design))
        packed = matrix.T[first, second] * np.where(first == second, 1, 2).astype(self.dtype)[:, None]
        for rows, places, pairs in self._pairs():
            result[:, rows] = packed[places].T @ pairs
        return result

    def _pairs(self) -> Iterable[tuple[slice, Ints | slice, Floats]]:
        """For each block of patients: its rows, the places of its pairs among all pairs, and their products."""
        return self._kept or self._built()

    @cached_property
    def _kept(self) -> list[tuple[slice, Ints | slice, Floats]]:
        if self.work <= 2**16:  # so few that the calls cost more than the arithmetic
            first, second, _ = _pair_index(self.terms)
            return [(slice(None), slice(None), self.design.take(first, axis=0) * self.design.take(second, axis=0))]
        cells = sum(len(range(self.cells)[rows]) * len(terms) ** 2 / 2 for rows, terms in self._layout)
        return list(self._built()) if cells <= KEPT_PAIRS else []

    @cached_property
    def _layout(self) -> list[tuple[slice, Ints]]:
        return [(rows, np.flatnonzero(self.design[:, rows].any(axis=1))) for rows in _blocks(self.design, 384)]

    def _built(self) -> Iterator[tuple[slice, Ints | slice, Floats]]:
        among_all = _pair_index(len(self.design))[2]
        for rows, terms in self._layout:
            block: Floats = self.design[terms, rows].astype(self.dtype, copy=False)
            first, second, place = _pair_index(len(terms))
            pairs: Floats = np.empty((len(first), block.shape[1]), self.dtype)
            for term, start in enumerate(place.diagonal().tolist()):
                np.multiply(block[term], block[term:], out=pairs[start : start + len(block) - term])
            yield rows, among_all[terms[first], terms[second]] if len(terms) < len(self.design) else slice(None), pairs


def _blocks(design: Floats, width: int = 0) -> Iterator[slice]:
    width = width or max(BLOCK_CELLS // max(len(design), 1), 1024)
    return (slice(start, start + width) for start in range(0, design.shape[1], width))


@lru_cache(64)
def _pair_index(terms: int) -> tuple[Ints, Ints, Ints]:
    """The two terms of each pair, and each two terms' place among the pairs."""
    first, second = np.triu_indices(terms)
    place = np.empty((terms, terms), dtype=np.intp)
    place[first, second] = place[second, first] = np.arange(len(first))
    return first, second, place
