"""What the two neural estimators share: from their settings and X to a fit, and from new patients to outputs."""

import copy
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike, fspath
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtrit
from sklearn.utils.validation import check_is_fitted
from torch import nn

from soundrisk import inputs, outcomes
from soundrisk.arrays import Floats, Ints
from soundrisk.columns import Rule, require_column
from soundrisk.conventions import Conventions
from soundrisk.design import Predictor, encode
from soundrisk.errors import DataError, DataWarning
from soundrisk.estimators import RiskModel, SurvivalModel
from soundrisk.followup import Followup
from soundrisk.images import MOST_PIXELS, ImageFiles, Stack, is_array, names_images
from soundrisk.nn import backbones, devices
from soundrisk.nn.heads import Loss
from soundrisk.nn.inputs import Encoding, Parts, Source
from soundrisk.nn.network import Blueprint
from soundrisk.nn.problem import NeuralProblem
from soundrisk.nn.robust import OBJECTIVES, REFIT
from soundrisk.nn.settings import Settings, number
from soundrisk.nn.splitting import FEWEST_PARTS
from soundrisk.nn.trained import Trained
from soundrisk.refitting import NOTHING_LEARNT, Robustness
from soundrisk.text import listing

_ROWS = 50_000  # at a time, where each member's hazards are held
_OWN = ("auto", "mlp", "cnn", *backbones.RESNETS)


class NeuralModel(RiskModel):
    """The settings that both estimators have, and their way to a fit."""

    KIND, BEYOND_RANGE = "neural", "a number counts as the nearer end of that range"
    encoder: Any
    image: str | None
    stain: bool | str
    objective: str
    training: str
    device: str
    trained_: Trained

    @property
    def predictors_(self) -> Sequence[Predictor]:
        return self.trained_.inputs.predictors

    @property
    def image_column_(self) -> str | None:
        pixels = self.trained_.inputs.pixels
        return pixels.column if pixels else None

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

    @property
    def encoder_in_words(self) -> str:
        """That of an image model, for the report."""
        state = "frozen" if self.trained_.inputs.frozen else "fine-tuned"
        if isinstance(self.encoder, nn.Module):
            return f"an encoder of the authors’ own ({type(self.encoder).__name__}), {state}"
        name = backbones.DEFAULT if (given := fspath(self.encoder)).lower() == "auto" else given
        if name.lower() in _OWN:
            return f"a {'small convolutional network' if name.lower() == 'cnn' else name}, trained from scratch"
        return f"the pretrained encoder {name}, {state}"

    def module_use(self, X: Any) -> np.ndarray:
        """Patients by modules: whether the first member has that module among its top k for that patient."""
        parts = self._parts(X)
        if not self.trained_.network.modular:
            raise DataError("This network has no modules. Fit one with modules=3, say.")
        return self.trained_.chosen_modules(parts, self.device)

    def outputs(self, table: pd.DataFrame, rules: Mapping[str, Rule]) -> Floats:
        return self.outputs_of(self.parts(table, rules))

    def parts(self, table: pd.DataFrame, rules: Mapping[str, Rule], images: Stack | None = None) -> Parts:
        """What the network is fed. Without `images`, they come from the table's column of paths."""
        read = self.trained_.inputs
        if images is None and read.pixels and read.pixels.column:
            images = ImageFiles.of(table[read.pixels.column], progress=self._shows).once(read.pixels.shape[1])
        return read.of_new(table, rules, images, devices.for_prediction(self.device), self._shows)

    def known_parts(self, X: pd.DataFrame, rows: Ints) -> Parts:
        """The same for some rows of the training table, whose images and features are in the cache."""
        device = devices.for_prediction(self.device)
        with devices.predicting(device, threads=True):
            return self._source(X).parts(self.trained_.inputs, rows, device)

    def outputs_of(self, parts: Parts) -> Floats:
        """As `outputs`."""
        outputs = self.trained_.outputs(parts, self.device, self._shows)
        return outputs if isinstance(self, SurvivalModel) else outputs[0, 0]

    def adjusted(self, shifts: Floats, factors: Floats) -> Self:
        new, old, by = copy.copy(self), self.trained_, factors[:, None]
        new.trained_ = replace(old, intercept=shifts + by * old.intercept, slope=by * old.slope)
        return new

    def _with_errors(
        self, table: pd.DataFrame, rules: Mapping[str, Rule], horizons: ArrayLike
    ) -> tuple[Floats, Floats]:
        return self._spread(self.parts(table, rules), horizons)

    def _interval(self, X: Any, horizons: ArrayLike) -> Floats:
        return np.moveaxis(self._limited(*self._spread(self._parts(X), horizons), horizons)[1:], 0, -1)

    def _spread(self, parts: Parts, horizons: ArrayLike) -> tuple[Floats, Floats]:
        """Each member set other patients aside, so their spread is that of a jackknife."""
        members, found = self.trained_.network.members, []
        for start in range(0, len(parts[0]), _ROWS):
            own = self.trained_.by_member([it[start : start + _ROWS] for it in parts], self.device, self._shows)
            own = own if isinstance(self, SurvivalModel) else own[:, 0, 0]
            spread = np.std([outcomes.log_odds(self.risks(it, horizons)) for it in own], axis=0)
            found.append([self.risks(own.mean(axis=0), horizons), spread])
        risks, spread = np.concatenate(found, axis=1)
        return risks, stdtrit(members - 1, 0.975) * spread * (max(members, FEWEST_PARTS) - 1) ** 0.5

    def _outputs(self, X: Any) -> Floats:
        return self.outputs_of(self._parts(X))

    def _parts(self, X: Any) -> Parts:
        check_is_fitted(self, "conventions_")
        pixels, column = self.trained_.inputs.pixels, self.image_column_
        if pixels and (not column or (is_array(X) and not self.predictors_)):
            return self.parts(pd.DataFrame(), {}, pixels.checked(Stack.of(X)))
        return self.parts(self._table(_as_table(X, column) if column else X), self.conventions_.rules)

    @property
    def _shows(self) -> bool:
        return self._switch("progress", True)

    def _read(self, X: Any, y: Any) -> Any:
        """The array of training images, or the training table under text names."""
        outcomes.same_patients(y, X, "X and y")
        if is_array(X):
            for name in "n_features_in_", "feature_names_in_":
                self.__dict__.pop(name, None)
            return X
        table = inputs.training_table(_as_table(X, self.image or "image"))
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
        source = self._source(X)
        settings = Settings(
            blueprint=self._blueprint(head, light=source.encoding.encoder == "mlp" or source.encoding.freeze),
            objective=self._choice("objective", OBJECTIVES),
            penalty=number(self, "penalty", 1e-9, 1e8, "auto"),
            end_to_end=self.trains_end_to_end,
            dropout=number(self, "dropout", 0.0, 0.9, "auto"),
            learning_rate=number(self, "learning_rate", 1e-9, np.inf, "auto"),
            weight_decay=number(self, "weight_decay", 0.0, 100, "auto"),
            batch_size=number(self, "batch_size", 2, 100_000, "auto"),
            epochs=number(self, "epochs", 1, 100_000),
            recalibrate=self.recalibrated,
            device=self.device,
            seed=number(self, "random_state", 0, 2**62, None) or 0,
            progress=self._shows,
            **timed,
        )
        sites = None if self.objective == "erm" else inputs.groups(site, X, "site")
        self._check_objective(settings, sites)
        return NeuralProblem(source, followup, sites, inputs.groups(patient, X, "patient"), settings)

    def _source(self, X: Any) -> Source:
        if is_array(X):
            return Source([], images := Stack.of(X), self._encoding(images), self._shows)
        if self.image is not None:
            paths = [require_column(self.image, list(X.columns), "named in the setting image")]
        elif len(paths := [name for name in X.columns if names_images(X[name])]) > 1:
            raise DataError(f"{listing(paths)} each name image files. Keep one of these columns.")
        files = ImageFiles.of(X[paths[0]], progress=self._shows) if paths else None
        columns = [encode(name, X[name]) for name in X.columns if name not in paths]
        return Source(columns, files, self._encoding(files), self._shows)

    def _encoding(self, images: Stack | ImageFiles | None) -> Encoding:
        encoder, files = self.encoder, isinstance(images, ImageFiles)
        if not isinstance(encoder, nn.Module | str | PathLike):
            raise DataError(f"encoder should be a name, a folder or a torch module, not {encoder!r}.")
        if not isinstance(encoder, nn.Module):
            encoder = name.lower() if (name := fspath(encoder)).lower() in _OWN else name
            if encoder != "auto" and (encoder == "mlp") != (images is None):
                wanted = "a table" if encoder == "mlp" else "images: a column of paths, or an array of them"
                raise DataError(f"The encoder '{encoder}' takes {wanted}. Leave encoder at 'auto'.")
        found = Encoding(
            (backbones.DEFAULT if files else "mlp" if images is None else "cnn") if encoder == "auto" else encoder,
            freeze=self._switch("freeze", encoder == "auto" and files),
            image_size=number(self, "image_size", 8, MOST_PIXELS, "auto"),
            stain=None if self.stain == "auto" else self._switch("stain", False),
        )
        for idle, reason in (
            (found.image_size and not files, "image_size is for image files"),
            (found.stain and (images is None or found.freeze), "stain is for an encoder that is trained on images"),
            (
                found.freeze and (images is None or not (found.pretrained or isinstance(encoder, nn.Module))),
                "freeze is for a pretrained encoder of images",
            ),
        ):
            if idle:
                raise DataError(f"The setting {reason}, so it would do nothing here. Drop it.")
        return found

    @property
    def trains_end_to_end(self) -> bool:
        """Attention multiplies a shortcut into all of the modules' features, where no last layer can undo it."""
        training = self._choice("training", ("auto", "refit", "end_to_end"))
        return training == "end_to_end" or (training == "auto" and self.modules > 1)

    def _blueprint(self, head: str, *, light: bool) -> Blueprint:
        modules, top_k = number(self, "modules", 1, 32), number(self, "top_k", 1, 32)
        if top_k > modules:
            raise DataError(f"top_k is {top_k}, but modules is {modules}. Set modules to {top_k} or more.")
        members = number(self, "members", 1, 100, "auto") or (5 if light and modules == 1 else 1)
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


def _as_table(X: Any, name: str) -> Any:
    """A sequence of paths as a table with that one column. Anything else stays as it is."""
    X = [X] if isinstance(X, str | PathLike) else X
    flat = isinstance(X, list | tuple) or getattr(X, "ndim", 0) == 1
    if flat and len(X) and isinstance(next(iter(X)), str | PathLike):
        return pd.DataFrame({name: pd.Series(list(X), dtype=object)})
    return X
