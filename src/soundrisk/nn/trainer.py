"""Steps of AdamW, on the CPU or a GPU, alone or in a team."""

import gc
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw
from tqdm import tqdm

from soundrisk.errors import FitError
from soundrisk.nn import devices
from soundrisk.nn.backbones import Backbone
from soundrisk.nn.encoders import Given
from soundrisk.nn.feed import Feed
from soundrisk.nn.heads import Loss, Outcomes
from soundrisk.nn.network import Network
from soundrisk.nn.splitting import Batches, Split
from soundrisk.progress import bar

REPLAYED = ("resnet", "convnext", "vit", "dinov2")  # whose forward pass never waits for the CPU
RECENCY = 4  # in the running average, step t weighs as t ** (RECENCY - 1)

# From a batch's outputs and outcomes to the number to lower.
type Objective = Callable[[Tensor, Outcomes], Tensor]


@dataclass(frozen=True)
class Schedule:
    """An estimator's settings, with "auto" resolved."""

    learning_rate: float
    weight_decay: float
    dropout: float
    batch_size: int
    epochs: int
    patience: int  # checks without a gain, or a quarter of those so far if that is more
    gain: float  # the least that counts, as a share of the first loss


@dataclass(frozen=True)
class Lesson:
    """What a network is trained on, on its device."""

    x: Feed
    truth: Outcomes
    split: Split
    how: Loss


class Trainer:
    """Changes the network step by step, and keeps a running average of it. Only the average is fit for later use."""

    def __init__(self, network: Network, lesson: Lesson, plan: Schedule) -> None:
        self.averaged = network.clone().eval()
        self.network, self.lesson, self.plan, self.batches = network.train(), lesson, plan, Batches(lesson.split)
        self.weights, self.statistics = _changing(network)
        self.averages = [it for part in _changing(self.averaged) for it in part]
        self.means, self.squares = ([torch.zeros_like(weight) for weight in self.weights] for _ in range(2))
        self.counts, self.steps = [torch.zeros((), device=weight.device) for weight in self.weights], 0
        paces = {id(it): own.pace for own in network.modules() if isinstance(own, Backbone) for it in own.parameters()}
        self.paces = np.array([paces.get(id(weight), 1.0) for weight in self.weights])
        self.layouts = [torch.contiguous_format if it.is_contiguous() else torch.channels_last for it in self.weights]
        self.bar: tqdm = bar(None, "training", network.manner.progress, slow=lesson.x.images is not None, unit=" steps")
        if lesson.x.images and lesson.x.device.type == "cuda" and _can_replay(network):
            self._capture()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.bar.close()
        vars(self.network.encoder).pop("forward", None)  # any graphs, which would hold their memory in a cycle

    def run(self, steps: int, objective: Objective | None = None) -> float:
        """Returns the mean of what was lowered."""
        seen = []
        for total, gradients in self.gradients(steps, objective):
            self._step(gradients)
            seen.append(total)
            self.bar.update()
        self.network.manner.team.add_up(self.averages[len(self.weights) :], 1 / self.network.manner.team.size)
        self.confirm(totals := torch.stack(seen).tolist())
        return float(np.mean(totals))

    def gradients(self, steps: int, objective: Objective | None) -> Iterator[tuple[Tensor, list[Tensor]]]:
        """On the next batches. Without an objective, it is the patients' mean loss. All sites pass together."""
        lesson, team, rows = self.lesson, self.network.manner.team, self.batches.take(steps, self.plan.batch_size)
        placed = torch.as_tensor(rows, device=lesson.x.device)
        for parts, *known in zip(lesson.x.batches(team.share(rows)), *(it[placed] for it in lesson.truth), strict=True):
            own, outputs = Outcomes(*known), team.whole(self.network(*parts), rows.shape[2])
            if objective:
                total = objective(outputs, own)
            else:
                total = (self.network.head.loss(outputs, own, lesson.how) * own.weight).mean()
            found = torch.autograd.grad(total, self.weights, materialize_grads=True)
            gradients = [it.contiguous(memory_format=layout) for it, layout in zip(found, self.layouts, strict=True)]
            team.add_up(gradients)
            yield total.detach(), gradients

    def confirm(self, losses: list[float]) -> None:
        """That those of the last steps are numbers."""
        if not (fine := np.isfinite(losses)).all():
            raise FitError(
                f"Training diverged at step {self.steps - len(losses) + fine.argmin() + 1:,}: the loss is no longer a "
                f"number. Lower learning_rate, which is {self.plan.learning_rate:g}."
            )

    def state(self) -> dict[str, Any]:
        """All that `resume` needs."""
        return {"steps": self.steps, "tensors": self._tensors, "random": devices.random_state(self.lesson.x.device)}

    def resume(self, state: dict[str, Any], stride: int) -> None:
        """The steps so far were taken `stride` at a time."""
        with torch.no_grad():
            for tensor, saved in zip(self._tensors, state["tensors"], strict=True):
                tensor.copy_(saved)
        self.steps = state["steps"]
        for _ in range(self.steps // stride):
            self.batches.take(stride, self.plan.batch_size)
        devices.set_random_state(self.lesson.x.device, state["random"])

    @property
    def _tensors(self) -> list[Tensor]:
        parts = self.weights, self.statistics, self.averages, self.means, self.squares, self.counts
        return [tensor.detach() for part in parts for tensor in part]

    def _step(self, gradients: list[Tensor]) -> None:
        parts = self.weights, gradients, self.means, self.squares, self.counts
        with torch.no_grad():
            for pace in set(self.paces.tolist()):
                places = np.flatnonzero(self.paces == pace).tolist()
                weights, own, means, squares, counts = ([part[at] for at in places] for part in parts)
                # torch's fused step, without an `Optimizer`, whose first use spends seconds on importing a compiler.
                adamw(
                    *(weights, own, means, squares, [], counts),
                    fused=True,
                    amsgrad=False,
                    beta1=0.9,
                    beta2=0.99,
                    eps=1e-8,
                    maximize=False,
                    lr=self.plan.learning_rate * pace,
                    weight_decay=self.plan.weight_decay,
                )
            torch._foreach_lerp_(self.averages, self.weights + self.statistics, RECENCY / (self.steps + RECENCY))
        self.steps += 1

    def _capture(self) -> None:
        """Replay the encoder as CUDA graphs. On small images, starting its kernels takes longer than running them."""
        network, feed = self.network, self.lesson.x
        rows = np.resize(self.batches.own[0], (1, network.members, self.plan.batch_size))
        example = network.prepare(next(feed.batches(network.manner.team.share(rows)))[0])
        gc.collect()  # freeing an earlier graph during the capture would spoil it
        with devices.rough(feed.device, network.manner.rough):
            torch.cuda.make_graphed_callables(network.encoder, (example,), 2, allow_unused_input=True)


def _changing(network: Network) -> tuple[list[Tensor], list[Tensor]]:
    """The weights to train, and the running statistics of any batch norm."""
    weights: list[Tensor] = [it for it in network.parameters() if it.requires_grad]
    return weights, [it for name, it in network.named_buffers() if name.endswith(("running_mean", "running_var"))]


def _can_replay(network: nn.Module) -> bool:
    bodies = [part.body for part in network.modules() if isinstance(part, Given)]
    return all(isinstance(it, Backbone) and it.model.config.model_type in REPLAYED for it in bodies)
