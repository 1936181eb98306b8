"""Decision curves: what acting on the risks is worth, at each threshold of risk."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from soundrisk import outcomes
from soundrisk.endpoint import endpoint
from soundrisk.errors import DataError


def net_benefit(
    y: Any, risk: ArrayLike, thresholds: ArrayLike, *, horizon: float | None = None, cause: int | None = 1
) -> pd.DataFrame:
    """True positives less false ones times the threshold's odds, for each patient. `treat_all` is that of no model.

    A risk at or above the threshold is a positive, and treating nobody gives 0. At a `horizon`, the patients whose
    status is known are weighted for censoring.
    """
    truth, at = endpoint(y, risk, horizon, cause), outcomes.vector(np.atleast_1d(thresholds), "thresholds", "")
    if not ((at > 0) & (at < 1)).all():
        raise DataError("Each threshold is a risk above 0 and below 1. For 10%, give 0.1.")
    ordered, place = np.unique(at, return_inverse=True)
    passed = np.searchsorted(ordered, outcomes.risks(risk, len(truth)), side="right")
    weight = np.nan if truth.reason else truth.weight / len(truth)
    true, false = (
        np.bincount(passed, weight * it, len(ordered) + 1)[::-1].cumsum()[::-1] for it in (truth.y, 1 - truth.y)
    )
    odds = at / (1 - at)
    found = {"net_benefit": true[1:][place] - odds * false[1:][place], "treat_all": true[0] - odds * false[0]}
    return pd.DataFrame({"threshold": at, **found})
