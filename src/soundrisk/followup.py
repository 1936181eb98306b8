"""A time-to-event outcome, and its counts at each distinct time."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from soundrisk.arrays import Floats, Ints
from soundrisk.errors import DataError
from soundrisk.outcomes import same_patients, vector
from soundrisk.text import listing, name_key

TIE = 1e-7  # times that differ by a smaller share are one time, even after a trip through single precision
MOST_CAUSES = 20
_FORMS = "Give y as a DataFrame or dict with 'event' and 'time', or as scikit-survival's array."


@dataclass(frozen=True, eq=False)
class Followup:
    """Each patient's last time, and what happened then: 0 for censoring, or the number of a cause."""

    time: Floats
    cause: Ints

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: Any) -> Followup:
        return Followup(self.time[rows], self.cause[rows])

    @property
    def times(self) -> Floats:
        """The distinct times, in order. All the counts and curves below have a value for each."""
        return self._distinct[0]

    @property
    def place(self) -> Ints:
        """Of each patient's time among them."""
        return self._distinct[1]

    @cached_property
    def _distinct(self) -> tuple[Floats, Ints, Floats]:
        # Each time carries its row in its last bits, far below what counts as a tie. A plain sort is the faster kind.
        rows, low_bits = len(self.time), 2 ** len(self.time).bit_length() - 1
        packed = np.abs(self.time).view(np.int64)
        packed &= ~low_bits
        packed |= np.arange(rows)
        packed.sort()
        order = packed & low_bits
        ordered = self.time.take(order)
        edges = np.concatenate([[0], np.flatnonzero(ordered[:-1] < ordered[1:] * (1 - TIE)) + 1, [rows]])
        place = packed  # whose memory is free again
        place[order] = np.repeat(np.arange(len(edges) - 1), edges[1:] - edges[:-1])
        return ordered.take(edges[:-1]), place, rows - edges.astype(float)

    def total(self, values: np.ndarray) -> Floats:
        """The sum over the patients whose follow-up ends at each time."""
        return np.bincount(self.place, values, len(self.times)).astype(float, copy=False)

    @property
    def at_risk(self) -> Floats:
        """Just before each time."""
        return self._distinct[2][:-1]

    @cached_property
    def ended(self) -> Floats:
        """The events of any cause."""
        return self.total(self.cause > 0)

    @cached_property
    def censored(self) -> Floats:
        return self.at_risk - self.ended - self._distinct[2][1:]

    @cached_property
    def event_free(self) -> Floats:
        """Kaplan-Meier's curve, after 0, 1, 2, ... of the times."""
        return _products(1 - self.ended / self.at_risk)

    @cached_property
    def followed(self) -> Floats:
        """G, the same for censoring. At a shared time the events leave first."""
        return _products(1 - self.censored / np.maximum(self.at_risk - self.ended, 1))

    def passed(self, horizon: Any) -> Any:
        """How many of the times lie at or before the horizon."""
        return self.times.searchsorted(np.multiply(horizon, 1 + TIE), side="right")

    def reaches(self, horizon: ArrayLike) -> Any:
        """Whether follow-up lasts that long, or ends earlier because events, more than censoring, left nobody."""
        return np.less_equal(horizon, self.times[-1] * (1 + TIE)) | (self.followed[-1] >= 0.5)

    def incidence(self, cause: int, horizon: ArrayLike) -> tuple[Any, Any]:
        """Aalen and Johansen's estimate and its standard error, NaN past follow-up. With one cause: 1 − Kaplan-Meier.

        The error is the infinitesimal jackknife's, which for one cause is Greenwood's.
        """
        passed = self.passed(horizon)
        used = slice(np.max(passed))
        risk, se = _incidence(self.at_risk[used], self.ended[used], self.total(self.cause == cause)[used], passed)
        known = np.where(self.reaches(horizon), 1, np.nan)
        return risk * known, se * known

    def incidence_by_group(self, cause: int, horizon: float, group: Ints) -> tuple[Floats, Floats]:
        """The same at one horizon, in each group of patients."""
        passed, groups = self.passed(horizon), group.max() + 1
        cell, shape = np.minimum(self.place, passed) + (passed + 1) * group, (groups, passed + 1)
        fate = np.minimum(self.cause, 1) + (self.cause == cause)
        censored, rivals, events = np.bincount(cell + np.prod(shape) * fate, minlength=3 * np.prod(shape)).reshape(
            3, *shape
        )
        ended = events + rivals
        at_risk = from_the_end(ended + censored).astype(float)
        risk, se = _incidence(np.maximum(at_risk[:, :-1], 1), ended[:, :-1], events[:, :-1], passed)
        last = (np.arange(groups), np.count_nonzero(at_risk, axis=1) - 1)
        reached = (last[1] == passed) | (censored[last] == 0) | (self.times[last[1]] * (1 + TIE) >= horizon)
        return np.where(reached, risk, np.nan), np.where(reached, se, np.nan)

    def reversed(self) -> Followup:
        """With censoring as the event. At a shared time the real events still leave first."""
        return Followup(self.time * np.where(self.cause > 0, 1 - 10 * TIE, 1), (self.cause == 0).astype(np.intp))

    def portable(self) -> Any:
        """For any library's estimator: scikit-survival's array, or with competing causes a DataFrame."""
        if self.cause.max() > 1:
            return pd.DataFrame({"event": pd.Categorical(self.cause, range(self.cause.max() + 1)), "time": self.time})
        records = np.empty(len(self), dtype=[("event", bool), ("time", float)])
        records["event"], records["time"] = self.cause > 0, self.time
        return records


def _incidence(at_risk: Floats, ended: np.ndarray, events: np.ndarray, passed: Any) -> tuple[Any, Any]:
    before = _products(1 - ended / at_risk)[..., :-1]
    steps = before * events / at_risk
    risk = steps.cumsum(axis=-1)
    spread, shared = ended / (at_risk * np.maximum(at_risk - ended, 1)), steps / at_risk
    # The variance is a quadratic in the risk at the horizon, whose coefficients are sums over the times until then.
    parts = steps, spread, spread * risk + shared, risk * (spread * risk + 2 * shared) + shared * (before - steps)
    risk, square, linear, constant = (
        np.append(0, part.cumsum())[passed] if np.ndim(passed) else part.sum(axis=-1) for part in parts
    )
    variance = risk * (risk * square - 2 * linear) + constant
    return np.minimum(risk, 1), np.sqrt(np.where(variance > 1e-14, variance, 0))


def _products(factors: Floats) -> Floats:
    """Of the first 0, 1, 2, ... factors."""
    products = np.ones((*factors.shape[:-1], factors.shape[-1] + 1))
    factors.cumprod(axis=-1, out=products[..., 1:])
    return products


def from_the_end(values: np.ndarray) -> Floats:
    """Each value plus all the later ones."""
    return values[..., ::-1].cumsum(axis=-1)[..., ::-1]


def is_timed(y: Any) -> bool:
    """Whether y has the form of a time-to-event outcome."""
    if isinstance(y, np.ndarray):
        return y.dtype.names is not None
    return isinstance(y, Followup | Mapping) or (isinstance(y, pd.DataFrame) and y.shape[1] > 1)


def as_followup(y: Any) -> Followup:
    """Check a time-to-event outcome."""
    if isinstance(y, Followup):
        return y
    if not is_timed(y):
        raise DataError(f"y has no names, so it is unclear which part is the time. {_FORMS}")
    event, time = _names(y)
    same_patients(y[event], y[time], f"'{event}' and '{time}'")
    times = vector(y[time], f"'{time}'", "Give each patient's time of follow-up as a number, such as days.").copy()
    if not (times.min() >= 0 and times.max() < np.inf):
        row = np.argmax(~((times >= 0) & (times < np.inf)))
        raise DataError(
            f"Column '{time}' {'is empty' if np.isnan(times[row]) else f'holds {times[row]:g}'} in row {row + 1} "
            f"(position {row}), but a time of follow-up is 0 or more. Correct it, or drop that row."
        )
    causes = _causes(y[event], event)
    if len(causes) != len(times):
        raise DataError(f"'{event}' has {len(causes):,} rows and '{time}' has {len(times):,}. Give both for everyone.")
    return Followup(times, causes)


def of_cause(y: Any, cause: int | None) -> tuple[Followup, int]:
    """A checked outcome, and the cause that is asked for. None means any, and makes all the causes one."""
    followup = as_followup(y)
    if cause is None:
        return Followup(followup.time, np.minimum(followup.cause, 1)), 1
    if cause not in range(1, MOST_CAUSES + 1):
        raise DataError(f"cause should be the event's code, from 1, or None for any cause, not {cause!r}.")
    return followup, int(cause)


def as_times(times: Any, name: str = "times") -> Floats:
    """One horizon or several."""
    values = vector(
        [times] if isinstance(times, Real) or np.ndim(times) == 0 else times,
        name,
        "Use the unit of the follow-up times.",
    )
    if not (np.isfinite(values) & (values >= 0)).all():
        raise DataError(f"{name} should be 0 or more, and finite. It holds {listing(values, quote=False)}.")
    return values


def _names(y: Any) -> tuple[Any, Any]:
    names = list((y.dtype.names or ()) if isinstance(y, np.ndarray) else y)
    if isinstance(y, np.ndarray) and len(names) == 2 and y.dtype[0].kind == "b":
        return names[0], names[1]  # scikit-survival's order, under any names
    by_key = {name_key(name): name for name in names}
    time = by_key.get("time", by_key.get("duration"))
    if "event" not in by_key or time is None:
        raise DataError(f"y holds {listing(by_key.values())}. {_FORMS}")
    return by_key["event"], time


def _causes(column: Any, name: str) -> Ints:
    if isinstance(column, np.ndarray | pd.Series) and column.dtype == bool and column.ndim == 1:
        return np.asarray(column, dtype=np.intp)
    codes = vector(column, f"'{name}'", "Code it as 0 for censored and 1 for the event.")
    if not (codes.min() >= 0 and codes.max() <= MOST_CAUSES and ((causes := codes.astype(np.intp)) == codes).all()):
        row = np.argmax(~np.isin(codes, range(MOST_CAUSES + 1)))
        raise DataError(
            f"Column '{name}' holds {codes[row]:g} in row {row + 1}. Code it as 0 for censored, 1 for the event, and "
            f"2, 3, ... (up to {MOST_CAUSES}) for competing causes."
        )
    if causes.min() > 0 and causes.max() > 1 and 0 not in getattr(getattr(column, "dtype", None), "categories", ()):
        raise DataError(
            f"Column '{name}' holds {listing(np.unique(causes), quote=False)} and no 0, so it is unclear which value "
            "is the event. Code it as 0 for censored and 1 for the event. If these are competing causes and nobody is "
            "censored, say so with a category dtype whose categories include 0."
        )
    return causes
