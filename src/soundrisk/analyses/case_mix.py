"""Who a model's training patients were, and how new patients differ from them."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import isnan, nan
from typing import Any

import numpy as np

from soundrisk import outcomes
from soundrisk.analyses.findings import Findings
from soundrisk.analyses.patients import MOST_LEVELS, common_levels
from soundrisk.cohort import SMALLEST_GROUP
from soundrisk.text import level_key, number, percent

NOTABLE = 0.5  # a standardised difference


@dataclass(frozen=True)
class Contrast:
    """`difference` is that of the means, new less training, over the root of the mean of their variances."""

    label: str
    training: str
    here: str
    difference: float

    @property
    def notable(self) -> bool:
        return abs(self.difference) >= NOTABLE


def profile(findings: Findings) -> dict[str, Any]:
    """The means and SDs, and the shares of the gaps and of the common levels. The saved model keeps them."""
    cohort, columns = findings.cohort, {}
    for name, column in cohort.X.items():
        columns[name] = dict[str, Any](missing=float(column.isna().mean()))
        if column.dtype == "category":
            shares = column.value_counts(normalize=True)[common_levels(cohort, column.array)]
            columns[name]["levels"] = shares.nlargest(MOST_LEVELS).to_dict()
        elif cohort.people_in(np.flatnonzero(column.notna())) >= SMALLEST_GROUP:
            columns[name]["moments"] = [float(column.mean()), float(column.std())]
    log_odds = outcomes.log_odds(findings.risk)
    return {
        "sha256": cohort.table.digest(),
        "rows": len(cohort.y),
        "sites": list(cohort.rows_by_site()),
        "horizon": cohort.horizons[-1] if cohort.horizons else None,
        "rate": findings.truth[~np.isnan(log_odds)].rate,
        "log_odds": [float(np.nanmean(log_odds)), float(np.nanstd(log_odds))],
        "columns": columns,
    }


def contrasts(findings: Findings) -> list[Contrast]:
    """Empty if the model was not saved by a study. The findings are those of the last horizon."""
    if not (old := findings.fitted.conventions_.training):
        return []
    new, found = profile(findings), []
    if findings.cohort.people < SMALLEST_GROUP:
        return []
    if old["horizon"] == new["horizon"]:
        found += [
            _shares("Event rate", old["rate"], new["rate"]),
            _means("Log-odds of the risk", old["log_odds"], new["log_odds"]),
        ]
    for name, own in new["columns"].items():
        found += _column(findings, name, old["columns"][name], own)
    return found


def _column(findings: Findings, name: str, old: dict[str, Any], new: dict[str, Any]) -> Iterator[Contrast]:
    column, cohort = findings.cohort.X[name], findings.cohort
    if "moments" in old:
        yield _means(name, old["moments"], new.get("moments", [nan, nan]))
    # Beside a rare level, the others' shares would give its count away.
    hidden = "levels" in old and not 0 < len(common_levels(cohort, column.array)) == len(column.cat.categories)
    for level, share in old.get("levels", {}).items():
        rows = np.flatnonzero(column.isin([it for it in column.cat.categories if level_key(it) == level_key(level)]))
        yield _shares(f"{name}={level}", share, nan if hidden else len(rows) / column.count())
    if old["missing"] or new["missing"]:
        yield _shares(f"{name} (missing)", old["missing"], new["missing"])


def _means(label: str, old: list[float], new: list[float]) -> Contrast:
    before, now = ("–" if isnan(mean) else f"{number(mean)} ({number(sd)})" for mean, sd in (old, new))
    return Contrast(f"{label}, mean (SD)", before, now, _standardised(new[0] - old[0], old[1] ** 2 + new[1] ** 2))


def _shares(label: str, old: float, new: float) -> Contrast:
    difference = _standardised(new - old, old * (1 - old) + new * (1 - new))
    return Contrast(label, percent(old), "–" if isnan(new) else percent(new), difference)


def _standardised(difference: float, variances: float) -> float:
    return difference / max(variances / 2, 1e-4 * difference**2, 1e-300) ** 0.5
