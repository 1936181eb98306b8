"""What IRM, V-REx and GroupDRO see of each site, on all its rows, and a last layer fitted under their penalties.

A site's event rate is no fault of the model. So each site has an intercept of its own here, and its loss is measured
against the loss that it would have with no predictors.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from soundrisk.arrays import Floats, Ints
from soundrisk.design.grid import Cells, cells, life_table
from soundrisk.design.hazards import LINKS
from soundrisk.solver.newton import Point, maximise
from soundrisk.solver.periods import Periods
from soundrisk.travel.cells import derivatives

RIDGE = 1e-3  # for each patient, on features whose first principal axis has an SD of 1


@dataclass(frozen=True)
class Seen:
    """One site under one model, in sums over its cells. `shift` would correct its intercept, and the rest assume it."""

    loss: float
    shift: float
    score: Floats
    information: Floats
    centred: Floats  # each cell's linear predictor, less the baseline and the site's mean

    @property
    def profiled(self) -> float:
        return self.loss - self.shift**2 * self.information.sum() / 2

    @property
    def slope(self) -> float:
        """IRM's derivative of the loss by a factor on the logits."""
        return -float(np.vdot(self.score, self.centred))


class Site:
    """One site's cells, bins by patients."""

    def __init__(self, rows: Ints, last: Cells, weight: Floats, link: str, baseline: Floats) -> None:
        self.rows, self.link, self.size = rows, link, weight[rows].sum()
        self.y, self.weight = cells(last[0][rows], last[1][rows], last[2][rows], weight[rows])
        flat = np.broadcast_to(baseline[: len(self.y), None], self.y.shape)
        self.offset, null = self.settled(flat, baseline)
        self.null = max(null.profiled, 1.0)

    def at(self, eta: Floats, baseline: Floats) -> Seen:
        loss, score, information = derivatives(self.link, eta, self.y, self.weight)
        centred, total = eta - baseline[: len(eta), None], information.sum() + 1e-9
        centred -= np.vdot(information, centred) / total
        return Seen(loss.sum(), np.clip(score.sum() / total, -1, 1), score, information, centred)

    def settled(self, eta: Floats, baseline: Floats) -> tuple[float, Seen]:
        """With the site's own intercept."""
        offset = 0.0
        for _ in range(8):
            if abs((seen := self.at(eta + offset, baseline)).shift) < 0.05:
                break
            offset += seen.shift
        return offset + seen.shift, seen


class Sites:
    """Some rows' outcomes for one cause, site by site."""

    def __init__(self, last: Cells, weight: Floats, site: Ints, bins: int, link: str) -> None:
        self.link, self.baseline = link, LINKS[link].link(life_table(*last, weight, bins))
        self.each = [Site(np.flatnonzero(site == code), last, weight, link, self.baseline) for code in np.unique(site)]
        self.sizes, self.nulls = (np.array([getattr(it, name) for it in self.each]) for name in ("size", "null"))
        self.shares = self.sizes / self.sizes.sum()
        self.scales = self.nulls.sum() / self.sizes.sum() / self.nulls  # from a site's summed loss to a comparable mean

    def statistics(self, objective: str, seen: list[Seen]) -> Floats:
        """For each site, what the objective wants to be 0."""
        if objective == "irm":
            return np.array([it.slope for it in seen]) / self.sizes
        losses = np.array([it.profiled for it in seen]) * self.scales
        return losses - self.shares @ losses

    def judge(self, objective: str, hazards: Floats) -> tuple[float, float, float, Floats]:
        """Of hazards for these patients and bins: the loss, the worst site's, the sites' disagreement, their offsets.

        The losses are shares of those without predictors. The disagreement is a χ² over its degrees of freedom.
        """
        baseline = hazards.mean(axis=0)
        offsets, seen = zip(*(it.settled(hazards[it.rows, : len(it.y)].T, baseline) for it in self.each), strict=True)
        losses, noise = np.array([(it.profiled, np.vdot(it.information, it.centred**2)) for it in seen]).T
        noise *= (1 / self.sizes if objective == "irm" else self.scales) ** 2
        values, precision = self.statistics(objective, list(seen)), 1 / (noise + 1e-12)
        disagreement = precision @ (values - np.average(values, weights=precision)) ** 2 / max(len(seen) - 1, 1)
        return losses.sum() / self.nulls.sum(), (losses / self.nulls).max(), disagreement, np.array(offsets)


def refit(
    sites: Sites, features: Floats, trend: Floats | None, objective: str, strengths: Iterable[float]
) -> Iterator[tuple[Floats, Floats]]:
    """For each strength in turn: the bins' intercepts, and each feature's level and change along the `trend`."""
    bins, count, total = len(sites.baseline), len(features), sites.sizes.sum()
    varying, trend = np.arange(0 if trend is None else count), np.zeros(bins) if trend is None else trend
    products = [Periods(features[:, it.rows], bins, trend[: len(it.y)], varying).single() for it in sites.each]
    size = bins + count + len(varying)
    ridge = max(RIDGE * total, 2.0) * np.repeat([0, 1, 4, 0], [bins, count, len(varying), len(products)]) + 0.01
    origin = np.concatenate([sites.baseline, np.zeros(size - bins), [it.offset for it in sites.each]])
    # From all the coefficients, which end with the sites' offsets, to one site's.
    maps = [np.column_stack([np.eye(size), np.outer(np.arange(size) < bins, own)]) for own in np.eye(len(products))]

    def point(coef: Floats, strength: float) -> Point:
        full = origin + coef
        parts = list(zip(sites.each, products, maps, strict=True))
        seen = [site.at(periods.forward(own @ full).reshape(site.y.shape), full[:bins]) for site, periods, own in parts]
        values = sites.statistics(objective, seen)
        penalty, pull, bend = _penalty(objective, strength, values, sites.shares)

        def slopes() -> tuple[Floats, Floats]:
            scores, informations, changes = [], np.zeros((len(coef), len(coef))), []
            for (site, periods, own), it, scale in zip(parts, seen, sites.scales, strict=True):
                scores.append(periods.backward(it.score.ravel()) @ own)
                informations += own.T @ periods.gram(it.information.ravel()) @ own
                change = periods.backward((it.shift * it.information - it.score).ravel())
                if objective == "irm":
                    change[:bins] = 0
                    change = (change + periods.backward((it.information * it.centred).ravel())) / site.size
                changes.append(change @ own * (1 if objective == "irm" else scale))
            jacobian = np.array(changes) - (objective != "irm") * (sites.shares @ np.array(changes))
            return sum(scores) - total * pull @ jacobian, informations + total * jacobian.T @ bend @ jacobian

        return Point(coef, -sum(it.loss for it in seen) - total * penalty, slopes, noise=0.01)

    coef = np.zeros(len(origin))
    for strength in strengths:
        at_strength = lambda it, strength=strength: point(it, strength)  # noqa: E731
        coef = maximise(at_strength, coef, penalty=lambda _: ridge, max_steps=15, tolerance=0.5).coef
        full = origin + coef
        level, change = full[bins : bins + count], full[bins + count : size]
        yield full[:bins] + sites.shares @ full[size:], np.array([level, change if len(change) else 0 * level])


def _penalty(objective: str, strength: float, values: Floats, shares: Floats) -> tuple[float, Floats, Floats]:
    """With its gradient and Hessian by the sites' values. GroupDRO's goes from their mean to the worst of them."""
    if objective != "groupdro" or not strength:
        return strength * float(shares @ values**2), 2 * strength * shares * values, 2 * strength * np.diag(shares)
    soft = logsumexp(strength * values, b=shares)
    focus = shares * np.exp(strength * values - soft)
    return soft / strength, focus, strength * (np.diag(focus) - np.outer(focus, focus))
