"""Networks as scikit-learn estimators. docs/networks.md describes the settings."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from soundrisk import inputs, outcomes
from soundrisk.arrays import Floats, Ints
from soundrisk.columns import Conventions, Rule
from soundrisk.design import Predictor, encode
from soundrisk.design.features import Features
from soundrisk.design.grid import check_bins
from soundrisk.errors import DataError, DataWarning
from soundrisk.estimators import RiskModel, SurvivalModel, YesNoModel
from soundrisk.followup import Followup
from soundrisk.nn import devices
from soundrisk.nn.heads import HEADS, Loss
from soundrisk.nn.images import Pixels, as_images, is_images
from soundrisk.nn.network import Blueprint
from soundrisk.nn.problem import NeuralProblem
from soundrisk.nn.robust import OBJECTIVES, REFIT
from soundrisk.nn.settings import Settings, number
from soundrisk.nn.trained import Trained
from soundrisk.refitting import NOTHING_LEARNT, Robustness


class NeuralModel(RiskModel):
    """The settings that both estimators have, and their way to a fit."""

    KIND, BEYOND_RANGE = "neural", "a number counts as the nearer end of that range"
    objective: str
    training: str
    device: str
    trained_: Trained

    @property
    def predictors_(self) -> Sequence[Predictor]:
        return self.trained_.inputs.predictors

    @property
    def history_(self) -> pd.DataFrame:
        """The learning curve: at each check, the mean loss in training and on the patients set aside."""
        curve = self.trained_.learning
        kept = np.arange(len(curve.epochs)) == curve.best
        return pd.DataFrame({"epoch": curve.epochs, "training": curve.training, "aside": curve.aside, "kept": kept})

    @property
    def robustness_(self) -> Robustness | None:
        """What the objective did: a penalty's path, or the shortcuts that `stable` found."""
        return self.trained_.robustness

    @property
    def recalibrated(self) -> bool:
        """`recalibrate`, with "auto" resolved."""
        return self._switch("recalibrate", getattr(self, "loss", "nll") != "ce")

    def module_use(self, X: Any) -> np.ndarray:
        """Patients by modules: whether the first member has that module among its top k for that patient."""
        x = self._inputs(X)
        if not self.trained_.network.modular:
            raise DataError("This network has no modules. Fit one with modules=3, say.")
        return self.trained_.chosen_modules(x, self.device)

    def outputs(self, table: pd.DataFrame, rules: Mapping[str, Rule]) -> Floats:
        assert isinstance(self.trained_.inputs, Features)
        return self._shaped(self.trained_.outputs(self.trained_.inputs(table, rules)))

    def _outputs(self, X: Any) -> Floats:
        x = self._inputs(X)
        return self._shaped(self.trained_.outputs(x, self.device))

    def _shaped(self, outputs: Floats) -> Floats:
        return outputs if isinstance(self, SurvivalModel) else outputs[0, 0]

    def _inputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "conventions_")
        read = self.trained_.inputs
        return read(X) if isinstance(read, Pixels) else read(self._table(X), self.conventions_.rules)

    def _read(self, X: Any, y: Any) -> Any:
        """The training images, or the training table under text names."""
        outcomes.same_patients(y, X, "X and y")
        if is_images(X):
            for name in "n_features_in_", "feature_names_in_":
                self.__dict__.pop(name, None)
            return as_images(X)
        table = inputs.training_table(X)
        inputs.note_columns(self, table.names, named=table.named)
        return table.frame()

    def _train(self, problem: NeuralProblem, weight: Floats) -> None:
        self.trained_ = problem.fit(np.flatnonzero(weight), weight[weight > 0])
        self.conventions_ = Conventions()
        if not self.trained_.learning.best:
            warnings.warn(f"The network {NOTHING_LEARNT}", DataWarning, stacklevel=3)

    def _problem(self, X: Any, followup: Followup, site: Any, patient: Any, head: str, **timed: Any) -> NeuralProblem:
        """`timed` holds the settings that only a time-to-event outcome has."""
        devices.choose(self.device, large=False)
        settings = Settings(
            blueprint=self._blueprint(head, images=is_images(X)),
            objective=self._choice("objective", OBJECTIVES),
            penalty=number(self, "penalty", 1e-9, 1e8, "auto"),
            end_to_end=self._choice("training", ("auto", "refit", "end_to_end")) == "end_to_end",
            dropout=number(self, "dropout", 0.0, 0.9, "auto"),
            learning_rate=number(self, "learning_rate", 1e-9, np.inf, "auto"),
            weight_decay=number(self, "weight_decay", 0.0, 100, "auto"),
            batch_size=number(self, "batch_size", 2, 100_000, "auto"),
            epochs=number(self, "epochs", 1, 100_000),
            recalibrate=self.recalibrated,
            device=self.device,
            seed=number(self, "random_state", 0, 2**63, None) or 0,
            progress=self._switch("progress", True),
            **timed,
        )
        sites = None if self.objective == "erm" else inputs.groups(site, X, "site")
        self._check_objective(settings, sites)
        source = X if is_images(X) else [encode(name, X[name]) for name in X.columns]
        return NeuralProblem(source, followup, sites, inputs.groups(patient, X, "patient"), settings)

    def _blueprint(self, head: str, *, images: bool) -> Blueprint:
        if (encoder := self._choice("encoder", ("auto", "mlp", "cnn"))) == ("mlp" if images else "cnn"):
            wanted = "a table" if images else "an array of images, as (patients, channels, height, width)"
            raise DataError(f"The {encoder} encoder takes {wanted}. Leave encoder at 'auto'.")
        modules = number(self, "modules", 1, 32)
        top_k = number(self, "top_k", 1, 32)
        if top_k > modules:
            raise DataError(f"top_k is {top_k}, but modules is {modules}. Set modules to {top_k} or more.")
        members = number(self, "members", 1, 100, "auto") or (1 if images or modules > 1 else 5)
        return Blueprint(members, number(self, "width", 1, 4096), number(self, "depth", 1, 20), head, modules, top_k)

    def _check_objective(self, settings: Settings, sites: Ints | None) -> None:
        if self.objective in ("erm", "stable") and (settings.penalty or self.training != "auto"):
            raise DataError(
                f"The objective '{self.objective}' has no penalty, so penalty and training would do nothing. Drop "
                "them, or choose irm, vrex or groupdro."
            )
        if self.objective != "erm" and (sites is None or not sites.any()):
            raise DataError(
                f"The objective '{self.objective}' compares sites, and was given {'none' if sites is None else 'one'}. "
                "Pass each row's site to fit, as site=..., with two sites or more."
            )
        if self.objective in REFIT and settings.loss != Loss() and not settings.end_to_end:
            raise DataError(
                "The refit of the last layer uses the plain likelihood. For another loss, set training='end_to_end'."
            )


class NeuralRisk(YesNoModel, NeuralModel):
    """An ensemble of small networks for a yes/no outcome.

    X is a DataFrame as it comes, with text and gaps, or an array of images as (patients, channels, height, width).

    Parameters
    ----------
    encoder : {"auto", "mlp", "cnn"}
        For a table and for images. "auto" goes by X.
    modules, top_k : int
        With several modules, the encoder is a `ModularEncoder` of so many of its kind.
    objective : {"erm", "irm", "vrex", "groupdro", "stable"}
        The plain mean loss, or one that is robust to shortcuts and needs `site`. See docs/shortcuts.md.
    penalty, training : the strength of irm, vrex or groupdro, and whether to "refit" the last layer or go "end_to_end".
    members : "auto" or int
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
    history_, robustness_ : the learning curve, and what a robust objective did.
    """

    def __init__(
        self,
        *,
        encoder: str = "auto",
        modules: int = 1,
        top_k: int = 1,
        objective: str = "erm",
        penalty: float | str = "auto",
        training: str = "auto",
        members: int | str = "auto",
        width: int = 64,
        depth: int = 2,
        dropout: float | str = "auto",
        learning_rate: float | str = "auto",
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
        X = self._read(X, y)
        classes, outcome = inputs.two_classes(y, len(X))
        self._train(self.refitter(X, outcome, site, patient=patient), inputs.frequencies(sample_weight, len(X)))
        self.classes_ = classes
        return self

    def refitter(
        self, X: Any, y: Floats, site: Any = None, *, patient: Any = None, compared: bool = False
    ) -> NeuralProblem:
        """For validation: these settings bound to one table, whose columns are then coded only once."""
        return self._problem(X, Followup(np.ones(len(y)), y.astype(np.intp)), site, patient, "hazard")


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
    history_, robustness_ : the learning curve, and what a robust objective did.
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
        encoder: str = "auto",
        modules: int = 1,
        top_k: int = 1,
        objective: str = "erm",
        penalty: float | str = "auto",
        training: str = "auto",
        members: int | str = "auto",
        width: int = 64,
        depth: int = 2,
        dropout: float | str = "auto",
        learning_rate: float | str = "auto",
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
        problem = self.refitter(self._read(X, y), y, site, patient=patient)
        self._train(problem, weight := inputs.frequencies(sample_weight, len(problem.followup)))
        self._adopt(self.trained_.hazards, problem.followup, weight)
        return self

    def refitter(
        self, X: Any, y: Any, site: Any = None, *, patient: Any = None, compared: bool = False
    ) -> NeuralProblem:
        """For validation, as in `NeuralRisk`."""
        check_bins(self.bins)
        head = self._choice("head", HEADS)
        loss = Loss(self._choice("loss", ("nll", "ce")), *(number(self, it, 0.0, 0.99) for it in ("alpha", "ranking")))
        if head == "cox" and loss != Loss():
            raise DataError("The cox head has a loss of its own, so it takes no loss, alpha or ranking. Drop them.")
        if loss.loss == "ce" and self.recalibrated:
            raise DataError("loss='ce' is there to show its bias, so it is never recalibrated. Use loss='nll'.")
        followup = self._followup(y, len(X))
        return self._problem(X, followup, site, patient, head, loss=loss, bins=self.bins, horizons=self._horizons())
