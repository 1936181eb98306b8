"""Two models on the same patients."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from soundrisk import outcomes
from soundrisk.endpoint import ByHorizon, Endpoint, endpoint
from soundrisk.errors import DataError
from soundrisk.estimate import Difference, standard_error
from soundrisk.followup import as_followup
from soundrisk.metrics.accuracy import squared_errors, surprises
from soundrisk.metrics.c_index import NO_PAIRS, score_pairs
from soundrisk.metrics.ranking import ONE_OUTCOME, auc_error, placements, ranks

_LOSSES = {"brier": squared_errors, "log_loss": surprises}


def compare(
    y: Any,
    risk: ArrayLike,
    other: ArrayLike,
    *,
    metric: str = "auc",
    horizon: float | None = None,
    cause: int | None = 1,
) -> Difference:
    """`metric` of `risk` less that of `other`, with a paired interval and test: DeLong's for a yes/no AUC."""
    if metric not in ("auc", "concordance", *_LOSSES):
        raise DataError(f"metric should be 'auc', 'concordance', 'brier' or 'log_loss', not {metric!r}.")
    outcomes.same_patients(y, other, "y and the other risk")
    if metric == "concordance" and horizon is None and not isinstance(y, Endpoint):
        horizon = as_followup(y).time.max()
    truth = endpoint(y, risk, horizon, cause)
    read = outcomes.risks if metric in _LOSSES else outcomes.scores
    both = [read(values, len(truth)) for values in (risk, other)]
    if metric == "concordance":
        assert isinstance(truth, ByHorizon)
        first, second = (score_pairs(truth.followup, values, truth.horizon, truth.cause) for values in both)
        if not first.totals[2]:
            return Difference(reason=NO_PAIRS)
        estimate, se = first.index - second.index, float(np.linalg.norm(first.influence - second.influence))
    elif truth.reason or (metric == "auc" and not (truth.events and truth.others)):
        return Difference(reason=truth.reason or ONE_OUTCOME)
    elif metric == "auc":
        change = np.subtract(*(placements(truth, ranks(values)) for values in both))
        estimate, se = np.average(change, weights=truth.weight * truth.y), auc_error(truth, change)
    else:
        change = truth.weight * np.subtract(*(_LOSSES[metric](truth.y, values) for values in both))
        estimate, se = change.mean(), standard_error(truth.influence(change))
    if np.isnan(se):
        return Difference(float(estimate), reason="too few patients for an interval")
    return Difference.wald(estimate, se)
