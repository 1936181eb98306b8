"""A linear model as plain data, for the calculator in the page."""

from typing import Any

import numpy as np

from soundrisk.analyses.effects import Explained
from soundrisk.analyses.findings import Findings
from soundrisk.analyses.patients import common_levels
from soundrisk.design import Numeric
from soundrisk.linear import LinearModel

MOST_PREDICTORS = 100


def calculator(findings: Findings, explained: Explained | None) -> dict[str, Any] | None:
    """Each list of numbers has one for each output. Like the rest of the page, it names no rare level."""
    model, cohort = findings.fitted, findings.cohort
    if not explained or not isinstance(model, LinearModel) or not 0 < len(model.equation_.used) <= MOST_PREDICTORS:
        return None
    inputs = []
    for entry, slopes in zip(explained.entries, map(np.atleast_2d, model.equation_.slopes), strict=True):
        if not (part := entry.predictor).terms:
            continue
        own: dict[str, Any] = {"name": part.name, "start": entry.value, "seen": entry.seen}
        if isinstance(part, Numeric):
            own |= {"gap": slopes @ part.basis(np.array([np.nan]))[:, 0], "knots": part.knots, "range": entry.limits}
            own["slopes"] = slopes.T[: len(part.terms) - part.indicator]
        else:
            own["levels"] = common_levels(cohort, cohort.X[part.name].array)
            *adds, gap = (slopes @ part.basis([*own["levels"], None])).T
            own |= {"gap": gap, "adds": np.array(adds)}
        inputs.append({key: it.tolist() if isinstance(it, np.ndarray) else it for key, it in own.items()})
    found: dict[str, Any] = {"inputs": inputs, "intercept": np.atleast_1d(model.equation_.intercept).tolist()}
    if hazards := getattr(model, "hazards_", None):
        found["hazards"] = {
            "link": hazards.link,
            "baseline": hazards.baseline.tolist(),
            "trend": hazards.grid.trend.tolist(),
            "exposures": hazards.grid.exposures(np.array(cohort.horizons)).tolist(),
        }
    return found
