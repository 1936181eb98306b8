"""The one training loop."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.optim.adamw import adamw
from tqdm import tqdm

from soundrisk.errors import FitError
from soundrisk.nn.heads import Loss, Outcomes
from soundrisk.nn.network import Network
from soundrisk.nn.splitting import Batches, Split
from soundrisk.refitting import Learning

FEWEST_STEPS, MOST_STEPS = 8, 60  # between two checks, which are otherwise an epoch apart
LEAST, WAIT = 120, 40  # steps in all, and since the last gain: an interaction shows only after a flat stretch
GAIN = 3e-4  # the least that counts, as a share of the first loss
RECENCY = 4  # in the running average, step t weighs as t ** (RECENCY - 1)

# From a batch's outputs and outcomes to the number to lower.
Objective = Callable[[Tensor, Outcomes], Tensor]


@dataclass(frozen=True)
class Schedule:
    """An estimator's settings, with "auto" resolved."""

    learning_rate: float
    weight_decay: float
    dropout: float
    batch_size: int
    epochs: int
    patience: int  # checks without a gain, or a quarter of those so far if that is more
    progress: bool


@dataclass(frozen=True)
class Lesson:
    """What a network is trained on, on its device."""

    x: Tensor
    truth: Outcomes
    split: Split
    how: Loss


def train(network: Network, lesson: Lesson, plan: Schedule) -> tuple[Network, Learning]:
    """The running average of the weights, from the check at which the patients set aside had their lowest loss."""
    trainer, check = Trainer(network, lesson, plan), _Check(lesson)
    averaged, per_epoch = trainer.averaged, max(map(len, trainer.batches.own)) / plan.batch_size
    steps = min(max(round(per_epoch), FEWEST_STEPS), MOST_STEPS)
    curve, kept = [(0.0, math.nan, check(averaged))], copy.deepcopy(averaged.state_dict())
    best, gained, most = 0, 0, math.ceil(plan.epochs * per_epoch)
    rounds = iter(range(1, math.ceil(most / steps) + 1))
    for done in tqdm(rounds, desc="training", delay=1, leave=False, disable=None if plan.progress else True):
        trained, loss = trainer.run(min(steps, most - trainer.steps)), check(averaged)
        curve.append((trainer.steps / per_epoch, trained, loss))
        trainer.confirm([loss])
        if loss < curve[gained][2] - GAIN * curve[0][2]:
            gained = done
        if gained and loss < curve[best][2]:
            best, kept = done, copy.deepcopy(averaged.state_dict())
        if done - gained >= max(plan.patience, gained // 4, WAIT / steps) and trainer.steps >= LEAST:
            break
    averaged.load_state_dict(kept)
    epochs, training, aside = np.array(curve).T
    return averaged, Learning(epochs, training, aside, best, cut_short=trainer.steps == most)


class Trainer:
    """Changes the network step by step with AdamW, and keeps a running average of it."""

    def __init__(self, network: Network, lesson: Lesson, plan: Schedule) -> None:
        self.averaged = copy.deepcopy(network).eval()
        self.network, self.lesson, self.plan, self.batches = network.train(), lesson, plan, Batches(lesson.split)
        self.weights: list[Tensor] = list(network.parameters())
        self.averages: list[Tensor] = list(self.averaged.parameters())
        self.means, self.squares = ([torch.zeros_like(weight) for weight in self.weights] for _ in range(2))
        self.counts, self.steps = [torch.zeros((), device=weight.device) for weight in self.weights], 0

    def run(self, steps: int, objective: Objective | None = None) -> float:
        """Returns the mean of what was lowered. Without an objective, that is the patients' mean loss."""
        x, seen = self.lesson.x, []
        rows = torch.as_tensor(self.batches.take(steps, self.plan.batch_size), device=x.device)
        for batch, *outcomes in zip(rows, *(part[rows] for part in self.lesson.truth), strict=True):
            own, outputs = (
                Outcomes(*outcomes),
                self.network(x.index_select(0, batch.flatten()).unflatten(0, batch.shape)),
            )
            if objective:
                total = objective(outputs, own)
            else:
                total = (self.network.head.loss(outputs, own, self.lesson.how) * own.weight).mean()
            self._step(total)
            seen.append(total.detach())
        self.confirm(totals := torch.stack(seen).tolist())
        return float(np.mean(totals))

    def confirm(self, losses: list[float]) -> None:
        """That those of the last steps are numbers."""
        if not (fine := np.isfinite(losses)).all():
            raise FitError(
                f"Training diverged at step {self.steps - len(losses) + fine.argmin() + 1:,}: the loss is no longer a "
                f"number. Lower learning_rate, which is {self.plan.learning_rate:g}."
            )

    def _step(self, total: Tensor) -> None:
        gradients = [it.contiguous() for it in torch.autograd.grad(total, self.weights)]
        with torch.no_grad():
            # torch's fused step, without an `Optimizer`, whose first use spends seconds on importing a compiler.
            adamw(
                *(self.weights, gradients, self.means, self.squares, [], self.counts),
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.99,
                eps=1e-8,
                maximize=False,
                lr=self.plan.learning_rate,
                weight_decay=self.plan.weight_decay,
            )
            torch._foreach_lerp_(self.averages, self.weights, RECENCY / (self.steps + RECENCY))
        self.steps += 1


class _Check:
    """The mean loss of each member on the patients whom it set aside."""

    def __init__(self, lesson: Lesson) -> None:
        rows, real = (torch.as_tensor(part, device=lesson.x.device) for part in lesson.split.aside())
        own = Outcomes(*(part[rows] for part in lesson.truth))
        self.x, self.truth, self.how = lesson.x[rows], own._replace(weight=own.weight * real), lesson.how

    def __call__(self, network: Network) -> float:
        with torch.no_grad():
            outputs = torch.cat([network(some) for some in self.x.split(512, 1)], 1)
            losses = network.head.loss(outputs, self.truth, self.how)
        return float((losses.double() * self.truth.weight).sum() / self.truth.weight.sum())
