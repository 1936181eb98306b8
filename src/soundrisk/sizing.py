"""How many patients it takes to develop a model, by the criteria of Riley et al. (2019)."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np
from scipy.special import entr, expit, logit, ndtri

from soundrisk.errors import DataError

SHRINKAGE, OPTIMISM, MARGIN = 0.9, 0.05, 0.05
USUAL_SHARE = 0.15  # of the largest R², where nothing is known


@dataclass(frozen=True)
class SampleSize:
    """The patients that each of the three criteria asks for. `r2` is Cox and Snell's."""

    criteria: dict[str, int]
    parameters: int
    r2: float
    largest_r2: float
    events_per_patient: float

    @property
    def patients(self) -> int:
        return max(self.criteria.values())

    @property
    def events(self) -> int:
        return math.ceil(self.patients * self.events_per_patient)

    def __str__(self) -> str:
        return "\n".join(
            [
                f"At least {self.patients:,} patients, with {self.events:,} events "
                f"({self.events / self.parameters:.1f} for each parameter).",
                *(f"  {patients:>9,}  for {aim}" for aim, patients in self.criteria.items()),
                f"This assumes a Cox-Snell R² of {self.r2:.3g}, which is {self.r2 / self.largest_r2:.0%} of the "
                f"largest possible, {self.largest_r2:.3g}.",
            ]
        )


def sample_size(
    parameters: int,
    *,
    prevalence: float | None = None,
    rate: float | None = None,
    follow_up: float | None = None,
    horizon: float | None = None,
    r2: float | None = None,
    nagelkerke: float | None = None,
    auc: float | None = None,
) -> SampleSize:
    """For a yes/no outcome give the `prevalence`, and with times the `rate`, the mean `follow_up` and the `horizon`.

    Count every candidate parameter: each level, spline term and indicator. At most one of `r2` (Cox and Snell's),
    `nagelkerke` and `auc` says how good the model will be. With none, Nagelkerke's R² is taken to be 0.15.
    """
    _within("parameters", parameters, 0, 1e7)
    if prevalence is not None and (rate, follow_up, horizon) == (None, None, None):
        events, null = _within("prevalence", prevalence, 0, 1), -float(entr([prevalence, 1 - prevalence]).sum())
        spread = prevalence * (1 - prevalence)
    elif prevalence is None and rate is not None and follow_up is not None and horizon is not None:
        events = _within("rate", rate, 0, np.inf) * _within("follow-up", follow_up, 0, np.inf)
        if events > 1 + 1e-9:
            raise DataError(f"That makes {events:.3g} events for each patient. Give rate and follow-up in one unit.")
        null, hazard = events * math.log(events) - events, rate * _within("horizon", horizon, 0, np.inf)
        spread = (hazard * math.exp(-hazard)) ** 2 / events  # of an exponential model's risk, by the delta method
    else:
        raise DataError("Give --prevalence for a yes/no outcome, or else --rate, --follow-up and --horizon.")
    largest = -math.expm1(2 * null)
    if sum(it is not None for it in (r2, nagelkerke, auc)) > 1 or (auc is not None and prevalence is None):
        raise DataError("Give only one of --r2, --nagelkerke and --auc. The last is for a yes/no outcome.")
    if auc is not None:
        r2 = _r2_from_auc(_within("auc", auc, 0.5, 1), events)
    elif r2 is None:
        r2 = largest * _within("nagelkerke", USUAL_SHARE if nagelkerke is None else nagelkerke, 0, 1)
    known = _within("r2", r2, 0, min(largest, SHRINKAGE - OPTIMISM))

    def needed(shrinkage: float) -> float:
        return parameters / ((shrinkage - 1) * math.log1p(-known / shrinkage))

    criteria = {
        f"an expected shrinkage of {SHRINKAGE} or more": needed(SHRINKAGE),
        f"an optimism in Nagelkerke’s R² of {OPTIMISM} or less": needed(known / (known + OPTIMISM * largest)),
        f"the mean risk to within {MARGIN}": (1.96 / MARGIN) ** 2 * spread,
    }
    return SampleSize({aim: math.ceil(it) for aim, it in criteria.items()}, parameters, known, largest, events)


def _within(name: str, value: object, low: float, high: float) -> float:
    if not isinstance(value, Real) or not low < float(value) < high:
        limits = f"above {low:g}" + f" and below {high:.3g}" * (high < 1e7)
        raise DataError(f"--{name} should be a number {limits}, not {value!r}.")
    return float(value)


def _r2_from_auc(auc: float, prevalence: float) -> float:
    """Where the log-odds are normal, with one variance, among the patients with the event and among the others."""
    (nodes, weights), gap = np.polynomial.hermite_e.hermegauss(60), math.sqrt(2) * ndtri(auc)
    risks = expit(logit(prevalence) + gap * np.add.outer([gap / 2, -gap / 2], nodes))
    loss = [prevalence, 1 - prevalence] @ (entr(risks) + entr(1 - risks)) @ weights / weights.sum()
    return -math.expm1(2 * (loss - entr([prevalence, 1 - prevalence]).sum()))
