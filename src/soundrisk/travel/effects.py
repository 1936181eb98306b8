"""How far each term's effect differs between sites, in a model with an intercept for each."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from soundrisk.arrays import Floats
from soundrisk.design.hazards import LINKS
from soundrisk.pooling import Pooled, pool
from soundrisk.solver.newton import maximise
from soundrisk.travel.cells import derivatives
from soundrisk.travel.status import Status

LARGE = 0.2  # the between-site SD of an effect, per SD of its term, from which it may be a shortcut
LEVEL = 0.01  # of the test for any difference, over all terms
FEWEST_VARYING = 10  # patients of a site who are off its commonest value, for an effect of its own


@dataclass(frozen=True)
class BySite:
    """One term's effect at each site, NaN where it hardly varies. `sd` is the term's own, within sites."""

    effect: Floats
    variance: Floats
    sd: float
    pooled: Pooled

    @property
    def p(self) -> float:
        """Of Cochran's test."""
        return float(chdtrc(self.pooled.sites - 1, self.pooled.q))

    def unstable(self, tests: int) -> bool:
        """Whether the differences are both large and beyond chance."""
        return self.pooled.tau * self.sd >= LARGE and self.p < LEVEL / tests


class Common:
    """The ridge fit with one slope for each term. `terms` has a row for each, and a column for each of all the rows."""

    def __init__(self, status: Status, terms: Floats, penalty: Floats) -> None:
        self.status, self.terms = status, status.centred(terms[:, status.rows], status.weight)
        self.penalty, (self.coef, self.eta, _) = penalty, self._fit(self.terms, penalty)

    def confirms(self, values: Floats, products: Floats, tests: int) -> bool:
        """Whether the slope of these values still differs by site, once their `products` with other terms may count.

        An interaction that is the same everywhere gives sites with other patients other slopes.
        """
        status, values = self.status, self.status.centred(values[self.status.rows], self.status.weight)
        sd, own = _sd(values, status), np.flatnonzero(status.varying(values) >= FEWEST_VARYING - 1e-9)
        slopes = (status.site == own[:, None]) * values / sd
        terms = np.vstack([self.terms, status.centred(products[:, status.rows], status.weight), slopes])
        coef, _, covariance = self._fit(
            terms, np.concatenate([self.penalty, np.ones(len(products)), np.full(len(own), 0.25)])
        )
        contrasts, own_part = np.diff(np.eye(len(own)), axis=0), slice(-len(own), None)
        precision = contrasts.T @ np.linalg.solve(contrasts @ covariance[own_part, own_part] @ contrasts.T, contrasts)
        q, degrees = coef[own_part] @ precision @ coef[own_part], len(own) - 1
        return bool(q - degrees >= LARGE**2 * np.trace(precision) and chdtrc(degrees, q) < LEVEL / tests)

    def _fit(self, terms: Floats, penalty: Floats) -> tuple[Floats, Floats, Floats]:
        """The terms' coefficients, the linear predictor, and the coefficients' covariance."""
        status, family, baseline = self.status, LINKS[self.status.link], self.status.baseline
        design, own = np.vstack([baseline, terms]), slice(len(baseline), None)
        start, strength = np.zeros(len(design)), np.append(np.full(len(baseline), 0.01), penalty)
        if not status.offset.any():
            start[: len(baseline)] = family.link(status.total(status.weight * status.y) / status.total(status.weight))
        likelihood = family(design, status.y, status.weight, status.offset, rough=True)
        top = maximise(likelihood, start, penalty=lambda _: strength, tolerance=0.1)
        covariance = np.linalg.inv(top.point.information + np.diag(strength))
        return top.coef[own], status.offset + top.coef @ design, covariance[own, own]

    def by_site(self, values: Floats, common: float) -> BySite | None:
        """Give each site its own slope for these values, and keep the other effects. None without two such sites."""
        status, eta = self.status, self.eta
        x, sd, varies = values, _sd(values, status), status.varying(values) >= FEWEST_VARYING - 1e-9
        if varies.sum() < 2:
            return None
        # A weak prior keeps a separated site's slope finite: 2 on the link's scale, for an SD or for a 0/1 term's step.
        prior, change = max(sd, np.ptp(x) / 8) ** 2 / 4, np.zeros(len(varies))
        for _ in range(15):
            _, score, information = derivatives(status.link, eta, status.y, status.weight)
            own = status.centred(x, information + 1e-12)
            precision = status.total(information * own**2) + prior
            step = np.clip((status.total(score * own) - prior * change) / precision * varies, -1 / sd, 1 / sd)
            shift = np.clip(status.total(score) / (status.total(information) + 1), -1, 1)
            eta, change = eta + step[status.site] * own + shift[status.site], change + step
            if np.abs(step).max() * sd < 0.1:
                break
        effect, variance = (np.where(varies, part, np.nan) for part in (common + change, 1 / precision))
        return BySite(effect, variance, sd, pool(effect[varies], variance[varies]))

    def term(self, at: int) -> BySite | None:
        return self.by_site(self.terms[at], self.coef[at])

    def direction(self, ridge: float) -> tuple[Floats, BySite] | None:
        """The mix of the terms whose effect differs most, if it is unstable.

        It comes from the sites' scores at the common fit. Unlike their means, those do not differ with the case mix.
        """
        status = self.status
        _, score, information = derivatives(status.link, self.eta, status.y, status.weight)
        terms, sizes = status.centred(self.terms, information + 1e-12), status.total(information)
        spread, axes = np.linalg.eigh(terms * information @ terms.T)
        whitening = axes / np.sqrt(np.maximum(spread, 0) + ridge)
        scores = status.total(terms * score)
        scores -= np.outer(scores.sum(axis=1), sizes / sizes.sum())
        mixes, lengths, _ = np.linalg.svd(whitening.T @ scores / np.sqrt(sizes / sizes.sum()), full_matrices=False)
        # By chance the largest singular value passes the sum of these roots by 3 in under 1% of cohorts.
        if lengths[0] < np.sqrt(np.sum(spread / (spread + ridge))) + np.sqrt(len(sizes) - 1) + 3:
            return None
        mix = whitening @ mixes[:, 0]
        found = self.by_site(mix @ self.terms, 0)
        return (mix, found) if found and found.unstable(1) else None


def _sd(centred: Floats, status: Status) -> float:
    return float(np.sqrt(np.average(centred**2, weights=status.weight)))
