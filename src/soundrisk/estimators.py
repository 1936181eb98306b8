"""What soundrisk's estimators share, whether linear or neural."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from soundrisk import inputs, metrics, outcomes
from soundrisk.arrays import Floats
from soundrisk.columns import Rule
from soundrisk.conventions import Conventions
from soundrisk.design import Predictor
from soundrisk.design.hazards import BinHazards
from soundrisk.errors import DataError
from soundrisk.estimate import Z95
from soundrisk.followup import Followup, as_followup, as_times
from soundrisk.text import listing


class RiskModel(BaseEstimator):
    """Learns how to read each raw column, and can be saved."""

    __metadata_request__fit: ClassVar = {"site": True}
    KIND: ClassVar[str]  # its name in a spec
    BEYOND_RANGE: ClassVar[str]  # what becomes of a number outside the training range
    conventions_: Conventions

    @property
    def predictors_(self) -> Sequence[Predictor]:
        """Each column's fill, levels and training range."""
        raise NotImplementedError

    @property
    def image_column_(self) -> str | None:
        """The column that holds the paths of images, if the model has one."""
        return None

    def outputs(self, table: pd.DataFrame, rules: Mapping[str, Rule]) -> Floats:
        """The log-odds, or what `hazards_` takes, from raw columns under the predictors' names. Patients come last."""
        raise NotImplementedError

    def risks(self, outputs: Floats, horizons: ArrayLike) -> Floats:
        """From `outputs`: a row for each patient, and a column for each horizon, or one for a yes/no outcome."""
        return expit(outputs)[:, None]

    def risks_with_limits(self, table: pd.DataFrame, rules: Mapping[str, Rule], horizons: ArrayLike) -> Floats:
        """`risks`, and their lower and upper 95% limits."""
        return self._limited(*self._with_errors(table, rules, horizons), horizons)

    def linked(self, outputs: Floats) -> Floats:
        """From `outputs`, link(hazard) by cause, bin and patient. The log-odds are those of a single bin."""
        return outputs[None, None]

    def adjusted(self, shifts: Floats, factors: Floats) -> Self:
        """A copy, in which `linked` is `shifts` for each cause and bin, plus the old one times each cause's factor."""
        raise NotImplementedError

    def _with_errors(
        self, table: pd.DataFrame, rules: Mapping[str, Rule], horizons: ArrayLike
    ) -> tuple[Floats, Floats]:
        """`risks`, and half the width of their intervals in log-odds."""
        raise NotImplementedError

    def _limited(self, risks: Floats, reach: Floats, horizons: ArrayLike) -> Floats:
        centre = outcomes.log_odds(risks)
        if update := self.conventions_.update:
            mean = (
                np.interp(np.ravel(horizons), update["times"], update["centres"])
                if update["times"]
                else update["centres"]
            )
            away, ((shift, both), (_, slope)) = (centre - mean) / update["slope"], update["covariance"]
            reach = np.sqrt(reach**2 + Z95**2 * (shift + 2 * both * away + slope * away**2))
        return np.array([risks, np.minimum(expit(centre - reach), risks), np.maximum(expit(centre + reach), risks)])

    def _interval(self, X: Any, horizons: ArrayLike) -> Floats:
        check_is_fitted(self, "conventions_")
        return np.moveaxis(self.risks_with_limits(self._table(X), self.conventions_.rules, horizons)[1:], 0, -1)

    def _outputs(self, X: Any) -> Floats:
        check_is_fitted(self, "conventions_")
        return self.outputs(self._table(X), self.conventions_.rules)

    def _table(self, X: Any) -> pd.DataFrame:
        names, needed = [it.name for it in self.predictors_], [it.name for it in self.predictors_ if it.terms]
        paths = [self.image_column_] if self.image_column_ else []
        return inputs.new_table(self, X, names + paths, needed + paths)

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's arguments, as scikit-learn asks."""
        for name in self._get_param_names():
            setattr(self, name, arguments[name])

    def _choice(self, name: str, choices: Any) -> str:
        if (value := getattr(self, name)) not in list(choices):
            raise DataError(f"There is no {name} {value!r}. The choices are {listing(choices)}.")
        return value

    def _switch(self, name: str, auto: bool) -> bool:
        if (value := getattr(self, name)) not in ("auto", True, False):
            raise DataError(f"{name} should be 'auto', True or False, not {value!r}.")
        return auto if value == "auto" else bool(value)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.target_tags.required = True
        return tags


class YesNoModel(ClassifierMixin, RiskModel):
    """Risks from the log-odds that `decision_function` gives. Any keywords go to that."""

    classes_: np.ndarray

    def decision_function(self, X: Any) -> Floats:
        """The log-odds of the event. Named columns may come in any order, and others are ignored."""
        return self._outputs(X)

    def predict_proba(self, X: Any, **more: Any) -> Floats:
        """A row for each patient: the probability of no event, and the risk."""
        return expit(np.outer(self.decision_function(X, **more), [-1, 1]))

    def predict_interval(self, X: Any) -> Floats:
        """A row for each patient: 95% limits for the risk, from the uncertainty of the fit. See docs/using.md."""
        return self._interval(X, [])[:, 0]

    def predict(self, X: Any, **more: Any) -> np.ndarray:
        """The likelier label. Clinical decisions rarely turn at 50%: use `predict_proba`."""
        event = self.decision_function(X, **more) > 0
        return self.classes_[event.astype(int)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


class SurvivalModel(RiskModel):
    """Risks over time from a hazard in each bin."""

    bins: int | Sequence[float]
    horizon: float | Sequence[float] | None
    hazards_: BinHazards
    horizon_: float

    def predict_risk(self, X: Any, times: ArrayLike, cause: int | None = 1) -> Floats:
        """The probability of that cause by each time: a row for each patient. `cause=None` is any cause."""
        outputs = self._outputs(X)
        return self.hazards_.risk(
            outputs, self.hazards_.within(as_times(times)), None if cause is None else self._cause(cause)
        )

    def predict_interval(self, X: Any, times: ArrayLike) -> Floats:
        """Patients by times by two: 95% limits for the risk of cause 1, from the uncertainty of the fit."""
        return self._interval(X, times)

    def linked(self, outputs: Floats) -> Floats:
        return self.hazards_.eta(outputs, slice(None))

    def risks(self, outputs: Floats, horizons: ArrayLike) -> Floats:
        return self.hazards_.risk(outputs, self.hazards_.within(as_times(horizons, "horizon")))

    def predict(self, X: Any) -> Floats:
        """The risk of cause 1 by `horizon_`. Higher means an earlier event."""
        check_is_fitted(self, "hazards_")
        return self.predict_risk(X, self.horizon_)[:, 0]

    def predict_proba(self, X: Any) -> Floats:
        """A row for each patient: the probability of no such event by `horizon_`, and the risk."""
        risk = self.predict(X)
        return np.column_stack([1 - risk, risk])

    def predict_survival_function(self, X: Any) -> np.ndarray:
        """For each patient, a function from times to the probability of no event at all, as in scikit-survival."""
        return np.array([_Survival(self.hazards_, own[..., None]) for own in np.moveaxis(self._outputs(X), -1, 0)])

    def score(self, X: Any, y: Any) -> float:
        """Minus the integrated Brier score of cause 1, over 50 times up to the 90th percentile of y's times."""
        check_is_fitted(self, "hazards_")
        followup = as_followup(y)
        times = np.linspace(0, min(np.quantile(followup.time, 0.9), self.cuts_[-1]), 51)[1:]
        return -metrics.integrated_brier(followup, self.predict_risk(X, times), times, ci=False).estimate

    @property
    def cuts_(self) -> Floats:
        return self.hazards_.grid.cuts

    def _horizons(self) -> list[float]:
        return [] if self.horizon is None else as_times(self.horizon, "horizon").tolist()

    def _followup(self, y: Any, rows: int) -> Followup:
        if len(followup := as_followup(y)) != rows:
            raise DataError(f"X has {rows:,} rows and y has {len(followup):,}. Give one outcome for each row.")
        return followup

    def _adopt(self, hazards: BinHazards, followup: Followup, weight: Floats) -> None:
        """Set `hazards_` and `horizon_`."""
        if self.horizon is None:
            median = np.quantile(followup.time, 0.5, weights=weight * (followup.cause == 1), method="inverted_cdf")
            horizon = np.clip(median, *hazards.grid.cuts[hazards.grid.cuts > 0][[0, -1]])
        else:
            horizon = hazards.within(np.array(self._horizons()))[0]
        self.hazards_, self.horizon_ = hazards, float(horizon)

    def _cause(self, cause: int) -> int:
        if cause not in range(1, self.hazards_.causes + 1):
            raise DataError(f"The model knows the causes 1 to {self.hazards_.causes}, and not {cause!r}.")
        return int(cause)


@dataclass(frozen=True, eq=False)
class _Survival:
    hazards: BinHazards
    outputs: Floats

    def __call__(self, times: ArrayLike) -> Any:
        risk = self.hazards.risk(self.outputs, self.hazards.within(as_times(times)), None)
        return (1 - risk).reshape(np.shape(times))[()]
