"""What happened, allowing for censoring: Kaplan-Meier, Aalen-Johansen, and the GND test against them."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from soundrisk import outcomes
from soundrisk.arrays import Floats, Ints
from soundrisk.endpoint import ByHorizon, endpoint
from soundrisk.errors import DataError
from soundrisk.estimate import Z95, ChiSquare, Estimate
from soundrisk.followup import TIE, Followup, as_followup, as_times, of_cause

FEWEST_IN_GROUP = 5  # events


def kaplan_meier(y: Any, times: ArrayLike | None = None, *, interval: str = "log-log") -> pd.DataFrame:
    """`survival` free of any event, with Greenwood's `se` and 95% limits, at the `times` or at each observed time.

    Past the end of follow-up it is NaN. `interval` is the scale of the limits: "log-log", or "log" as in R.
    """
    if interval not in ("log-log", "log"):
        raise DataError(f"interval should be 'log-log' or 'log', not {interval!r}.")
    followup = as_followup(y)
    times, passed, columns = _start(followup, times)
    ended, at_risk = followup.ended, followup.at_risk
    survival = np.where(followup.reaches(times), followup.event_free[passed], np.nan)
    spread = np.sqrt(np.append(0, np.cumsum(ended / (at_risk * np.maximum(at_risk - ended, 1))))[passed])
    if interval == "log":
        low, high = survival * np.exp(-Z95 * spread), np.minimum(survival * np.exp(Z95 * spread), 1)
    else:
        low, high = _log_log_limits(survival, survival * spread)
    return pd.DataFrame(columns | {"survival": survival, "se": survival * spread, "low": low, "high": high}, copy=False)


def aalen_johansen(y: Any, times: ArrayLike | None = None, *, cause: int | None = 1) -> pd.DataFrame:
    """The cumulative incidence of one cause, `risk`, with its `se` and 95% limits. With one cause: 1 − Kaplan-Meier."""
    followup, cause = of_cause(y, cause)
    times, _, columns = _start(followup, times)
    risk, se = followup.incidence(cause, times)
    low, high = _log_log_limits(1 - risk, se)
    return pd.DataFrame(columns | {"risk": risk, "se": se, "low": 1 - high, "high": 1 - low}, copy=False)


def median_survival(y: Any) -> Estimate:
    """Where Kaplan-Meier's curve and its log-log limits fall to one half. What never gets there is NaN."""
    curve = kaplan_meier(y)
    times = curve["time"].to_numpy()

    def crossing(values: Floats) -> float:
        reached, passed = times[values <= 0.5 + 1e-9], times[values < 0.5 - 1e-9]
        return float(np.mean([*reached[:1], *passed[:1]])) if reached.size else np.nan  # the middle of a level stretch

    median, low, high = (crossing(curve[name].to_numpy()) for name in ("survival", "low", "high"))
    return Estimate(median, low, high, reason="over half are free of events to the end" * bool(np.isnan(median)))


def gnd_test(
    y: Any,
    risk: ArrayLike,
    *,
    horizon: float | None = None,
    cause: int | None = 1,
    groups: int = 10,
    fitted: bool = False,
) -> ChiSquare:
    """The Greenwood-Nam-D'Agostino test of calibration, in groups of like risk that have five events or more.

    The degrees of freedom are the groups, as suits held-out risks. With `fitted` they are one fewer, as published.
    """
    truth = endpoint(as_followup(y) if horizon is None and not isinstance(y, ByHorizon) else y, risk, horizon, cause)
    assert isinstance(truth, ByHorizon)
    risk = outcomes.risks(risk, len(truth))
    if not 2 <= groups <= 100:
        raise DataError(f"groups should be from 2 to 100, not {groups!r}.")
    if truth.reason:
        return ChiSquare(reason=truth.reason)
    group = _merged(risk_groups(risk, groups), truth.y)
    rows, events = np.bincount(group), np.bincount(group, truth.y)
    observed, se = truth.followup.incidence_by_group(truth.cause, truth.horizon, group)
    expected, usable = np.bincount(group, risk) / rows, se > 0
    table = {"rows": rows, "events": events, "expected": expected, "observed": observed, "variance": se**2}
    if events.min() < 2 or usable.sum() <= fitted:
        return ChiSquare(
            columns=table, reason="a group has too few events" if events.min() < 2 else "no group has a variance"
        )
    chi2 = float((((observed - expected)[usable] / se[usable]) ** 2).sum())
    left_out = f"left out for want of a variance or of follow-up: {np.sum(~usable)} of {len(rows)} groups"
    return ChiSquare(chi2, int(usable.sum()) - fitted, table, left_out * (not usable.all()))


def risk_groups(risk: Floats, groups: int) -> Ints:
    """Each patient's group, by quantiles of risk. Equal risks stay together, so there may be fewer groups."""
    # A patient lies above an interpolated quantile exactly when they lie above the value just below it.
    ordered = np.sort(risk)
    cuts = np.unique(ordered[np.arange(1, groups) * (len(risk) - 1) // groups])
    return (risk > cuts[cuts < ordered[-1], None]).view(np.uint8).sum(axis=0, dtype=np.uint8).astype(np.intp)


def _merged(group: Ints, y: Floats) -> Ints:
    """Join the group with the fewest events to its neighbour with fewer, until all have enough or two are left."""
    events = np.bincount(group, y).tolist()
    label = np.arange(len(events))
    while len(events) > 2 and min(events) < FEWEST_IN_GROUP:
        poorest = events.index(min(events))
        padded = [np.inf, *events, np.inf]
        lower = poorest - (padded[poorest] <= padded[poorest + 2])
        events[lower] += events.pop(lower + 1)
        label -= label > lower
    return label.take(group) if len(events) < len(label) else group


def _start(followup: Followup, times: ArrayLike | None) -> tuple[Floats, Any, dict[str, Any]]:
    if times is None:
        return followup.times, slice(1, None), {"time": followup.times, "at_risk": followup.at_risk.astype(int)}
    times = as_times(times)
    at_risk = np.append(followup.at_risk, 0)[np.searchsorted(followup.times, times * (1 - TIE))]
    return times, followup.passed(times), {"time": times, "at_risk": at_risk.astype(int)}


@np.errstate(all="ignore")
def _log_log_limits(survival: Floats, se: Floats) -> tuple[Floats, Floats]:
    hazard = np.log(survival)
    factor = np.exp(np.where(se > 0, -Z95 * se / (survival * hazard), 0))
    return np.exp(hazard * factor), np.exp(hazard / factor)
