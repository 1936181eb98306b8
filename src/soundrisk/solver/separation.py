"""Whether maximum likelihood exists, and if not, which patients and which coefficients are to blame.

With z = x for an event and −x otherwise, the separating directions form the cone K = {b : zᵀb ≥ 0 for all patients}.
The point of K nearest to any target is the residual of a non-negative least-squares problem, so an exact active-set
method answers each question about K. The answers are those of the usual linear programmes, in far less time.
"""

from dataclasses import dataclass

import numpy as np
lazy from scipy.optimize import lsq_linear, nnls

from soundrisk.arrays import Flags, Floats

NOTHING = 1e-9  # as the cosine of an angle: below it, a patient lies on the boundary
SAMPLE = 8  # patients for each term, who usually leave few directions open


@dataclass(frozen=True)
class Cone:
    """The patients whom some direction predicts perfectly. `span` is an orthonormal basis of all such directions."""

    perfect: Flags
    span: Floats  # terms by dimensions
    faces: Floats  # the perfectly predicted patients' z in that basis, each of length 1

    def signs(self, combinations: Floats) -> Floats:
        """Where each row's combination of the coefficients goes: 0 if it stays finite, ±1, or NaN for either way."""
        span = np.where(np.abs(self.span) > NOTHING, self.span, 0)
        targets = combinations @ span
        sizes = np.linalg.norm(targets, axis=1)
        open_ = sizes > 100 * NOTHING * np.linalg.norm(np.abs(combinations) @ np.abs(span), axis=1)
        targets = targets[open_] / sizes[open_, None]
        reached = np.zeros((2, len(targets)), dtype=bool)
        faces = _Faces(self.faces, 2 * len(self.faces))
        for index, target in enumerate(targets):
            for side, sign in enumerate((1, -1)):
                if not reached[side, index] and (direction := faces.nearest(sign * target)) is not None:
                    reached |= np.outer([1, -1], targets @ direction) > 100 * NOTHING  # it settles other terms too
        signs = np.zeros(len(combinations))
        signs[open_] = np.where(reached[0] == reached[1], np.nan, np.where(reached[0], 1, -1))
        return signs


def separating_cone(design: Floats, y: Floats) -> Cone | None:
    """None if there is no separation. The design must have full rank."""
    perfect, span = _search(design, 2 * y - 1)
    if not perfect.any():
        return None
    faces = span.T @ design[:, perfect] * (2 * y[perfect] - 1)
    return Cone(perfect, span, faces / np.linalg.norm(faces, axis=0))


def _search(design: Floats, sign: Floats) -> tuple[Flags, Floats]:
    """The perfectly predicted patients, and the directions that leave all others' log-odds unchanged."""
    terms, patients = design.shape
    perfect = np.zeros(patients, dtype=bool)
    span, rows, signed = np.eye(terms), np.arange(patients), design
    step = patients // (SAMPLE * terms + 50)
    if step > 3:
        # What separates all patients separates a sample too, so it lies among the directions that a sample leaves.
        sample = design[:, ::step] * sign[::step]
        span = _null_space(sample[:, ~_perfect(sample)])
        if not span.size:
            return perfect, span
        signed = span.T @ design
        rows = np.flatnonzero(np.abs(signed).max(axis=0) > NOTHING)
        signed = signed[:, rows]
    signed = signed * sign[rows]
    perfect[rows] = found = _perfect(signed)
    return perfect, span @ _null_space(signed[:, ~found]) if found.any() else span[:, :0]


def _perfect(signed: Floats) -> Flags:
    """Take off the patients that one direction separates, and repeat on the rest: a sum of such directions is one."""
    perfect = np.zeros(signed.shape[1], dtype=bool)
    rows, left = np.arange(len(perfect)), signed / np.sqrt(np.einsum("ij,ij->j", signed, signed))
    while rows.size and (direction := _Faces(left, SAMPLE * len(left) + 50).nearest(left.sum(axis=1))) is not None:
        apart = direction @ left > NOTHING
        if not apart.any():
            break
        perfect[rows[apart]] = True
        rows, left = rows[~apart], left[:, ~apart]
    return perfect


class _Faces:
    """Projection on the cone. Few of many patients bound it, so it works with a growing selection of them."""

    def __init__(self, faces: Floats, first: int) -> None:
        self.faces, self.chosen = faces, faces[:, :: max(faces.shape[1] // first, 1)]

    def nearest(self, target: Floats) -> Floats | None:
        """The direction of the cone's point that is nearest to the target, or None if that is its tip."""
        while True:
            weights = _weights(self.chosen, -target)
            rounding = 1e-13 * (np.linalg.norm(target) + weights.sum())
            if np.linalg.norm(self.chosen @ weights + target) <= rounding:
                return None
            # Taken afresh from the touching faces, since a small residual is mostly rounding.
            free = _null_space(self.chosen[:, weights > 0])
            direction = free @ (target @ free)
            if np.linalg.norm(direction) <= rounding:
                return None
            direction /= np.linalg.norm(direction)
            margin = direction @ self.faces
            wrong = np.flatnonzero(margin < min(-NOTHING, 2 * (direction @ self.chosen).min()))
            if not wrong.size:
                return direction
            worst = wrong[np.argsort(margin[wrong])[: len(target)]]
            self.chosen = np.hstack([self.chosen, self.faces[:, worst]])


def _weights(faces: Floats, target: Floats) -> Floats:
    """Non-negative least squares, checked against the conditions for a minimum.

    Two patients who differ only in outcome have opposite faces. The fast solver may take up the second on a gain that
    is mere rounding, and then goes astray. The slow one has a tolerance.
    """
    size = np.linalg.norm(target)

    def is_minimum(weights: Floats) -> bool:
        gains = (target - faces @ weights) @ faces
        return bool(np.where(weights > 0, np.abs(gains), gains).max() <= 1e-11 * size and weights.sum() <= 1e4 * size)

    if is_minimum(weights := nnls(faces, target, maxiter=100 * len(faces))[0]):
        return weights
    weights = lsq_linear(faces, target / size, (0, np.inf), "bvls", tol=1e-14, max_iter=100 * len(faces)).x
    return np.where(weights > 1e-14, size * weights, 0)


def _null_space(columns: Floats) -> Floats:
    """An orthonormal basis of the directions at right angles to every column."""
    if not columns.size:
        return np.eye(len(columns))
    unit = columns / np.sqrt(np.einsum("ij,ij->j", columns, columns))
    _, sizes, axes = np.linalg.svd(np.linalg.qr(unit.T, mode="r"))
    return axes[np.count_nonzero(sizes > NOTHING * sizes[0]) :].T
