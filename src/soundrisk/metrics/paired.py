"""Two models on the same patients."""

import numpy as np
from numpy.typing import ArrayLike

from soundrisk import outcomes
from soundrisk.errors import DataError
from soundrisk.estimate import Difference
from soundrisk.metrics.accuracy import squared_errors, standard_error, surprises
from soundrisk.metrics.ranking import ONE_OUTCOME, delong_se, placements, ranks

_LOSSES = {"brier": squared_errors, "log_loss": surprises}


def compare(y: ArrayLike, risk: ArrayLike, other: ArrayLike, *, metric: str = "auc") -> Difference:
    """`metric` of `risk` less that of `other`, with a paired interval and test: DeLong's for the AUC."""
    y = outcomes.binary(y)
    if metric == "auc":
        first, second = (ranks(outcomes.scores(values, len(y))) for values in (risk, other))
        if y.min() == y.max():
            return Difference(reason=ONE_OUTCOME)
        change = placements(y, first) - placements(y, second)
        estimate, se = change[y == 1].mean(), delong_se(y, change)
    elif metric in _LOSSES:
        change = np.subtract(*(_LOSSES[metric](y, outcomes.risks(values, len(y))) for values in (risk, other)))
        estimate, se = change.mean(), standard_error(change)
    else:
        raise DataError(f"metric should be 'auc', 'brier' or 'log_loss', not {metric!r}.")
    if np.isnan(se):
        return Difference(float(estimate), reason="too few patients for an interval")
    return Difference.wald(estimate, se)
