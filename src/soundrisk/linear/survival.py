"""Discrete-time hazard regression as a scikit-learn estimator."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from soundrisk import inputs, outcomes
from soundrisk.arrays import Floats
from soundrisk.design import Group, encode
from soundrisk.design.grid import EXPOSURES, check_bins
from soundrisk.design.hazards import LINKS, Hazards
from soundrisk.estimators import SurvivalModel
from soundrisk.linear.base import LinearModel
from soundrisk.linear.hazards import HazardFit, HazardProblem, Settings
from soundrisk.linear.unshrunk_hazards import with_time


class LinearSurvival(SurvivalModel, LinearModel):
    """Risks over time from a hazard in each of some bins of time, competing causes included.

    It takes a DataFrame as it comes, with text and gaps. y is a DataFrame with `event` and `time`, or scikit-survival's
    array. `event` is 0 for censored, 1 for the event, and 2, 3, ... for competing causes.

    Parameters
    ----------
    method : {"ridge", "firth", "ml"}
        Ridge gives the best risks, and Firth's penalised likelihood gives hazard ratios with intervals.
    link : {"logit", "cloglog"}
        Under "cloglog" the coefficients are log hazard ratios. Under "logit" they compare the odds of the event in a
        bin, which is nearly the same unless the bins are few.
    bins : int or list of times
        So many bins at quantiles of the event times, with up to four more at each end; or the cuts themselves.
    horizon : float or list of times, optional
        The times that matter most. Each becomes a cut, so that its risk is not interpolated. `predict` and
        `predict_proba` are for the first, and by default for the median time of the training events.
    splines, indicators : "auto", True or False
        As in `LogisticRisk`.
    varying : "auto", True or False
        Whether each linear term's effect may rise or fall with time. "auto" means with ridge only.
    exposure : {"fraction", "count", "drop"}
        What a bin in which a patient is censored counts for. All but "fraction" bias the risks.

    Attributes
    ----------
    cuts_ : the bins' edges. There is no prediction past the last.
    horizon_ : the horizon in use.
    penalties_ : the ridge penalty of each group of terms, for cause 1.
    collinear_ : as in `LogisticRisk`.
    hazards_ : the baseline and the coefficients of each cause.
    """

    METHODS = ("ridge", "firth", "ml")
    hazards_: Hazards

    def __init__(
        self,
        method: str = "ridge",
        *,
        link: str = "logit",
        bins: int | Sequence[float] = 20,
        horizon: float | Sequence[float] | None = None,
        splines: bool | str = "auto",
        indicators: bool | str = "auto",
        varying: bool | str = "auto",
        exposure: str = "fraction",
    ) -> None:
        self.method = method
        self.link = link
        self.bins = bins
        self.horizon = horizon
        self.splines = splines
        self.indicators = indicators
        self.varying = varying
        self.exposure = exposure

    def fit(self, X: Any, y: Any, *, site: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model. Weights are frequencies. `site` is not used."""
        table = inputs.training_table(X)
        outcomes.same_patients(y, X, "X and y")
        problem, weight = self.refitter(table.frame(), y), inputs.frequencies(sample_weight, table.rows)
        found = problem.fit(np.flatnonzero(weight), weight[weight > 0])
        self._adopt(found.hazards, problem.followup, weight)
        self._found: HazardFit | None = found if found.unshrunk else None
        self.penalties_ = found.ridges[0].penalties if found.ridges else {}
        self._finish(table, found.unshrunk, found.uncertainty)
        return self

    def refitter(
        self, X: pd.DataFrame, y: Any, site: Any = None, *, patient: Any = None, compared: bool = False
    ) -> HazardProblem:
        """For validation, as in `LogisticRisk`."""
        check_bins(self.bins)
        link, exposure = self._choice("link", LINKS), self._choice("exposure", EXPOSURES)
        recipe, varying = self._recipe(), self._switch("varying", self.method == "ridge")
        settings = Settings(self.method, recipe, link, self.bins, varying, exposure, self._horizons())
        followup = self._followup(y, len(X))
        return HazardProblem([encode(name, X[name]) for name in X.columns], followup, settings, stop=compared)

    def adjusted(self, shifts: Floats, factors: Floats) -> Self:
        new = self._copy(factors)
        old, by_output = new.hazards_, np.repeat(factors, 2)[:, None]
        linear = replace(old.linear, slopes=[by_output * it for it in old.linear.slopes])
        new.hazards_ = replace(old, linear=linear, baseline=shifts + factors[:, None] * old.baseline)
        return new

    def summary(self, cause: int = 1) -> pd.DataFrame:
        """One cause's intercept for each bin and then its coefficients, in the user's units.

        Under ridge there is only `coef`. The other methods add profile-likelihood limits and tests, as in
        `LogisticRisk`. docs/survival.md describes the terms.
        """
        check_is_fitted(self, "hazards_")
        at = self._cause(cause) - 1
        if tables := self._settle():
            table = tables[at].rename(columns=lambda name: name.replace("odds_ratio", "hazard_ratio"))
            table.loc[self.hazards_.grid.names, table.filter(like="hazard_ratio").columns] = np.nan
            return table
        groups = np.array([group for part in self.equation_.predictors for group in part.terms.values()])
        varying = np.flatnonzero((groups == Group.LINEAR) & np.hstack(self.equation_.slopes)[1::2].any())
        names, (level, change) = self.equation_.names, np.hstack(self.equation_.slopes)[2 * at : 2 * at + 2]
        terms = pd.Index([*self.hazards_.grid.names, *names, *(with_time(names[it]) for it in varying)], name="term")
        return pd.DataFrame({"coef": [*self.hazards_.baseline[at], *level, *change[varying]]}, index=terms)

    @property
    def equation_(self) -> Any:  # type: ignore[override]
        return self.hazards_.linear

    def _reread(self, unshrunk: list[Any]) -> None:
        assert self._found
        self.hazards_, self._found = self._found.hazards, None
