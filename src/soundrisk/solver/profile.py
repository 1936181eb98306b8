"""Profile-likelihood limits and likelihood-ratio tests, for linear combinations of the coefficients.

All the problems advance together by Venzon and Moolgavkar's step, which mostly takes two or three evaluations. Any
that does not settle is solved alone, by slow and safe steps. What fails even then is NaN.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
lazy from scipy.optimize import brentq

from soundrisk.arrays import Floats
from soundrisk.estimate import Z95
from soundrisk.solver.newton import FAR, Likelihood, Point, maximise

DROP = Z95**2 / 2
BATCH_CELLS = 2**23  # patients times problems in one evaluation
TINY = 4_000  # patients times terms squared
_SIDES = np.array([-1.0, 0.0, 1.0])  # the lower limit, the test, the upper limit


@dataclass(frozen=True)
class Surface:
    """A likelihood around its maximum.

    `quick` takes many sets of coefficients at once. `careful` takes one, and steps as exactly as it can. `maxima` has
    the highest first. With `rugged`, each problem is tried from several starts, since it may have several maxima.
    `bends` is as in `Binomial`; it only improves the starts.
    """

    quick: Likelihood
    careful: Likelihood
    maxima: Sequence[Floats]
    patients: int
    bends: Callable[[Floats, Floats], Floats]
    rugged: bool = False


class Profiler:
    """Limits and tests on one surface. Its solvers return ends: the height, then the coefficients, or else all NaN."""

    def __init__(self, surface: Surface) -> None:
        self.surface, self.best = surface, surface.maxima[0]
        top = surface.quick(self.best)
        self.top, self.information, self.covariance = float(top.value), top.information, np.linalg.inv(top.information)
        self.highest = self.top, self.best  # anything higher than the top shows that the fit missed it

    @np.errstate(all="ignore")
    def each(self, combinations: Floats) -> tuple[Floats, Floats, Floats]:
        """For each row a: the 95% limits of aᵀβ, and the χ² for aᵀβ = 0."""
        lean = combinations @ self.covariance
        se = np.sqrt((lean * combinations).sum(axis=1))
        normals, paths = combinations / se[:, None], lean / se[:, None]
        size = max(BATCH_CELLS // (self.surface.patients + 4 * len(self.best) ** 2), 1)
        bends = np.vstack([self.surface.bends(self.best, paths[at : at + size]) for at in range(0, len(se), size)])
        normals, paths, bends = (np.repeat(part, 3, axis=0) for part in (normals, paths, bends))
        sides = np.tile(_SIDES, len(se))
        starts = [self._start(normals, paths, bends, sides)]
        if self.surface.rugged:
            others = [*self.surface.maxima[1:], *(factor * self.best for factor in (0, 0.3, 3))]
            starts += [other + ((sides == 0) * -(normals @ other))[:, None] * paths for other in others]

        def solved(starts: list[Floats]) -> Floats:
            tries = np.vstack(starts), np.tile(normals, (len(starts), 1)), np.tile(sides, len(starts))
            found = [self._together(*(part[at : at + size] for part in tries)) for at in range(0, len(tries[0]), size)]
            return np.vstack(found).reshape(len(starts), len(sides), -1)

        ends = solved(starts)
        if self.surface.rugged and self.surface.patients * len(self.best) ** 2 <= TINY:
            # One term's limit may lie on a ridge that another's profile has missed, so each starts all the others.
            others = [end for end in ends[0, sides != 0, 1:] if np.isfinite(end).all()]
            again = [other + ((sides == 0) * -(normals @ other))[:, None] * paths for other in others]
            ends = np.vstack([ends, solved(again)]) if again else ends
        # A limit is the outermost point at the right height, and a test takes the highest point.
        merit = np.where(sides == 0, ends[..., 0], sides * ((ends[..., 1:] - self.best) * normals).sum(axis=2))
        for at in np.flatnonzero(~(merit[0] > np.where(sides == 0, -np.inf, 0))):
            ends[0, at] = self._walk(self.best, normals[at], sides[at]) if sides[at] else self._held(normals[at, None])
            merit[0, at] = sides[at] * (ends[0, at, 1:] - self.best) @ normals[at] if sides[at] else ends[0, at, 0]
        chosen = ends[np.where(np.isnan(merit), -np.inf, merit).argmax(axis=0), np.arange(len(sides))]
        places, heights = (chosen[:, 1:] * normals).sum(axis=1), chosen[1::3, 0]
        # With several maxima, 0 can pass its test and yet lie beyond the limit that was found.
        for at in 1 + 3 * np.flatnonzero((heights > self.top - DROP) & (places[::3] * places[2::3] > 0)):
            side = -1 if places[at - 1] > 0 else 1
            places[at + side] = self._walk(chosen[at, 1:], normals[at], side)[1:] @ normals[at]
        return places[::3] * se, places[2::3] * se, np.maximum(2 * (self.top - heights), 0)

    @np.errstate(all="ignore")
    def joint(self, combinations: Floats) -> float:
        """The χ² for all the rows' combinations being 0 at once."""
        unit = combinations / np.linalg.norm(combinations, axis=1, keepdims=True)
        return float(np.maximum(2 * (self.top - self._held(unit)[0]), 0))

    def _start(self, normals: Floats, paths: Floats, bends: Floats, sides: Floats) -> Floats:
        """Where a cubic puts each answer, as far as a cubic can be trusted. Distances are in standard errors."""
        skew = (bends * paths).sum(axis=1)
        distance = np.where(sides == 0, -normals @ self.best, sides * Z95 - np.clip(skew, -0.7, 0.7) * Z95**2 / 6)
        swerve = (skew[:, None] * paths - bends @ self.covariance) * distance[:, None] ** 2 / 2
        relative = ((swerve @ self.information) * swerve).sum(axis=1) / (distance**2 + 1e-9)
        return self.best + distance[:, None] * paths + swerve / (1 + 4 * relative)[:, None]

    def _together(self, coef: Floats, normals: Floats, sides: Floats) -> Floats:
        """Each problem's end. Its side says whether it is a limit or a test."""
        results, open_ = np.full((len(coef), 1 + coef.shape[1]), np.nan), np.arange(len(coef))
        before, last = np.ones(len(coef)), np.zeros_like(coef)
        for attempt in range(60 if self.surface.rugged else 15):
            point = self.surface.quick(coef)
            self._note(point)
            free, along = point.solve(np.array([point.score, normals]).transpose(1, 2, 0)).transpose(2, 0, 1)
            variance = (along * normals).sum(axis=1)
            slope = (free * normals).sum(axis=1) / variance
            step = free - slope[:, None] * along  # to the highest point with the same aᵀβ
            rise = (step * point.score).sum(axis=1)
            height = point.value + rise / 2
            reach = np.sqrt(np.maximum(slope**2 + 2 * (height - self.top + DROP) / variance, 0))
            move = sides**2 * (slope + sides * reach)
            step += move[:, None] * along
            length = rise + move**2 * variance
            # Far out, the information is singular to rounding, and a step can seem to have a negative length.
            lost = ~(np.isfinite(point.value + length) & (variance > 0) & (variance < 1e10) & (rise > -1e-9))
            # The step is taken. What it misses is its squared length times the curvature's error, which shows in
            # how little it has shrunk.
            ratio = np.sqrt(np.fmin(np.abs(length / before), 0.99)) if attempt else 0.2
            done = ~lost & (length * np.maximum(ratio / (1 - ratio), 1e-3) < 2e-6) & ((reach > 0) | (sides == 0))
            step /= np.maximum(np.sqrt(length / 400), 1)[:, None]
            coef = coef + np.where(lost[:, None], -last / 2, step)
            last = np.where(lost[:, None], last / 2, step)
            results[open_[done]] = np.column_stack([height, coef])[done]
            going = ~done & np.isfinite(coef).all(axis=1) & (attempt < 3 or ~lost)
            if not going.any():
                break
            open_, coef, normals, sides, before, last = (
                part[going] for part in (open_, coef, normals, sides, length, last)
            )
        return results

    def _held(self, normals: Floats) -> Floats:
        """The highest point where every combination is 0."""
        lean = normals @ self.covariance
        pull = np.linalg.solve(lean @ normals.T, lean).T @ normals
        origins = [*self.surface.maxima, 0 * self.best] if self.surface.rugged else [self.best]
        ends = np.array([self._climb(normals, origin - pull @ origin) for origin in origins])
        return self._climb(normals, 0 * self.best) if np.isnan(ends).all() else ends[np.nanargmax(ends[:, 0])]

    def _climb(self, normals: Floats, start: Floats) -> Floats:
        """The nearest maximum among the points whose combinations equal those of `start`."""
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
        end = np.append(found.point.value, start + found.coef @ free)
        return end if found.converged and np.isfinite(end).all() else end * np.nan

    def _walk(self, inside: Floats, normal: Floats, side: float) -> Floats:
        """Follow the profile outwards until it has dropped far enough, then find the crossing."""
        path, stride, level = normal @ self.covariance, side / 3, self.top - DROP

        def at(distance: float) -> Floats:
            return self._climb(normal[None], inside + distance * path)

        for _ in range(80):
            end = at(stride)
            if end[0] < level:
                try:
                    return at(brentq(lambda distance: at(distance)[0] - level, 0, stride, xtol=1e-9))
                except ValueError, RuntimeError:
                    break
            if np.isnan(end[0]):
                stride /= 2
            else:
                inside, path, stride = end[1:], (end[1:] - inside) / stride, stride * 1.3
        return np.full(1 + len(inside), np.nan)

    def _note(self, point: Point) -> None:
        sound = np.isfinite(point.value) & (np.abs(point.coef).max(axis=-1) < FAR)
        values = np.where(sound, point.value, -np.inf).reshape(-1)
        if values.max() > self.highest[0] + 1e-6 + point.noise:
            self.highest = float(values.max()), point.coef.reshape(len(values), -1)[values.argmax()]
