"""One set of settings, fitted once or on any rows of one table or array of images."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.special import expit, logit

from soundrisk.arrays import Floats, Ints
from soundrisk.design import Coded
from soundrisk.design.features import Features
from soundrisk.design.grid import Cells, Grid, life_table
from soundrisk.design.hazards import BinHazards
from soundrisk.design.matrix import unseen_levels
from soundrisk.errors import FitError
from soundrisk.followup import Followup
from soundrisk.nn import devices
from soundrisk.nn.calibration import calibrate
from soundrisk.nn.heads import Outcomes
from soundrisk.nn.images import Pixels
from soundrisk.nn.network import Network
from soundrisk.nn.robust import Robust
from soundrisk.nn.settings import Settings
from soundrisk.nn.splitting import Split
from soundrisk.nn.trained import Trained
from soundrisk.nn.training import Lesson, Schedule, train
from soundrisk.refitting import Learning, Refit, Robustness, check_outcomes
from soundrisk.travel import shortcuts
from soundrisk.travel.cells import FEWEST_EVENTS, large_sites

ONE_BIN = Grid(np.array([0.0, 1.0]), np.zeros(1))
GPU_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class NeuralProblem:
    """Coded columns or images, and their outcomes. A yes/no outcome has the time 1 for everyone."""

    source: list[Coded] | np.ndarray
    followup: Followup
    site: Ints | None
    patient: Ints | None
    settings: Settings

    def __call__(
        self, train: Ints, counts: Floats, score: Ints | slice, *, warm: bool = False, times: Floats | None = None
    ) -> Refit:
        found, source = self.fit(train, counts), self._source
        outputs = found.outputs(found.inputs.of_rows(source, score), self.settings.device)
        predictors, dropped = found.inputs.predictors, found.robustness.columns if found.robustness else []
        return Refit(
            risk=expit(outputs[0, 0]) if times is None else found.hazards.risk(outputs, times),
            unseen=unseen_levels(source, predictors, score) if predictors else {},
            constant=[it.name for it in predictors if not it.varies and it.name not in dropped],
            learning=found.learning,
            robustness=found.robustness,
        )

    def fit(self, rows: Ints, weight: Floats) -> Trained:
        """Everything is learnt from these rows."""
        settings, followup, images = self.settings, self.followup[rows], isinstance(self.source, np.ndarray)
        check_outcomes(followup.cause, timed=settings.bins is not None)
        patient = np.arange(len(rows)) if self.patient is None else pd.factorize(self.patient[rows])[0]
        split = Split.draw(followup.cause, patient, settings.blueprint.members, settings.seed)
        site = self._sites(rows)
        sample = shortcuts.Sample.of(followup, settings.bins is not None, site, weight, len(rows) / (patient.max() + 1))
        robustness, dropped = None, []
        if settings.objective == "stable" and not images:
            found = shortcuts.in_table(self._source, rows, sample)
            weight, dropped = found.weight, found.columns
            robustness = Robustness("stable", columns=dropped, mixes=found.mixes)
        inputs = Pixels.learn(self._source, rows) if images else Features.learn(self._source, rows, weight, dropped)
        grid = ONE_BIN if settings.bins is None else Grid.learn(followup, weight, settings.bins, settings.horizons)
        last = [grid.last_cells(followup, cause + 1, "fraction") for cause in range(followup.cause.max())]
        device, plan = (
            devices.choose(settings.device, large=images or len(rows) >= GPU_ROWS),
            settings.schedule(len(rows), images=images),
        )
        with devices.training(settings.seed, device, threads=images):
            x = devices.tensor(inputs.of_rows(self._source, rows)).to(device)
            lesson = Lesson(x, Outcomes.of(followup, weight, site, grid, device), split, settings.loss)
            network = settings.blueprint.build(inputs, len(last), grid.trend, plan.dropout).to(device)
            network.head.begin(torch.tensor(logit([life_table(*cells, weight, len(grid)) for cells in last])))
            network, learning = train(network, lesson, plan)
            if settings.objective != "erm" and not robustness and learning.best:
                robust = Robust(network, lesson, last, weight / weight.mean(), site, grid.trend)
                network, weight, robustness = self._robust(robust, sample, plan, learning)
            intercept, slope = self._calibration(network, lesson, last, weight, grid)
        hazards = BinHazards(grid, network.head.link, len(last))
        return Trained(inputs, network.cpu(), hazards, intercept, slope, learning, robustness)

    @property
    def _source(self) -> Any:
        return self.source

    def _sites(self, rows: Ints) -> Ints:
        """From 0. The small sites count as one."""
        if self.settings.objective == "erm" or self.site is None:
            return np.zeros(len(rows), np.intp)
        site = pd.factorize(self.site[rows])[0]
        site = pd.factorize(np.where(np.isin(site, large_sites(site, self.followup.cause[rows] == 1)), site, -1))[0]
        if not site.any():
            raise FitError(
                f"The objective '{self.settings.objective}' needs two training sites, one of them with "
                f"{FEWEST_EVENTS} events and {FEWEST_EVENTS} non-events or more."
            )
        return site

    def _robust(
        self, robust: Robust, sample: shortcuts.Sample, plan: Schedule, learning: Learning
    ) -> tuple[Network, Floats, Robustness]:
        objective, penalty = self.settings.objective, self.settings.penalty
        if objective == "stable":
            return robust.balanced(sample)
        if self.settings.end_to_end:
            steps = round(learning.epochs[learning.best] * len(robust.site) / plan.batch_size)
            network, found = robust.end_to_end(objective, penalty, plan, steps)
        else:
            network, found = robust.refitted(objective, penalty)
        return network, sample.weight, found

    def _calibration(
        self, network: Network, lesson: Lesson, last: list[Cells], weight: Floats, grid: Grid
    ) -> tuple[Floats, Floats]:
        if self.settings.recalibrate or network.blueprint.head == "cox":
            return calibrate(
                network, lesson.x, lesson.split, last, weight, grid.trend, slopes=self.settings.recalibrate
            )
        return np.zeros((len(last), len(grid))), np.ones((len(last), len(grid)))
