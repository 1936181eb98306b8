"""How far each term's effect differs between sites, in a model with an intercept for each."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import chdtrc

from soundrisk.arrays import Floats, Ints
from soundrisk.design.hazards import LINKS
from soundrisk.endpoint import ByHorizon
from soundrisk.followup import Followup
from soundrisk.pooling import Pooled, pool
from soundrisk.solver.newton import maximise
from soundrisk.travel.cells import derivatives, large_sites

LARGE = 0.2  # the between-site SD of an effect, per SD of its term, from which it may be a shortcut
LEVEL = 0.01  # of the test for any difference, over all terms
FEWEST_VARYING = 10  # rows of a site that are off its commonest value, for an effect of its own
MOST_ROWS = 5_000  # of each outcome at each site. More would only show differences too small to matter


@dataclass(frozen=True)
class Status:
    """Whether each of some `rows` had the event, sorted by site. The weights sum to an honest number of patients.

    With times it is the status at a horizon, weighted for each site's censoring, and the link is cloglog: under
    proportional hazards, odds ratios would differ with the sites' event rates.
    """

    rows: Ints
    y: Floats
    weight: Floats
    site: Ints  # a place in `sites`
    sites: Ints
    link: str

    @classmethod
    def of(cls, followup: Followup, horizon: float | None, site: Ints, weight: Floats, repeats: float) -> Self | None:
        """None unless two sites have enough events. `repeats` is the mean number of rows for a patient."""
        y, weight = (followup.cause == 1) * 1.0, weight.copy()
        for own in _by_site(site) if horizon is not None else ():
            known = ByHorizon(followup[own], horizon or 0)
            y[own], weight[own] = known.y, 0 if known.reason else weight[own] * known.weight
        used = np.flatnonzero(weight)
        if not used.size or len(sites := large_sites(site[used], y[used])) < 2:
            return None
        parts, random = [], np.random.default_rng(0)
        for own in (used[site[used] == code] for code in sites):
            if (share := MOST_ROWS * 4 / len(sites) ** 0.5 / min(y[own].sum(), len(own) - y[own].sum())) < 1:
                own = own[random.random(len(own)) < share]
            weight[own] *= weight[own].sum() / (weight[own] @ weight[own]) / repeats
            parts.append(own)
        rows, place = np.concatenate(parts), np.repeat(np.arange(len(sites)), list(map(len, parts)))
        return cls(rows, y[rows], weight[rows], place, sites, "logit" if horizon is None else "cloglog")

    def total(self, values: Floats) -> Floats:
        """By site, along the last axis."""
        return np.add.reduceat(values, self._starts, axis=-1)

    def centred(self, values: Floats, weight: Floats) -> Floats:
        """Less their site's weighted mean."""
        return values - (self.total(values * weight) / self.total(weight))[..., self.site]

    @cached_property
    def _starts(self) -> Ints:
        return np.searchsorted(self.site, np.arange(len(self.sites)))


@dataclass(frozen=True)
class BySite:
    """One term's effect at each site, NaN where it hardly varies. `sd` is the term's own, within sites."""

    effect: Floats
    variance: Floats
    sd: float
    pooled: Pooled
    eta: Floats  # the model's linear predictor, with these effects in it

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
        family, sites = LINKS[status.link], len(status.sites)
        design = np.vstack([np.eye(sites)[:, status.site], self.terms])
        start, strength = np.zeros(len(design)), np.append(np.full(sites, 0.01), penalty)
        start[:sites] = family.link(status.total(status.weight * status.y) / status.total(status.weight))
        likelihood = family(design, status.y, status.weight, rough=True)
        coef = maximise(likelihood, start, penalty=lambda _: strength, tolerance=0.1).coef
        self.coef, self.eta = coef[sites:], coef @ design

    def by_site(self, values: Floats, common: float, eta: Floats) -> BySite | None:
        """Give each site its own slope for these values, and keep the other effects. None without two such sites."""
        status = self.status
        x, sd = values, float(np.sqrt(np.average(values**2, weights=status.weight)))
        ends = (extreme.reduceat(x, status._starts)[status.site] for extreme in (np.minimum, np.maximum))
        varies = np.minimum(*(status.total((x != end) * 1) for end in ends)) >= FEWEST_VARYING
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
        return BySite(effect, variance, sd, pool(effect[varies], variance[varies]), eta)

    def term(self, at: int, eta: Floats | None = None) -> BySite | None:
        return self.by_site(self.terms[at], self.coef[at], self.eta if eta is None else eta)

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
        found = self.by_site(mix @ self.terms, 0, self.eta)
        return (mix, found) if found and found.unstable(1) else None


def _by_site(site: Ints) -> list[Ints]:
    order = np.argsort(site, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(site[order])) + 1)
