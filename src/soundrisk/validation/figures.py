"""One row of the metrics table."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from math import isnan, nan
from typing import Any, Self

import pandas as pd

from soundrisk.endpoint import Endpoint
from soundrisk.estimate import Difference, Estimate
from soundrisk.pooling import Pooled

FEW_SITES = 4  # up to here a prediction interval says little
COLUMNS = "scope group horizon metric estimate low high prediction_low prediction_high rows events note".split()  # noqa: SIM905


@dataclass(frozen=True)
class Figure:
    """A metric of some group of patients. From `se` on, the fields are not columns of the table."""

    scope: str
    group: str
    metric: str
    rows: int
    events: int
    estimate: float = nan
    low: float = nan
    high: float = nan
    prediction_low: float = nan
    prediction_high: float = nan
    note: str = ""
    horizon: float = nan
    se: float = nan
    tau: float = nan
    sites: int = 0
    others: int = 0  # known not to have had the event
    rate: float = nan  # allowing for censoring
    effective: float = nan  # as in Endpoint

    @classmethod
    def each(
        cls, scope: str, group: str, truth: Endpoint, found: Mapping[str, Estimate], note: str = ""
    ) -> dict[str, Self]:
        """A figure for each estimate, all of the same patients."""
        size, figures = (len(truth), truth.events), {}
        rest: Any = {name: getattr(truth, name) for name in ("horizon", "others", "rate", "effective")}
        for metric, it in found.items():
            limits = it.estimate, it.low, it.high
            figures[metric] = cls(scope, group, metric, *size, *limits, note=it.reason or note, se=it.se, **rest)
        return figures

    def pooled(self, pooled: Pooled, back: Callable[[float], float], note: str) -> Self:
        """With the pooled estimate and intervals, taken `back` to the metric's own scale."""
        names = "estimate", "low", "high", "prediction_low", "prediction_high"
        values: Any = {
            name: float(back(it))
            for name, it in zip(names, (pooled.mean, *pooled.interval, *pooled.prediction), strict=True)
        }
        caveat = "; too few sites for an informative prediction interval" * (pooled.sites <= FEW_SITES)
        return replace(self, **values, tau=pooled.tau, sites=pooled.sites, note=note + caveat)

    @property
    def p(self) -> float:
        """For a difference: of the two-sided test that it is 0."""
        return Difference(self.estimate, se=self.se).p

    @property
    def known(self) -> bool:
        """Whether there is an estimate."""
        return not isnan(self.estimate)


def metrics_table(figures: Mapping[str, Iterable[Figure]]) -> pd.DataFrame:
    """A row for each figure of each model."""
    rows: list[list[Any]] = [
        [model, *(getattr(figure, column) for column in COLUMNS)] for model, own in figures.items() for figure in own
    ]
    return pd.DataFrame(rows, columns=["model", *COLUMNS])
