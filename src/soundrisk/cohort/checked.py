"""The cohort after its audit, with every decision that was made about it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from soundrisk.arrays import Floats, Ints, by_group
from soundrisk.columns import Rule
from soundrisk.endpoint import ByHorizon, Endpoint
from soundrisk.followup import Followup
from soundrisk.images import ImageFiles
from soundrisk.tables import Table

SMALLEST_GROUP = 10  # the report describes no smaller group of patients


@dataclass(frozen=True)
class Notice:
    """A warning. Only `text` goes into the report: `where` may point at a patient."""

    text: str
    where: str = ""

    def __str__(self) -> str:
        return f"{self.text} {self.where}".strip()


@dataclass(frozen=True)
class ColumnUse:
    """What became of one column of the file."""

    name: str
    role: str  # outcome, time, site, patient ID, image, risk, predictor or left out
    kind: str = ""
    note: str = ""


@dataclass(frozen=True)
class Cohort:
    """The rows that have an outcome and a site. `X` holds floats and categories, with gaps left as they are."""

    table: Table
    rows: Ints  # positions in the table, from 0
    X: pd.DataFrame
    y: Floats
    site: pd.Categorical | None
    patient: Ints | None
    outcome: str
    event: str
    non_event: str
    site_column: str | None
    id_column: str | None
    rules: dict[str, Rule]
    dropped: dict[str, int]  # rows by reason
    uses: list[ColumnUse]
    notices: list[Notice]
    followup: Followup | None  # its cause 1 is `y`, and 2 is any competing one
    time_column: str | None
    date_columns: list[str]  # from which the times came, if so
    horizons: list[float]
    competing: str
    images: ImageFiles | None
    kinds: dict[str, pd.Categorical]  # in a manifest, the unused columns that have a few levels
    subgroups: dict[str, pd.Categorical]
    risks: dict[str, Floats]  # that other models gave

    def inputs_for(self, estimator: Any) -> pd.DataFrame:
        """X, and the images' full paths if the estimator has been told their column."""
        if self.images is None or getattr(estimator, "image", None) != self.images.column:
            return self.X
        return self.X.assign(**{self.images.column: pd.Series(self.images.paths, dtype=object)})

    @cached_property
    def endpoints(self) -> list[Endpoint]:
        """What risks are judged against: the yes/no outcome, or the status at each horizon."""
        return [ByHorizon(self.followup, it) for it in self.horizons] if self.followup else [Endpoint(self.y)]

    @property
    def identity(self) -> str:
        """Changes with the table, and with any of its image files."""
        return self.table.digest() + (self.images.identity() if self.images else "")

    @property
    def people(self) -> int:
        """The number of patients, which is that of the rows unless an ID repeats."""
        return len(self.y) if self.patient is None else int(self.patient.max()) + 1

    @property
    def person(self) -> Ints:
        """Each row's patient. Without IDs, every row is one."""
        return np.arange(len(self.y)) if self.patient is None else self.patient

    def people_in(self, rows: Ints) -> int:
        """How many patients these rows belong to."""
        return len(rows) if self.patient is None else len(np.unique(self.patient[rows]))

    def inflation(self, rows: Ints | slice) -> float:
        """The most by which repeated patients inflate a variance over these rows: Kish's design effect."""
        if self.patient is None:
            return 1.0
        repeats = np.unique(self.patient[rows], return_counts=True)[1]
        return float(repeats @ repeats / repeats.sum())

    def rows_by_site(self, order: Ints | None = None) -> dict[str, Ints]:
        """The positions of each site's rows, as they come in any `order` of all rows; empty without sites."""
        if self.site is None:
            return {}
        order = by_group(np.arange(len(self.y)) if order is None else order, self.site.codes)
        ends = np.cumsum(np.bincount(self.site.codes))
        return dict(zip(self.site.categories, np.split(order, ends[:-1]), strict=True))
