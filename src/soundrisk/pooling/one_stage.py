"""Logistic regression with a random intercept for each site, for sites too small to estimate anything alone."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import logsumexp

from soundrisk.arrays import Floats, Ints
from soundrisk.errors import FitError
from soundrisk.pooling.two_stage import Pooled
from soundrisk.solver.binomial import logistic_parts
from soundrisk.solver.newton import Point, maximise
from soundrisk.solver.products import gram

_NODES, _NODE_WEIGHTS = hermegauss(25)


def random_intercepts(design: Floats, y: Floats, offset: Floats, site: Ints, *, counts: bool = False) -> list[Pooled]:
    """Fit logit P(y) = offset + βᵀx + τ·z(site), z standard normal, by adaptive Gauss-Hermite quadrature.

    Returns each fixed effect; the first, the intercept, is the one that varies by τ. With `counts`, y is Poisson.
    """
    marginal = _Marginal(
        design, y, offset, np.unique(site, return_inverse=True)[1], _poisson_parts if counts else logistic_parts
    )
    # The quadrature is good to far less than double precision where sites differ widely.
    found = maximise(marginal, np.append(np.zeros(len(design)), 0.5), max_steps=60, tolerance=1e-7)
    if not found.converged:
        raise FitError("the model with a random intercept for each site did not converge")
    *coef, tau = found.coef.tolist()
    se = np.sqrt(np.linalg.inv(found.point.information).diagonal()).tolist()
    return [Pooled(marginal.sites, coef[j], se[j], abs(tau) if j == 0 else np.nan) for j in range(len(coef))]


def _poisson_parts(eta: Floats) -> tuple[Floats, Floats, Floats]:
    return (np.exp(np.minimum(eta, 100)),) * 3


class _Marginal:
    """The log-likelihood of (β, τ) with each site's z integrated out."""

    def __init__(
        self, design: Floats, y: Floats, offset: Floats, site: Ints, parts: Callable[[Floats], tuple[Floats, ...]]
    ) -> None:
        self.parts = parts
        self.design, self.y, self.offset, self.site = design, y, offset, site
        self.sites = int(site.max()) + 1

    def __call__(self, coef: Floats) -> Point:
        fixed, tau = coef[:-1] @ self.design + self.offset, coef[-1]
        mode, width = self._modes(fixed, tau)
        nodes = mode + width * _NODES[:, None]
        terms = (np.log(_NODE_WEIGHTS / _NODE_WEIGHTS.sum()) + _NODES**2 / 2)[:, None] + np.log(width) - nodes**2 / 2
        for term, z in zip(terms, nodes, strict=True):
            eta = fixed + tau * z[self.site]
            term += self._by_site(self.y * eta - self.parts(eta)[2])
        totals = logsumexp(terms, axis=0)
        return Point(coef, float(totals.sum()), lambda: self._derivatives(fixed, tau, nodes, np.exp(terms - totals)))

    def _by_site(self, values: Floats) -> Floats:
        return np.bincount(self.site, values).astype(float, copy=False)

    def _modes(self, fixed: Floats, tau: float) -> tuple[Floats, Floats]:
        """Where each site's integrand peaks, and how wide it is there."""
        mode = np.zeros(self.sites)
        for _ in range(100):
            risk, variance, _ = self.parts(fixed + tau * mode[self.site])
            curvature = 1 + tau**2 * self._by_site(variance)
            step = (tau * self._by_site(self.y - risk) - mode) / curvature
            mode += step / np.maximum(1, np.abs(tau * step))
            if np.abs(step).max() < 1e-8:
                break
        return mode, curvature**-0.5

    def _derivatives(self, fixed: Floats, tau: float, nodes: Floats, posterior: Floats) -> tuple[Floats, Floats]:
        """Louis's formula: the expected information given z, less the variance of the score."""
        size = len(self.design) + 1
        information, mean_score = np.zeros((size, size)), np.zeros((size, self.sites))
        for z, share in zip(nodes, posterior, strict=True):
            design = np.vstack([self.design, z[self.site]])
            risk, variance, _ = self.parts(fixed + tau * design[-1])
            score = np.array([self._by_site(row * (self.y - risk)) for row in design])
            information += gram(design, variance * share[self.site]) - gram(score, share)
            mean_score += score * share
        # The likelihood is not concave in τ near 0: turning such an axis over keeps the step uphill.
        sizes, axes = np.linalg.eigh(information + mean_score @ mean_score.T)
        return mean_score.sum(axis=1), axes * np.abs(sizes) @ axes.T
