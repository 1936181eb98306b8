"""The one training loop."""

import copy
import math
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch

from soundrisk.nn import devices
from soundrisk.nn.checkpoints import Checkpoint
from soundrisk.nn.heads import Outcomes
from soundrisk.nn.network import Network
from soundrisk.nn.trainer import Lesson, Schedule, Trainer
from soundrisk.refitting import Learning

FEWEST_STEPS, MOST_STEPS = 8, 60  # between two checks, which are otherwise an epoch apart
LEAST, WAIT = 120, 40  # steps in all, and since the last gain: an interaction shows only after a flat stretch


@dataclass
class _Course:
    """The epochs and the two losses at each check, the best check with its weights, and the last with a clear gain."""

    curve: list[list[float]] = field(default_factory=list)
    kept: dict[str, Any] = field(default_factory=dict)
    best: int = 0
    gained: int = 0
    ended: bool = False
    cut_short: bool = False

    def note(self, epochs: float, trained: float, loss: float, trainer: Trainer) -> None:
        """Add a check. Weights later than the first are kept only after a clear gain."""
        done = len(self.curve)
        self.curve.append([epochs, trained, loss])
        if loss < self.curve[self.gained][2] - trainer.plan.gain * self.curve[0][2]:
            self.gained = done
        if not done or (self.gained and loss < self.curve[self.best][2]):
            self.best, self.kept = done, copy.deepcopy(trainer.averaged.state_dict())


def train(network: Network, lesson: Lesson, plan: Schedule) -> tuple[Network, Learning]:
    """The running average of the weights, from the check at which the patients set aside had their lowest loss."""
    checkpoint = Checkpoint(_identity(network, lesson, plan), network.manner.team)
    saved = checkpoint.load()
    course = _Course(**saved["course"]) if saved else _Course()
    if not course.ended:
        network = _go_on(Trainer(network, lesson, plan), course, checkpoint, saved)
    checkpoint.finish({"course": vars(course)})
    network.load_state_dict(course.kept)
    epochs, training, aside = np.array(course.curve).T
    return network.eval(), Learning(epochs, training, aside, course.best, course.cut_short)


def _go_on(trainer: Trainer, course: _Course, checkpoint: Checkpoint, saved: dict[str, Any] | None) -> Network:
    plan, averaged, check = trainer.plan, trainer.averaged, _Check(trainer.lesson)
    per_epoch = max(map(len, trainer.batches.own)) / plan.batch_size
    steps, most = min(max(round(per_epoch), FEWEST_STEPS), MOST_STEPS), math.ceil(plan.epochs * per_epoch)
    if saved:
        trainer.resume(saved["trainer"], steps)
    else:
        course.note(0.0, math.nan, check(averaged), trainer)
    with trainer:
        while not course.ended:
            trained, loss = trainer.run(min(steps, most - trainer.steps)), check(averaged)
            trainer.confirm([loss])
            course.note(trainer.steps / per_epoch, trained, loss, trainer)
            idle = len(course.curve) - 1 - course.gained >= max(plan.patience, course.gained // 4, WAIT / steps)
            course.cut_short = trainer.steps == most
            course.ended = course.cut_short or (idle and trainer.steps >= LEAST)
            if checkpoint.due:
                checkpoint.save({"course": vars(course), "trainer": trainer.state()})
    return averaged


def _identity(network: Network, lesson: Lesson, plan: Schedule) -> list[Any] | None:
    """None for a table, whose training is soon over."""
    if lesson.x.images is None:
        return None
    arrays = [it.cpu().numpy() for it in (*lesson.truth[:-1], *lesson.x.parts[1:]) if isinstance(it, torch.Tensor)]
    how = (
        asdict(plan),
        lesson.how,
        network.prepare.pixels,
        network.manner.rough,
        network.manner.team.size,
        lesson.x.device.type,
    )
    return [*devices.identity(network), lesson.x.images.prints, lesson.split.part, *arrays, *how]


class _Check:
    """The mean loss of each member on the patients whom it set aside."""

    def __init__(self, lesson: Lesson) -> None:
        # A few patients can have very many images, as with the tiles of a slide.
        factor = lesson.split.thinned(lesson.truth.event.cpu().numpy()) if lesson.x.images else np.ones(len(lesson.x))
        self.lesson, (self.rows, real) = lesson, lesson.split.aside(factor > 0)
        own = Outcomes(*(part[self.rows] for part in lesson.truth))
        self.truth = own._replace(weight=own.weight * torch.tensor(real * factor[self.rows]).to(own.weight))

    def __call__(self, network: Network) -> float:
        outputs = torch.cat(list(network.apply_to(self.lesson.x, network, self.rows)), 1)
        losses = network.head.loss(outputs, self.truth, self.lesson.how)
        return float((losses.double() * self.truth.weight).sum() / self.truth.weight.sum())
