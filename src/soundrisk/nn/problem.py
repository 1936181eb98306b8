"""One set of settings, fitted once or on any rows of one table."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from scipy.special import expit, logit

from soundrisk.arrays import Floats, Ints
from soundrisk.design import Coded
from soundrisk.design.features import Features
from soundrisk.design.grid import Grid, life_table
from soundrisk.design.hazards import BinHazards
from soundrisk.design.matrix import unseen_levels
from soundrisk.errors import FitError
from soundrisk.followup import Followup
from soundrisk.nn import devices
from soundrisk.nn.calibration import calibrate
from soundrisk.nn.heads import Loss, Outcomes
from soundrisk.nn.network import Blueprint, Network
from soundrisk.nn.splitting import Split
from soundrisk.nn.training import Schedule, train
from soundrisk.refitting import Learning, Refit

ONE_BIN = Grid(np.array([0.0, 1.0]), np.zeros(1))
GPU_ROWS = 20_000


@dataclass(frozen=True)
class Settings:
    """An estimator's settings, checked. None stands for "auto", and `bins` is None for a yes/no outcome."""

    blueprint: Blueprint
    dropout: float | None
    learning_rate: float
    weight_decay: float | None
    batch_size: int | None
    epochs: int
    recalibrate: bool
    device: str
    seed: int
    progress: bool
    loss: Loss = field(default_factory=Loss)
    bins: int | Sequence[float] | None = None
    horizons: Sequence[float] = ()

    def schedule(self, rows: int) -> Schedule:
        """The more rows, the larger the batches and the less is held back."""
        size = self.batch_size or int(np.clip(2 ** round(np.log2(3 * rows**0.5)), 32, 1024))
        decay = min(1, 1_000 / rows) if self.weight_decay is None else self.weight_decay
        dropout = 0.2 * min(1, 20_000 / rows) if self.dropout is None else self.dropout
        return Schedule(self.learning_rate, decay, dropout, min(size, rows), self.epochs, self.progress)


@dataclass(frozen=True, eq=False)
class Trained:
    """All that prediction needs. For each cause and bin, link(hazard) = intercept + slope × the members' mean."""

    features: Features
    network: Network
    hazards: BinHazards
    intercept: Floats
    slope: Floats
    learning: Learning

    def outputs(self, x: np.ndarray) -> Floats:
        """Causes by bins by patients."""
        with devices.one_thread():
            means = torch.cat([some.mean(0) for some in self._precise.hazards(torch.from_numpy(x))]).numpy()
        return np.moveaxis(means * self.slope + self.intercept, 0, -1)

    @cached_property
    def _precise(self) -> Network:
        """In double precision, a patient's risk does not depend on who else is in the batch."""
        return copy.deepcopy(self.network).double()


class NeuralProblem:
    """Coded columns and their outcomes. A yes/no outcome has the time 1 for everyone."""

    def __init__(self, columns: list[Coded], followup: Followup, patient: Ints | None, settings: Settings) -> None:
        self.columns, self.followup, self.patient, self.settings = columns, followup, patient, settings

    def __call__(
        self, train: Ints, counts: Floats, score: Ints | slice, *, warm: bool = False, times: Floats | None = None
    ) -> Refit:
        found = self.fit(train, counts)
        outputs = found.outputs(found.features.of_rows(self.columns, score))
        return Refit(
            risk=expit(outputs[0, 0]) if times is None else found.hazards.risk(outputs, times),
            unseen=unseen_levels(self.columns, found.features.predictors, score),
            constant=[predictor.name for predictor in found.features.predictors if not predictor.varies],
            learning=found.learning,
        )

    def fit(self, rows: Ints, weight: Floats) -> Trained:
        """Everything is learnt from these rows."""
        settings, followup = self.settings, self.followup[rows]
        if settings.bins is None and np.ptp(followup.cause) == 0:
            raise FitError("The training rows hold only one class of outcome.")
        if not (followup.cause == 1).any():
            raise FitError("The training rows hold no event.")
        split = Split.draw(followup.cause, self._patients(rows), settings.blueprint.members, settings.seed)
        grid = ONE_BIN if settings.bins is None else Grid.learn(followup, weight, settings.bins, settings.horizons)
        features = Features.learn(self.columns, rows, weight)
        last = [grid.last_cells(followup, cause + 1, "fraction") for cause in range(followup.cause.max())]
        life = np.array([life_table(*cells, weight, len(grid)) for cells in last])
        plan = settings.schedule(len(rows))
        device = devices.choose(settings.device, large=len(rows) >= GPU_ROWS)
        with devices.seeded(settings.seed, device), devices.one_thread():
            x = torch.from_numpy(features.of_rows(self.columns, rows)).to(device)
            network = settings.blueprint.build(features.width, len(last), grid.trend, plan.dropout).to(device)
            network.head.begin(torch.tensor(logit(life)))
            truth = Outcomes.of(followup, weight, grid, device)
            network, learning = train(network, x, truth, split, settings.loss, plan)
            intercept, slope = np.zeros(life.shape), np.ones(life.shape)
            if settings.recalibrate or settings.blueprint.head == "cox":
                intercept, slope = calibrate(network, x, split, last, weight, grid.trend, slopes=settings.recalibrate)
        hazards = BinHazards(grid, network.head.link, len(last))
        return Trained(features, network.cpu(), hazards, intercept, slope, learning)

    def _patients(self, rows: Ints) -> Ints:
        return np.arange(len(rows)) if self.patient is None else pd.factorize(self.patient[rows])[0]
