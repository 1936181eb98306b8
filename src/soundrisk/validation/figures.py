"""One row of the metrics table."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import isnan, nan
from typing import Any, Self

import pandas as pd

from soundrisk.arrays import Floats
from soundrisk.estimate import Estimate

COLUMNS = "scope group horizon metric estimate low high prediction_low prediction_high rows events note".split()  # noqa: SIM905


@dataclass(frozen=True)
class Figure:
    """A metric of some group of patients. `se`, `tau` and `sites` are not columns of the table."""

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

    @classmethod
    def each(cls, scope: str, group: str, y: Floats, found: Mapping[str, Estimate], note: str = "") -> dict[str, Self]:
        """A figure for each estimate, all of the patients whose outcomes are `y`."""
        size = len(y), int(y.sum())
        return {
            metric: cls(scope, group, metric, *size, it.estimate, it.low, it.high, note=it.reason or note, se=it.se)
            for metric, it in found.items()
        }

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
