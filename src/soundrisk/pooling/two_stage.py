"""Random-effects meta-analysis of one estimate from each site."""

from dataclasses import dataclass
from math import nan

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit
lazy from scipy.optimize import brentq

from soundrisk.errors import DataError


@dataclass(frozen=True)
class Pooled:
    """The mean over `sites` sites, its standard error, and the standard deviation `tau` between sites."""

    sites: int
    mean: float
    se: float
    tau: float
    i2: float = nan  # the percentage of the sites' variation that chance does not explain
    q: float = nan  # Cochran's statistic

    @property
    def interval(self) -> tuple[float, float]:
        """95% limits for the mean, from t with k − 1 degrees of freedom."""
        return self._limits(self.sites - 1, self.se)

    @property
    def prediction(self) -> tuple[float, float]:
        """Approximate 95% limits for a new site, from t with k − 2 degrees of freedom. NaN for two sites."""
        return self._limits(self.sites - 2, float(np.hypot(self.tau, self.se)))

    def _limits(self, degrees: int, spread: float) -> tuple[float, float]:
        reach = float(stdtrit(degrees, 0.975)) * spread if degrees > 0 else nan
        return self.mean - reach, self.mean + reach


def pool(estimates: ArrayLike, variances: ArrayLike) -> Pooled:
    """REML with the Hartung-Knapp standard error, kept no smaller than the plain one."""
    y, v = np.asarray(estimates, dtype=float), np.asarray(variances, dtype=float)
    if len(y) < 2 or y.shape != v.shape or not np.isfinite(y + v).all() or v.min() <= 0:
        raise DataError("Pooling needs two or more finite estimates, each with a positive variance.")

    def score(tau2: float) -> float:
        w = 1 / (v + tau2)
        return float(w**2 @ (y - np.average(y, weights=w)) ** 2 - w.sum() + w @ w / w.sum())

    tau2 = brentq(score, 0, 4 * np.ptp(y) ** 2 + v.max(), xtol=1e-15) if score(0) > 0 else 0.0
    w, fixed, degrees = 1 / (v + tau2), 1 / v, len(y) - 1
    mean = np.average(y, weights=w)
    typical = degrees / (fixed.sum() - fixed @ fixed / fixed.sum())
    return Pooled(
        sites=len(y),
        mean=float(mean),
        se=float(np.sqrt(max(w @ (y - mean) ** 2 / degrees, 1) / w.sum())),
        tau=float(np.sqrt(tau2)),
        i2=float(100 * tau2 / (tau2 + typical)),
        q=float(fixed @ (y - np.average(y, weights=fixed)) ** 2),
    )
