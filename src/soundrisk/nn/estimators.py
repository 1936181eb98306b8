"""Networks as scikit-learn estimators. docs/networks.md describes the settings."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from soundrisk import inputs
from soundrisk.arrays import Floats
from soundrisk.design.grid import check_bins
from soundrisk.errors import DataError
from soundrisk.estimators import SurvivalModel, YesNoModel
from soundrisk.followup import Followup
from soundrisk.nn.base import NeuralModel
from soundrisk.nn.heads import HEADS, Loss
from soundrisk.nn.problem import NeuralProblem
from soundrisk.nn.settings import number


class NeuralRisk(YesNoModel, NeuralModel):
    """An ensemble of small networks for a yes/no outcome.

    X is a DataFrame as it comes, with text and gaps. One of its columns may hold the paths of images, or X may be
    those paths alone, or an array of images as (patients, channels, height, width). See docs/images.md.

    Parameters
    ----------
    encoder : "auto", "mlp", "cnn", "resnet18" to "resnet101", a Hugging Face name or folder, or a torch module
        "auto" is "mlp" for a table, "cnn" for an array, and for files facebook/dinov2-small, frozen.
    freeze : whether to keep a pretrained encoder as it is. One that you name is fine-tuned unless this is True.
    image : the column of paths. By default it is the one whose values end in .png, .jpg, .dcm or the like.
    image_size, stain : the side to which files are scaled, and whether to use stain jitter. "auto" goes by the images.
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
        encoder: Any = "auto",
        freeze: bool | str = "auto",
        image: str | None = None,
        image_size: int | str = "auto",
        stain: bool | str = "auto",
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
        encoder: Any = "auto",
        freeze: bool | str = "auto",
        image: str | None = None,
        image_size: int | str = "auto",
        stain: bool | str = "auto",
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
