"""The one training loop."""

import copy
import math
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
PATIENCE = 2  # checks without a gain, or a quarter of those so far if that is more
GAIN = 3e-4  # the least that counts, as a share of the first loss
RECENCY = 4  # in the running average, step t weighs as t ** (RECENCY - 1)


@dataclass(frozen=True)
class Schedule:
    """An estimator's settings, with "auto" resolved."""

    learning_rate: float
    weight_decay: float
    dropout: float
    batch_size: int
    epochs: int
    progress: bool


def train(
    network: Network, x: Tensor, truth: Outcomes, split: Split, how: Loss, plan: Schedule
) -> tuple[Network, Learning]:
    """The running average of the weights, from the check at which the patients set aside had their lowest loss."""
    batches, averaged = Batches(split), copy.deepcopy(network).eval().requires_grad_(False)
    per_epoch = max(map(len, batches.own)) / plan.batch_size
    steps = min(max(round(per_epoch), FEWEST_STEPS), MOST_STEPS)
    optimiser, check = _AdamW(network, plan), _Check(x, truth, split, how)
    weights, averages = tuple(network.parameters()), tuple(averaged.parameters())
    curve, best, kept = [(0.0, math.nan, check(averaged))], 0, copy.deepcopy(averaged.state_dict())
    gained, rounds = 0, range(1, math.ceil(plan.epochs * per_epoch / steps) + 1)
    for done in tqdm(iter(rounds), desc="training", delay=1, leave=False, disable=None if plan.progress else True):
        rows, seen = torch.as_tensor(batches.take(steps, plan.batch_size), device=x.device), []
        for step, (batch, *outcomes) in enumerate(zip(rows, *(part[rows] for part in truth), strict=True)):
            own = Outcomes(*outcomes)
            outputs = network(x.index_select(0, batch.flatten()).unflatten(0, batch.shape))
            loss = (network.head.loss(outputs, own, how) * own.weight).mean()
            optimiser.step(loss)
            seen.append(loss.detach())
            with torch.no_grad():
                torch._foreach_lerp_(averages, weights, RECENCY / ((done - 1) * steps + step + RECENCY))
        trained = torch.stack(seen).cpu().numpy()
        curve.append((done * steps / per_epoch, float(trained.mean()), check(averaged)))
        if not np.isfinite(values := np.append(trained[1:], curve[-1][2])).all():
            raise FitError(
                f"Training diverged at step {(done - 1) * steps + np.argmin(np.isfinite(values)) + 1:,}: the loss is "
                f"no longer a number. Lower learning_rate, which is {plan.learning_rate:g}."
            )
        if curve[-1][2] < curve[gained][2] - GAIN * curve[0][2]:
            gained = done
        if gained and curve[-1][2] < curve[best][2]:
            best, kept = done, copy.deepcopy(averaged.state_dict())
        if done - gained >= max(PATIENCE, gained // 4):
            break
    averaged.load_state_dict(kept)
    epochs, training, aside = np.array(curve).T
    return averaged, Learning(epochs, training, aside, best)


class _AdamW:
    """torch's fused step, without `torch.optim.Optimizer`, whose first use spends seconds on importing a compiler."""

    def __init__(self, network: Network, plan: Schedule) -> None:
        self.weights: list[Tensor] = [weight for weight in network.parameters() if weight.requires_grad]
        self.means, self.squares = ([torch.zeros_like(weight) for weight in self.weights] for _ in range(2))
        self.counts, self.plan = [torch.zeros((), device=weight.device) for weight in self.weights], plan

    def step(self, loss: Tensor) -> None:
        gradients = [it.contiguous() for it in torch.autograd.grad(loss, self.weights)]
        with torch.no_grad():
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


class _Check:
    """The mean loss of each member on the patients whom it set aside."""

    def __init__(self, x: Tensor, truth: Outcomes, split: Split, how: Loss) -> None:
        rows, real = (torch.as_tensor(part, device=x.device) for part in split.aside())
        own = Outcomes(*(part[rows] for part in truth))
        self.x, self.truth, self.how = x[rows], own._replace(weight=own.weight * real), how

    def __call__(self, network: Network) -> float:
        with torch.no_grad():
            outputs = torch.cat([network(some) for some in self.x.split(512, 1)], 1)
            losses = network.head.loss(outputs, self.truth, self.how)
        return float((losses.double() * self.truth.weight).sum() / self.truth.weight.sum())
