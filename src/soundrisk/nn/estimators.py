"""Networks as scikit-learn estimators. docs/networks.md describes the settings."""

import warnings
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from soundrisk import inputs, outcomes
from soundrisk.arrays import Floats
from soundrisk.columns import Conventions, Predictors, Rule
from soundrisk.design import Predictor, encode
from soundrisk.design.grid import check_bins
from soundrisk.errors import DataError, DataWarning
from soundrisk.estimators import RiskModel, SurvivalModel
from soundrisk.followup import Followup
from soundrisk.nn import devices
from soundrisk.nn.heads import HEADS, Loss
from soundrisk.nn.network import Blueprint
from soundrisk.nn.problem import NeuralProblem, Settings, Trained
from soundrisk.refitting import NOTHING_LEARNT


class NeuralModel(RiskModel):
    """The settings that both estimators have, and their way to a fit."""

    KIND, BEYOND_RANGE = "neural", "a number counts as the nearer end of that range"
    members: int
    width: int
    depth: int
    dropout: float | str
    learning_rate: float
    weight_decay: float | str
    batch_size: int | str
    epochs: int
    recalibrate: bool | str
    device: str
    random_state: int | None
    progress: bool
    trained_: Trained

    @property
    def predictors_(self) -> Sequence[Predictor]:
        return self.trained_.features.predictors

    @property
    def history_(self) -> pd.DataFrame:
        """The learning curve: at each check, the mean loss in training and on the patients set aside."""
        curve = self.trained_.learning
        kept = np.arange(len(curve.epochs)) == curve.best
        return pd.DataFrame({"epoch": curve.epochs, "training": curve.training, "aside": curve.aside, "kept": kept})

    @property
    def recalibrated(self) -> bool:
        """`recalibrate`, with "auto" resolved."""
        return self._switch("recalibrate", getattr(self, "loss", "nll") != "ce")

    def outputs(self, table: pd.DataFrame, rules: Mapping[str, Rule]) -> Floats:
        return self.trained_.outputs(self.trained_.features(table, rules))

    def _train(self, table: Predictors, problem: NeuralProblem, weight: Floats) -> None:
        self.trained_ = problem.fit(np.flatnonzero(weight), weight[weight > 0])
        inputs.note_columns(self, table.names, named=table.named)
        self.conventions_ = Conventions()
        if not self.trained_.learning.best:
            warnings.warn(f"The network {NOTHING_LEARNT}", DataWarning, stacklevel=3)

    def _problem(self, X: pd.DataFrame, followup: Followup, patient: Any, head: str, **timed: Any) -> NeuralProblem:
        """`timed` holds the settings that only a time-to-event outcome has."""
        devices.choose(self.device, large=False)
        settings = Settings(
            blueprint=Blueprint(
                self._number("members", 1, 100), self._number("width", 1, 4096), self._number("depth", 1, 20), head
            ),
            dropout=self._number("dropout", 0.0, 0.9, "auto"),
            learning_rate=self._number("learning_rate", 1e-9, np.inf),
            weight_decay=self._number("weight_decay", 0.0, 100, "auto"),
            batch_size=self._number("batch_size", 2, 100_000, "auto"),
            epochs=self._number("epochs", 1, 100_000),
            recalibrate=self.recalibrated,
            device=self.device,
            seed=self._number("random_state", 0, 2**63, None) or 0,
            progress=self._switch("progress", True),
            **timed,
        )
        columns = [encode(name, X[name]) for name in X.columns]
        return NeuralProblem(columns, followup, inputs.groups(patient, X, "patient"), settings)

    def _number(self, name: str, low: float, high: float, *unset: Any) -> Any:
        """A setting within its limits, and whole if `low` is. It is None if it has the value `unset`."""
        value, whole = getattr(self, name), isinstance(low, int)
        if isinstance(value, str | None) and value in unset:
            return None
        if isinstance(value, bool) or not (isinstance(value, Integral if whole else Real) and low <= value <= high):  # type: ignore[operator]
            limits = f"from {low:g} to {high:,}" if high < 1e9 else f"of {low:g} or more"
            raise DataError(f"{name} should be a {'whole ' * whole}number {limits}, not {value!r}.")
        return int(value) if whole else float(value)  # type: ignore[call-overload]


class NeuralRisk(ClassifierMixin, NeuralModel):
    """An ensemble of small networks for a yes/no outcome. It takes a DataFrame as it comes, with text and gaps.

    Parameters
    ----------
    members : int
        Networks trained at once and averaged. Each sets other patients aside, for early stopping and recalibration.
    width, depth : the units in a hidden layer, and the number of such layers.
    dropout, learning_rate, weight_decay, batch_size : for training by AdamW. "auto" goes by the number of rows.
    epochs : the most passes over the training rows. Early stopping nearly always comes first.
    recalibrate : "auto", True or False
        Whether to correct the slope on the patients set aside, and the mean risk on everyone. "auto" does.
    device : "auto", "cpu", "cuda" or "cuda:N"
    random_state : int, optional
        The same seed gives the same model. By default it is 0, or in a study the study's.
    progress : whether to draw a bar on a terminal, once training has taken a second.

    Attributes
    ----------
    classes_ : the two labels; the second is the event.
    history_ : the learning curve.
    """

    def __init__(
        self,
        *,
        members: int = 5,
        width: int = 64,
        depth: int = 2,
        dropout: float | str = "auto",
        learning_rate: float = 0.01,
        weight_decay: float | str = "auto",
        batch_size: int | str = "auto",
        epochs: int = 500,
        recalibrate: bool | str = "auto",
        device: str = "auto",
        random_state: int | None = None,
        progress: bool = True,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any, *, site: Any = None, sample_weight: Any = None, patient: Any = None) -> Self:
        """Train the network. If a patient has several rows, give each row's `patient`, so that they stay together."""
        table = inputs.training_table(X)
        classes, outcome = inputs.two_classes(y, table.rows)
        outcomes.same_patients(y, X, "X and y")
        weight = inputs.frequencies(sample_weight, table.rows)
        self._train(table, self.refitter(table.frame(), outcome, site, patient=patient), weight)
        self.classes_ = classes
        return self

    def refitter(
        self, X: pd.DataFrame, y: Floats, site: Any = None, *, patient: Any = None, compared: bool = False
    ) -> NeuralProblem:
        """For validation: these settings bound to one table, whose columns are then coded only once."""
        return self._problem(X, Followup(np.ones(len(y)), y.astype(np.intp)), patient, "hazard")

    def outputs(self, table: pd.DataFrame, rules: Mapping[str, Rule]) -> Floats:
        return super().outputs(table, rules)[0, 0]

    def decision_function(self, X: Any) -> Floats:
        """The log-odds of the event. Named columns may come in any order, and others are ignored."""
        return self._outputs(X)

    def predict_proba(self, X: Any) -> Floats:
        """A row for each patient: the probability of no event, and the risk."""
        return expit(np.outer(self.decision_function(X), [-1, 1]))

    def predict(self, X: Any) -> np.ndarray:
        """The likelier label. Clinical decisions rarely turn at 50%: use `predict_proba`."""
        event = self.decision_function(X) > 0
        return self.classes_[event.astype(int)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


class NeuralSurvival(SurvivalModel, NeuralModel):
    """An ensemble of small networks for risks over time, competing causes included. y is as for `LinearSurvival`.

    Parameters
    ----------
    head : {"hazard", "drsa", "deephit", "cox"}
        A hazard for each bin; the same from an LSTM; one softmax over causes and bins; or Cox's partial likelihood.
    loss : {"nll", "ce"}
        The likelihood, or the biased cross-entropy, which is there to be compared with and is never recalibrated.
    alpha : float
        Censored patients weigh 1 − alpha. Without recalibration, that inflates the risks.
    ranking : float
        The share of DeepHit's ranking loss in the whole. It buys concordance with calibration.
    bins, horizon : as in `LinearSurvival`.

    The other settings are those of `NeuralRisk`.

    Attributes
    ----------
    cuts_, horizon_ : as in `LinearSurvival`.
    history_ : the learning curve.
    """

    head: str
    loss: str
    alpha: float
    ranking: float

    def __init__(
        self,
        head: str = "hazard",
        *,
        loss: str = "nll",
        alpha: float = 0.0,
        ranking: float = 0.0,
        bins: int | Sequence[float] = 20,
        horizon: float | Sequence[float] | None = None,
        members: int = 5,
        width: int = 64,
        depth: int = 2,
        dropout: float | str = "auto",
        learning_rate: float = 0.01,
        weight_decay: float | str = "auto",
        batch_size: int | str = "auto",
        epochs: int = 500,
        recalibrate: bool | str = "auto",
        device: str = "auto",
        random_state: int | None = None,
        progress: bool = True,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any, *, site: Any = None, sample_weight: Any = None, patient: Any = None) -> Self:
        """Train the network. If a patient has several rows, give each row's `patient`, so that they stay together."""
        table = inputs.training_table(X)
        outcomes.same_patients(y, X, "X and y")
        problem = self.refitter(table.frame(), y, site, patient=patient)
        self._train(table, problem, weight := inputs.frequencies(sample_weight, table.rows))
        self._adopt(self.trained_.hazards, problem.followup, weight)
        return self

    def refitter(
        self, X: pd.DataFrame, y: Any, site: Any = None, *, patient: Any = None, compared: bool = False
    ) -> NeuralProblem:
        """For validation, as in `NeuralRisk`."""
        check_bins(self.bins)
        head = self._choice("head", HEADS)
        loss = Loss(self._choice("loss", ("nll", "ce")), *(self._number(it, 0.0, 0.99) for it in ("alpha", "ranking")))
        if head == "cox" and loss != Loss():
            raise DataError("The cox head has a loss of its own, so it takes no loss, alpha or ranking. Drop them.")
        if loss.loss == "ce" and self.recalibrated:
            raise DataError("loss='ce' is there to show its bias, so it is never recalibrated. Use loss='nll'.")
        followup = self._followup(y, len(X))
        return self._problem(X, followup, patient, head, loss=loss, bins=self.bins, horizons=self._horizons())
