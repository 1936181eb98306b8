"""One set of settings, fitted once or on any rows of one source."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from scipy.special import expit, logit

from soundrisk.arrays import Floats, Ints
from soundrisk.design.grid import Grid, life_table
from soundrisk.design.hazards import BinHazards
from soundrisk.design.matrix import unseen_levels
from soundrisk.endpoint import FEWEST_EVENTS
from soundrisk.errors import FitError
from soundrisk.followup import Followup
from soundrisk.nn import devices
from soundrisk.nn.calibration import calibrate
from soundrisk.nn.feed import Feed
from soundrisk.nn.heads import Outcomes
from soundrisk.nn.inputs import Inputs, Source
from soundrisk.nn.network import Manner, Network
from soundrisk.nn.robust import Robust
from soundrisk.nn.settings import Settings
from soundrisk.nn.splitting import Split
from soundrisk.nn.team import ALONE, Team
from soundrisk.nn.trained import Trained
from soundrisk.nn.trainer import Lesson, Schedule
from soundrisk.nn.training import train
from soundrisk.refitting import Learning, Refit, Robustness, check_outcomes
from soundrisk.travel import shortcuts
from soundrisk.travel.status import large_sites

ONE_BIN = Grid(np.array([0.0, 1.0]), np.zeros(1))
GPU_ROWS = 50_000


@dataclass(frozen=True, eq=False)
class NeuralProblem:
    """Columns or images, and their outcomes. A yes/no outcome has the time 1 for everyone."""

    source: Source
    followup: Followup
    site: Ints | None
    patient: Ints | None
    settings: Settings

    def __call__(
        self, train: Ints, counts: Floats, score: Ints | slice, *, warm: bool = False, times: Floats | None = None
    ) -> Refit:
        found = self.fit(train, counts)
        predictors, dropped = found.inputs.predictors, found.robustness.columns if found.robustness else []
        return Refit(
            risk=self.risk(found, score, times),
            unseen=unseen_levels(self.source.columns, predictors, score),
            constant=[it.name for it in predictors if not it.varies and it.name not in dropped],
            learning=found.learning,
            robustness=found.robustness,
        )

    def risk(self, found: Trained, rows: Ints | slice, times: Floats | None = None) -> Floats:
        """Of any rows, from one of this problem's fits."""
        parts = self.source.parts(found.inputs, rows, devices.for_prediction(self.settings.device))
        outputs = found.outputs(parts, self.settings.device, self.settings.progress)
        return expit(outputs[0, 0]) if times is None else found.hazards.risk(outputs, times)

    def fit(self, rows: Ints, weight: Floats) -> Trained:
        """Everything is learnt from these rows."""
        check_outcomes(self.followup.cause[rows], timed=self.settings.bins is not None)
        images = self.source.images is not None
        team, device = ALONE, devices.choose(self.settings.device, large=images or len(rows) >= GPU_ROWS)
        if images:
            team, device = Team.join(device)
        with devices.training(device, threads=images):
            return Fit(self, rows, weight, device, team).trained()


@dataclass(frozen=True, eq=False)
class Stage:
    """A network, and what it was trained on."""

    inputs: Inputs
    network: Network
    lesson: Lesson
    plan: Schedule
    weight: Floats
    learning: Learning | None = None


class Fit:
    """Plain training, then any robust objective, then recalibration."""

    def __init__(self, problem: NeuralProblem, rows: Ints, weight: Floats, device: torch.device, team: Team) -> None:
        self.source, self.settings, self.followup = problem.source, problem.settings, problem.followup[rows]
        self.rows, self.weight, self.device, self.team = rows, weight, device, team
        self.patient = np.arange(len(rows)) if problem.patient is None else pd.factorize(problem.patient[rows])[0]
        self.site = np.zeros(len(rows), np.intp) if problem.site is None else self._sites(problem.site[rows])
        bins, causes = self.settings.bins, range(1, self.followup.cause.max() + 1)
        self.grid = ONE_BIN if bins is None else Grid.learn(self.followup, weight, bins, self.settings.horizons)
        self.last = [self.grid.last_cells(self.followup, cause, "fraction") for cause in causes]

    def trained(self) -> Trained:
        stage, robustness = self._plain(self.weight), None
        if self.settings.objective != "erm":
            stage, robustness = self._robust(stage)
        network, shape = stage.network, (len(self.last), len(self.grid))
        intercept, slope, slopes = np.zeros(shape), np.ones(shape), self.settings.recalibrate
        if slopes or network.blueprint.head == "cox":
            intercept, slope = calibrate(network, stage.lesson, self.last, stage.weight, self.grid.trend, slopes=slopes)
        assert stage.learning
        hazards = BinHazards(self.grid, network.head.link, len(self.last))
        return Trained(
            stage.inputs, network.working(Manner()).cpu(), hazards, intercept, slope, stage.learning, robustness
        )

    def untrained(self, weight: Floats, without: Collection[str] = ()) -> Stage:
        """A network that gives the life table."""
        settings, grid, device = self.settings, self.grid, self.device
        inputs = self.source.learn(self.rows, weight, device, self.team, without)
        feed, make = Feed.of(self.source.parts(inputs, self.rows, device), device), self.source.maker(inputs)
        lesson = Lesson(feed, Outcomes.of(self.followup, weight, self.site, grid, device), self._split(), settings.loss)
        plan = settings.schedule(len(self.rows), inputs, given=make is not None)
        devices.seed(settings.seed, device)
        network = settings.blueprint.build(inputs.first, inputs.columns, make, len(self.last), grid.trend, plan.dropout)
        network.head.begin(torch.tensor(logit([life_table(*cells, weight, len(grid)) for cells in self.last])))
        network.to(device)
        images = feed.images is not None
        rough = images and (make is not None or device.type == "cuda") and devices.has_bfloat16(device)
        team, progress = self.team if images else ALONE, settings.progress and not self.team.rank
        return Stage(inputs, network.working(Manner(rough, team, progress)), lesson, plan, weight)

    def robust(self, stage: Stage) -> Robust:
        """With random numbers of its own, so that it does not matter whether the stage came from a checkpoint."""
        devices.seed(self.settings.seed + 1, self.device)
        lesson, weight = replace(stage.lesson, split=self._split()), self.weight / self.weight.mean()
        return Robust(stage.network, lesson, self.last, weight, self.site, self.grid.trend)

    def _split(self) -> Split:
        return Split.draw(self.followup.cause, self.patient, self.settings.blueprint.members, self.settings.seed)

    def _plain(self, weight: Floats, without: Collection[str] = ()) -> Stage:
        stage = self.untrained(weight, without)
        network, learning = train(stage.network, stage.lesson, stage.plan)
        return replace(stage, network=network, learning=learning)

    def _robust(self, stage: Stage) -> tuple[Stage, Robustness]:
        objective, penalty, learning = self.settings.objective, self.settings.penalty, stage.learning
        if objective == "stable":
            return self._stable(stage)
        if not learning or not learning.best:
            return stage, Robustness(objective)
        if self.settings.end_to_end:
            steps = round(learning.epochs[learning.best] * len(self.rows) / stage.plan.batch_size)
            network, found = self.robust(stage).end_to_end(objective, penalty, stage.plan, steps)
        else:
            network, found = self.robust(stage).refitted(objective, penalty)
        return replace(stage, network=network), found

    def _stable(self, plain: Stage) -> tuple[Stage, Robustness]:
        """A table is trained on again without its shortcuts. Images get a new last layer."""
        sample = shortcuts.Sample.of(
            self.followup, self.settings.bins is not None, self.site, self.weight, self.patient
        )
        robust, images = self.robust(plain), self.source.images is not None
        found = (
            robust.shortcuts(sample) if images else shortcuts.TableSearch(self.source.columns, self.rows, sample).found
        )
        if not found.compared:
            raise self._too_few_sites()
        if not found:
            return plain, Robustness("stable")
        if images:
            stage = replace(plain, network=robust.balanced(found.sample.weight), weight=found.sample.weight)
        else:
            stage = self._plain(found.sample.weight, found.columns)
        # Its disagreement is V-REx's, that of the sites' losses.
        after = (robust if images else self.robust(stage)).figures("vrex", stage.network)
        path = [[0, *robust.figures("vrex", plain.network)], [1, *after]]
        return stage, Robustness("stable", "", path, 1, found.columns, found.gaps, len(found.mixes))

    def _sites(self, site: Ints) -> Ints:
        """From 0. The small sites count as one."""
        site = pd.factorize(site)[0]
        site = pd.factorize(np.where(np.isin(site, large_sites(site, self.followup.cause == 1)), site, -1))[0]
        if len(large_sites(site, self.followup.cause == 1)) < 2:
            raise self._too_few_sites()
        return site

    def _too_few_sites(self) -> FitError:
        return FitError(
            f"The objective '{self.settings.objective}' needs two training sites with {FEWEST_EVENTS} events and "
            f"{FEWEST_EVENTS} non-events each, where the smaller sites count as one."
        )
