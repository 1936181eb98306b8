"""Profile-likelihood limits and likelihood-ratio tests, for linear combinations of the coefficients.

All the problems advance together by Venzon and Moolgavkar's step, which mostly takes two or three evaluations. Any
that does not settle is solved alone, by slow and safe steps. What fails even then is NaN.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from soundrisk.arrays import Floats
from soundrisk.estimate import Z95
from soundrisk.solver.newton import Likelihood, Point, maximise

DROP = Z95**2 / 2
BATCH_CELLS = 2**23  # patients times problems in one evaluation
_SIDES = np.array([-1.0, 0.0, 1.0])  # the lower limit, the test, the upper limit


@dataclass(frozen=True)
class Surface:
    """A likelihood around its maximum.

    `quick` takes many sets of coefficients at once. `careful` takes one, and steps as exactly as it can. `maxima` has
    the highest first. With `rugged`, each problem is tried from several starts, since it may have several maxima.
    """

    quick: Likelihood
    careful: Likelihood
    maxima: Sequence[Floats]
    patients: int
    rugged: bool = False


class Profiler:
    """Limits and tests on one surface."""

    def __init__(self, surface: Surface) -> None:
        self.surface, self.best = surface, surface.maxima[0]
        top = surface.quick(self.best)
        self.top, self.covariance = float(top.value), np.linalg.inv(top.information)
        self.highest = self.top, self.best  # anything higher than the top shows that the fit missed it

    @np.errstate(all="ignore")
    def each(self, combinations: Floats) -> tuple[Floats, Floats, Floats]:
        """For each row a: the 95% limits of aᵀβ, and the χ² for aᵀβ = 0."""
        lean = combinations @ self.covariance
        se = np.sqrt((lean * combinations).sum(axis=1))
        normals, paths = np.repeat(combinations / se[:, None], 3, axis=0), np.repeat(lean / se[:, None], 3, axis=0)
        sides = np.tile(_SIDES, len(se))
        wanted = np.where(sides == 0, 0, normals @ self.best + sides * Z95)
        starts = [self.best + (wanted - normals @ self.best)[:, None] * paths]
        if self.surface.rugged:
            others = [*self.surface.maxima[1:], *(factor * self.best for factor in (0, 0.3, 3, 10))]
            starts += [other + ((sides == 0) * -(normals @ other))[:, None] * paths for other in others]
        size = max(BATCH_CELLS // (self.surface.patients + 4 * len(self.best) ** 2), 1)
        tries = np.vstack(starts), np.tile(normals, (len(starts), 1)), np.tile(sides, len(starts))
        found = np.concatenate(
            [self._together(*(part[at : at + size] for part in tries)) for at in range(0, len(tries[0]), size)]
        ).reshape(len(starts), -1)
        # A limit is the outermost point at the right height, and a test takes the highest point.
        outward = np.where(sides < 0, -1, 1)
        results = outward * np.fmax.reduce(outward * found, axis=0)
        for at in np.flatnonzero(np.isnan(found[0]) | (sides * (results - normals @ self.best) < 0)):
            alone = self._walk(normals[at], paths[at], sides[at]) if sides[at] else self._held(normals[at, None])
            results[at] = outward[at] * np.fmax(outward[at] * alone, outward[at] * results[at])
        low, height, high = results.reshape(-1, 3).T
        return low * se, high * se, np.maximum(2 * (self.top - height), 0)

    @np.errstate(all="ignore")
    def joint(self, combinations: Floats) -> float:
        """The χ² for all the rows' combinations being 0 at once."""
        unit = combinations / np.linalg.norm(combinations, axis=1, keepdims=True)
        return float(np.maximum(2 * (self.top - self._held(unit)), 0))

    def _together(self, coef: Floats, normals: Floats, sides: Floats) -> Floats:
        """Each limit's aᵀβ, and each test's height. NaN where the steps did not settle."""
        results, open_ = np.full(len(coef), np.nan), np.arange(len(coef))
        before, last = np.full(len(coef), np.inf), np.zeros_like(coef)
        for _ in range(60 if self.surface.rugged else 15):
            point = self.surface.quick(coef)
            self._note(point)
            lost = ~(np.isfinite(point.value) & np.isfinite(point.information).all(axis=(1, 2)))
            information = np.where(lost[:, None, None], np.eye(coef.shape[1]), point.information)
            try:
                free, along = np.linalg.solve(information, np.stack([point.score, normals], axis=2)).transpose(2, 0, 1)
            except np.linalg.LinAlgError:
                break
            variance = (along * normals).sum(axis=1)
            slope = (free * normals).sum(axis=1) / variance
            step = free - slope[:, None] * along  # to the highest point with the same aᵀβ
            rise = (step * point.score).sum(axis=1)
            height = point.value + rise / 2
            reach = np.sqrt(np.maximum(slope**2 + 2 * (height - self.top + DROP) / variance, 0))
            move = sides**2 * (slope + sides * reach)
            step += move[:, None] * along
            length = rise + move**2 * variance
            # The step is taken, and leaves a share of itself: about its ratio to the step before.
            done = ~lost & (length * np.clip(length / before, 1e-3, 1) ** 0.5 < 1e-8) & ((reach > 0) | (sides == 0))
            coef = coef + np.where(lost[:, None], -last / 2, step / np.maximum(np.sqrt(length / 400), 1)[:, None])
            last = np.where(lost[:, None], last / 2, step)
            results[open_[done]] = np.where(sides == 0, height, (coef * normals).sum(axis=1))[done]
            going = ~done & np.isfinite(coef).all(axis=1)
            if not going.any():
                break
            open_, coef, normals, sides, before, last = (
                part[going] for part in (open_, coef, normals, sides, length, last)
            )
        return results

    def _held(self, normals: Floats) -> float:
        """The greatest height where every combination is 0."""
        lean = normals @ self.covariance
        pull = np.linalg.solve(lean @ normals.T, lean).T @ normals
        origins = [*self.surface.maxima, 0 * self.best] if self.surface.rugged else [self.best]
        heights = [self._climb(normals, origin - pull @ origin)[0] for origin in origins]
        return self._climb(normals, 0 * self.best)[0] if np.isnan(heights).all() else float(np.nanmax(heights))

    def _climb(self, normals: Floats, start: Floats) -> tuple[float, Floats]:
        """The nearest maximum among the points whose combinations equal those of `start`, and its height."""
        free = np.linalg.svd(normals)[2][len(normals) :]

        def restricted(likelihood: Likelihood) -> Likelihood:
            def at(change: Floats) -> Point:
                full = likelihood(start + change @ free)
                self._note(full)
                return Point(
                    change, full.value, lambda: (free @ full.score, free @ full.information @ free.T), full.noise
                )

            return at

        found = maximise(restricted(self.surface.quick), np.zeros(len(free)), max_steps=15, tolerance=1e-7)
        if not found.converged:
            found = maximise(restricted(self.surface.careful), found.coef, tolerance=1e-9)
        height = float(found.point.value) if found.converged and np.isfinite(found.point.value) else np.nan
        return height, start + found.coef @ free

    def _walk(self, normal: Floats, path: Floats, side: float) -> float:
        """Follow the profile outwards until it has dropped far enough, then find the crossing."""
        inside, stride = self.best, side / 3

        def gap(place: float) -> tuple[float, Floats]:
            height, coef = self._climb(normal[None], inside + (place - normal @ inside) * path)
            return height - self.top + DROP, coef

        for _ in range(80):
            here = float(normal @ inside)
            above, coef = gap(here + stride)
            if above < 0:
                try:
                    return float(brentq(lambda place: gap(place)[0], here, here + stride, xtol=1e-9))
                except (ValueError, RuntimeError):
                    break
            if np.isnan(above):
                stride /= 2
            else:
                inside, path, stride = coef, (coef - inside) / stride, stride * 1.3
        return np.nan

    def _note(self, point: Point) -> None:
        values = np.where(np.isfinite(point.value), point.value, -np.inf).reshape(-1)
        if values.max() > self.highest[0] + 1e-6 + point.noise:
            self.highest = float(values.max()), point.coef.reshape(len(values), -1)[values.argmax()]
