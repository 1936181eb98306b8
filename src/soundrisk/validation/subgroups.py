"""The held-out figures within each sex, age band or other group."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from soundrisk.arrays import Floats
from soundrisk.cohort import SMALLEST_GROUP, Cohort
from soundrisk.endpoint import Endpoint
from soundrisk.validation.figures import Figure
from soundrisk.validation.scoring import group_estimates
from soundrisk.validation.worst import worst


class Subgroups:
    """Figures by the group's name, as in sex=F. `shown` are the groups that are large enough for the report."""

    def __init__(self, cohort: Cohort, truth: Endpoint, risk: Floats) -> None:
        self.figures: dict[str, dict[str, Figure]] = {}
        self.shown: list[str] = []
        for name, members in _groups(cohort.subgroups).items():
            if (rows := np.flatnonzero(members & ~np.isnan(risk))).size and not (own := truth[rows]).reason:
                self.figures[name] = Figure.each("subgroup", name, own, group_estimates(own, risk[rows]))
                self.shown += [name] * (cohort.people_in(rows) >= SMALLEST_GROUP)
        judged = {name: self.figures[name] for name in self.shown if self.figures[name]["auc"].known}
        self.worst = worst(judged, "worst_subgroup")

    def __iter__(self) -> Iterator[Figure]:
        for group in (*self.figures.values(), self.worst):
            yield from group.values()


def _groups(columns: Mapping[str, pd.Categorical]) -> dict[str, np.ndarray]:
    return {
        f"{name}={level}": levels.codes == code
        for name, levels in columns.items()
        for code, level in [*enumerate(levels.categories), (-1, "(missing)")]
    }
