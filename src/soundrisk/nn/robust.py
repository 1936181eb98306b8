"""From a plainly trained network to one under a robust objective, with the strength chosen on the training sites."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from scipy.special import chdtri
from torch import Tensor

from soundrisk.arrays import Floats, Ints
from soundrisk.design.grid import Cells, some_cells
from soundrisk.nn import objectives
from soundrisk.nn.feed import Feed
from soundrisk.nn.heads import Cox, Hazard, Outcomes
from soundrisk.nn.network import Network
from soundrisk.nn.settings import BATCH_PIXELS
from soundrisk.nn.trainer import Lesson, Objective, Schedule, Trainer
from soundrisk.refitting import Robustness
from soundrisk.travel import penalties
from soundrisk.travel.penalties import Sites
from soundrisk.travel.shortcuts import Sample, Shortcuts, in_features, principal

OBJECTIVES = ("erm", "irm", "vrex", "groupdro", "stable")
REFIT = {
    "irm": (10, 30, 100, 300, 1e3, 1e4, 1e5),
    "vrex": (10, 30, 100, 300, 1e3, 1e4, 1e5),
    "groupdro": (1, 10, 100, 1e3),
}
END_TO_END = {"irm": (10, 100, 1e3), "vrex": (10, 100, 1e3), "groupdro": (0.01,)}
MOST_CELLS = 2_000_000  # patients times bins, for the last layer and for judging the sites
KEPT = 0.1
STAGE = 150  # steps at each strength, end to end


@dataclass(frozen=True, eq=False)
class Robust:
    """A trained network with its training rows. `site` numbers them from 0, and `last` has each cause's cells."""

    network: Network
    lesson: Lesson
    last: Sequence[Cells]
    weight: Floats
    site: Ints
    trend: Floats

    def refitted(self, objective: str, penalty: float | None) -> tuple[Network, Robustness]:
        """With a new last layer."""
        strengths = REFIT[objective] if penalty is None else [*(it for it in REFIT[objective] if it < penalty), penalty]
        heads = self._last_layers(objective, [0, *strengths], self.weight)[1:]
        candidates = [self.network, *heads]
        path = [self.figures(objective, it) for it in candidates]
        return self._choose(objective, "refit", [0, *strengths], candidates, path, penalty)

    def end_to_end(
        self, objective: str, penalty: float | None, plan: Schedule, most: int
    ) -> tuple[Network, Robustness]:
        """Trained on, for up to `most` steps at each strength. Larger batches and smaller steps tame its noise."""
        strengths = [0, *(END_TO_END[objective] if penalty is None else [penalty])]
        size, images = min(4 * plan.batch_size, len(self.site)), self.lesson.x.images
        if images:
            size = max(min(size, BATCH_PIXELS // math.prod(images.shape[1:])), plan.batch_size)
        plan = replace(plan, batch_size=size, learning_rate=plan.learning_rate / 4)
        candidates, path, offsets = [self.network], [], np.empty(0)
        for strength in strengths:
            if strength:
                trainer = Trainer(candidates[-1].clone(), self.lesson, plan)
                with trainer:
                    steps = min(most, STAGE * (1 if len(strengths) > 2 else 3))
                    trainer.run(steps, self.objective(objective, strength, offsets))
                candidates.append(trainer.averaged)
            figures, offsets = self._judge(objective, torch.cat(list(candidates[-1].hazards(self._x)), 1))
            path.append(figures)
        return self._choose(objective, "end_to_end", strengths, candidates, path, penalty)

    def shortcuts(self, sample: Sample) -> Shortcuts:
        """Among the members' features."""
        everyone = len(self._rows) == len(self.site)
        together = self._features if everyone else self._features_of(self.lesson.x)
        features = together.transpose(0, 1).flatten(1).cpu().numpy()
        centre, axes = principal(features)
        return in_features(axes.T @ (features - centre).T, sample)

    def balanced(self, weight: Floats) -> Network:
        """With a new last layer under these weights."""
        return self._last_layers("vrex", [0], weight / weight.mean())[0]

    def figures(self, objective: str, network: Network) -> list[float]:
        """Its row of `Robustness.path`, less the strength. It must have the same encoder."""
        return self._judge(objective, network.head.hazards(network.head(self._features)).detach())[0]

    @cached_property
    def _rows(self) -> Ints:
        """All of them, or as many as the cells allow, with every site among them."""
        chance = self.lesson.split.random.random(len(self.site))
        share = np.maximum(MOST_CELLS / max(len(self.trend), 10) / len(self.site), 500 / np.bincount(self.site))
        return np.flatnonzero(chance < share[self.site])

    @property
    def _x(self) -> Feed:
        return self.lesson.x if len(self._rows) == len(self.site) else self.lesson.x[self._rows]

    @cached_property
    def _features(self) -> Tensor:
        return self._features_of(self._x)

    def _features_of(self, feed: Feed) -> Tensor:
        return torch.cat(list(self.network.apply_to(feed, self.network.features)), 1)

    def _sites(self, among: np.ndarray, weight: Floats, cause: int = 0) -> Sites:
        rows = self._rows[among]
        return Sites(
            some_cells(self.last[cause], rows), weight[rows], self.site[rows], len(self.trend), self.network.head.link
        )

    @cached_property
    def _judges(self) -> tuple[Sites, Sites]:
        """Of all the rows, and of those that some member set aside."""
        part = self.lesson.split.part[self._rows]
        return self._sites(part >= 0, self.weight), self._sites(part < self.network.members, self.weight)

    def _judge(self, objective: str, hazards: Tensor) -> tuple[list[float], Floats]:
        """The figures of `Robustness.path`, and the sites' offsets."""
        own, part = hazards[:, :, 0].cpu().numpy(), self.lesson.split.part[self._rows]
        aside = np.flatnonzero(part < len(own))
        *_, disagreement, offsets = self._judges[0].judge(objective, own.mean(axis=0, dtype=float))
        loss, worst, held_out, _ = self._judges[1].judge(objective, own[part[aside], aside].astype(float))
        return list(map(float, (disagreement, held_out, loss, worst))), offsets

    def _choose(
        self,
        objective: str,
        training: str,
        strengths: Sequence[float],
        candidates: list[Network],
        figures: list[list[float]],
        penalty: float | None,
    ) -> tuple[Network, Robustness]:
        path = np.column_stack([strengths, figures])
        chosen = len(path) - 1 if penalty is not None else choose(path[:, 1], path[:, 3], len(self._judges[0].each) - 1)
        return candidates[chosen], Robustness(objective, training, path.tolist(), chosen)

    def _last_layers(self, objective: str, strengths: Sequence[float], weight: Floats) -> list[Network]:
        """The encoder under a linear head for each strength, which each member fits on its own training rows."""
        members, _, width = self._features.shape
        proportional, causes = isinstance(self.network.head, Cox), len(self.last)
        levels = np.zeros((len(strengths), members, causes, len(self.trend)))
        slopes = np.zeros((len(strengths), members, width, causes, 2))
        for member, everyone in enumerate(self._features.cpu().numpy()):
            own = self.lesson.split.part[self._rows] != member
            centre, axes = principal(everyone[own])
            features = axes.T @ (everyone[own] - centre).T
            trend = None if proportional or len(self.trend) == 1 else self.trend
            for cause in range(causes):
                fits = penalties.refit(self._sites(own, weight, cause), features, trend, objective, strengths)
                for at, (intercepts, effects) in enumerate(fits):
                    slopes[at, member, :, cause] = raw = axes @ effects.T
                    levels[at, member, cause] = intercepts - (centre @ raw) @ [np.ones(len(self.trend)), self.trend]
        return [self._with_head(Cox if proportional else Hazard, *own) for own in zip(levels, slopes, strict=True)]

    def _with_head(self, kind: type[Cox | Hazard], levels: Floats, slopes: Floats) -> Network:
        blueprint = replace(self.network.blueprint, head=kind.__name__.lower())
        head = kind.linear(levels, slopes, self.trend).to(self.lesson.x.device)
        old = self.network
        return Network(blueprint, old.prepare, old.encoder, old.beside, head).working(old.manner).eval()

    def objective(self, objective: str, strength: float, offsets: Floats) -> Objective:
        """For a batch. Each site has its offset, and its loss is measured against the one without predictors."""
        head, how, sites = self.network.head, self.lesson.how, self._judges[0]
        parts = offsets, [it.offset for it in sites.each], sites.scales * sites.sizes
        own, plain, scales = torch.tensor(np.array(parts)).to(head.start)
        focus = objectives.GroupDRO(len(offsets), strength).to(head.start)

        def total(outputs: Tensor, truth: Outcomes) -> Tensor:
            baseline = head.baseline.expand_as(outputs)
            shifted = outputs + own[truth.site, None, None]
            loss = head.loss(shifted, truth, how)
            if objective == "irm":
                centred = outputs - outputs.detach().mean(1, keepdim=True)
                penalty = objectives.mean_squares(
                    head.slopes(shifted, centred, truth, how), truth.site, truth.weight, len(offsets)
                )
            else:
                excess = (loss - head.loss(baseline + plain[truth.site, None, None], truth, how)) * scales[truth.site]
                if objective == "groupdro":
                    return focus(excess, truth.site, truth.weight)
                penalty = objectives.variance(excess, truth.site, truth.weight, len(offsets))
            return (loss * truth.weight).mean() + strength * penalty

        return total


def choose(disagreement: Floats, loss: Floats, degrees: int) -> int:
    """The weakest penalty under which the sites disagree no more than by chance, or else the one of least discord.

    Without a penalty, chance has the benefit of the doubt. A constant model meets any penalty, so one that
    keeps under a tenth of the plain model's gain is never chosen.
    """
    if disagreement[0] * degrees <= chdtri(degrees, 0.05):
        return 0
    usable = np.where(np.append(True, 1 - loss[1:] > KEPT * max(1 - loss[0], 0)), np.maximum(disagreement, 1), np.inf)
    return int(usable.argmin())
