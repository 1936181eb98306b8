"""A figure with its 95% interval: what every metric and every pooling returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from math import erfc, nan, sqrt
from statistics import NormalDist
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import chdtrc, expit, logit

from soundrisk.arrays import Floats

Z95 = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Estimate:
    """A figure, its 95% limits and its standard error on the figure's own scale.

    Whatever is undefined is NaN, and `reason` then says why.
    """

    estimate: float = nan
    low: float = nan
    high: float = nan
    se: float = nan
    reason: str = ""

    @classmethod
    def wald(cls, estimate: float, se: float) -> Self:
        """With limits at 1.96 standard errors."""
        return cls(float(estimate), float(estimate - Z95 * se), float(estimate + Z95 * se), float(se))

    @classmethod
    def on_scale(cls, estimate: float, se: float, scale: Scale) -> Self:
        """With limits at 1.96 standard errors on another scale, which keeps them within the figure's range."""
        centre, reach = scale.forward(estimate), Z95 * se * scale.slope(estimate)
        return cls(float(estimate), float(scale.back(centre - reach)), float(scale.back(centre + reach)), float(se))

    def __float__(self) -> float:
        return self.estimate


@dataclass(frozen=True)
class Difference(Estimate):
    """The difference between two models' figures on the same patients."""

    @property
    def z(self) -> float:
        """The difference in standard errors."""
        return self.estimate / self.se if self.se > 0 else nan

    @property
    def p(self) -> float:
        """The two-sided p-value for no difference."""
        return erfc(abs(self.z) / sqrt(2))


@dataclass(frozen=True, eq=False)
class ChiSquare:
    """A test of calibration. Where there is none, `chi2` and `p` are NaN, and `reason` says why."""

    chi2: float = nan
    df: int = 0
    columns: Mapping[str, Any] = field(default_factory=dict)
    reason: str = ""

    @property
    def p(self) -> float:
        """Small where the risks disagree with what happened."""
        return float(chdtrc(self.df, self.chi2))

    @property
    def groups(self) -> pd.DataFrame:
        """What was observed and expected in each group."""
        return pd.DataFrame(self.columns)

    def __repr__(self) -> str:
        return f"ChiSquare(chi2={self.chi2}, df={self.df}, p={self.p}, reason={self.reason!r})"


def standard_error(values: Floats) -> float:
    """Of the mean; NaN for a single value."""
    rows = len(values)
    centred = values - values.sum() / max(rows, 1)
    return sqrt(centred @ centred / (rows * (rows - 1))) if rows > 1 else nan


def wilson(share: Floats, rows: ArrayLike) -> tuple[Floats, Floats]:
    """Wilson's 95% limits for a proportion among so many rows."""
    pull = Z95**2 / np.asarray(rows, dtype=float)
    reach = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = (share + pull / 2 - reach) / (1 + pull), (share + pull / 2 + reach) / (1 + pull)
    return np.clip(low, 0, share), np.clip(high, share, 1)


@dataclass(frozen=True)
class Scale:
    """A transformation on which a figure is close to normal, with its inverse and its derivative."""

    name: str
    forward: Callable[[float], float]
    back: Callable[[float], float]
    slope: Callable[[float], float]


IDENTITY = Scale("", float, float, lambda _: 1.0)
LOG = Scale("log", np.log, lambda x: np.exp(min(x, 700)), lambda x: 1 / x)
LOGIT = Scale("logit", logit, expit, lambda x: 1 / (x * (1 - x)))
