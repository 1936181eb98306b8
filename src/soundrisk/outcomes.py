"""Outcomes and risks as the numerical code wants them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import logit

from soundrisk.arrays import Floats
from soundrisk.errors import DataError

RISK_FLOOR = 1e-10
_SECOND = "Of predict_proba's two columns, pass the second."


def binary(y: ArrayLike) -> Floats:
    """A yes/no outcome as 0 and 1."""
    values = vector(y, "y", "Code it as 0 and 1, or as False and True.")
    wrong = np.flatnonzero((values != 0) & (values != 1))
    if wrong.size:
        raise DataError(
            f"y holds {values[wrong[0]]:g} in row {wrong[0] + 1}. Code the outcome as 0 and 1, "
            "and drop the rows that have none."
        )
    return values


def scores(risk: ArrayLike, rows: int) -> Floats:
    """Numbers that rank the patients, higher for higher risk."""
    values = vector(risk, "risk", _SECOND)
    if len(values) != rows:
        raise DataError(f"y has {rows:,} rows and risk has {len(values):,}. Give one risk for each patient.")
    gaps = np.flatnonzero(np.isnan(values))
    if gaps.size:
        raise DataError(f"risk is missing in row {gaps[0] + 1}. Drop that row from both y and risk.")
    return values


def risks(risk: ArrayLike, rows: int) -> Floats:
    """Probabilities of the event."""
    values = vector(risk, "risk", _SECOND)
    if len(values) == rows and within_unit(values):
        return values
    scores(values, rows)
    wrong = np.flatnonzero((values < 0) | (values > 1))
    if wrong.size:
        raise DataError(
            f"risk holds {values[wrong[0]]:g} in row {wrong[0] + 1}, but a risk lies between 0 and 1. "
            "If these are percentages, divide them by 100."
        )
    return values


def within_unit(values: Floats) -> bool:
    """Whether all surely lie from 0 to 1, in one pass: as whole numbers, negative floats and NaN come after 1."""
    return bool(values.view(np.uint64).max() <= np.float64(1).view(np.uint64))


def floored(risk: Floats) -> Floats:
    """Kept just off 0 and 1."""
    return np.clip(risk, RISK_FLOOR, 1 - RISK_FLOOR)


def log_odds(risk: Floats) -> Floats:
    """The logit, finite even for risks of exactly 0 or 1."""
    return logit(floored(risk))


def cumulative_hazard(risk: Floats) -> Floats:
    """−log(1 − risk), finite even for a risk of 1."""
    return -np.log1p(-np.minimum(risk, 1 - 1e-16))


def clipped(risk: Floats) -> int:
    """How many risks `log_odds` moves."""
    return int(np.count_nonzero((risk < RISK_FLOOR) | (risk > 1 - RISK_FLOOR)))


def ordered_auc(events: Floats, others: Floats) -> float:
    """The AUC from the patients with and without the event at each distinct score, the lowest first."""
    return float(events @ (np.cumsum(others) - others / 2) / (events.sum() * others.sum()))


def same_patients(first: Any, second: Any, names: str) -> None:
    """Rows are paired by position, so refuse two pandas objects that hold the same labels in another order."""
    first = next(iter(first.values()), None) if isinstance(first, Mapping) else first
    if not (isinstance(first, pd.Series | pd.DataFrame) and isinstance(second, pd.Series | pd.DataFrame)):
        return
    if len(first) == len(second) and not first.index.equals(second.index) and first.index.isin(second.index).all():
        raise DataError(
            f"{names} have unequal indexes: the same labels in another order, from row "
            f"{np.argmax(first.index != second.index) + 1}. Align them with .loc, or pass .to_numpy() to pair them "
            "by position."
        )


def numbers(values: Any, name: str, mend: str) -> Floats:
    """An array, a pandas object or a tensor, on any device, as floats."""
    if hasattr(values, "detach") and not isinstance(values, pd.Series | pd.DataFrame):
        values = values.detach().cpu().double().numpy()
    if getattr(getattr(values, "dtype", None), "kind", "") in ("m", "M"):
        raise DataError(f"{name} holds dates or durations, whose unit is unclear. {mend}")
    try:
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} should hold numbers with no gaps ({error}). {mend}") from None


def vector(values: Any, name: str, mend: str) -> Floats:
    """As `numbers`, with one for each patient."""
    array = numbers(values, name, mend)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1 or not array.size:
        raise DataError(f"{name} should hold one number for each patient, but has the shape {array.shape}. {mend}")
    return array
