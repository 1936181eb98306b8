"""From features to a loss for each patient, and to hazards. A yes/no outcome is a hazard with one bin.

A head's outputs are (members, patients, causes, bins), or for Cox's one score for each cause.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from soundrisk.arrays import Floats, Ints
from soundrisk.design.grid import Grid
from soundrisk.followup import Followup
from soundrisk.nn import losses
from soundrisk.nn.layers import Dense
from soundrisk.nn.targets import on_grid

SHAPES = 6  # Legendre polynomials, in which a feature's effect changes over the bins
MEMORY = 16  # units of the recurrent head


class Outcomes(NamedTuple):
    """As in the losses. `order` rises with the time."""

    bins: Tensor
    event: Tensor
    exposure: Tensor
    order: Tensor
    weight: Tensor
    site: Tensor

    @classmethod
    def of(cls, followup: Followup, weight: Floats, site: Ints, grid: Grid, device: torch.device) -> Outcomes:
        """The weights get a mean of 1."""
        others = (
            torch.tensor(followup.place),
            torch.tensor(weight / weight.mean(), dtype=torch.float32),
            torch.tensor(site),
        )
        return cls(*(part.to(device) for part in (*on_grid(followup, grid), *others)))


@dataclass(frozen=True)
class Loss:
    """An estimator's settings of the same names."""

    loss: str = "nll"
    alpha: float = 0.0
    ranking: float = 0.0


class Head(nn.Module):
    """`start` holds the outputs of an untrained network, which `begin` sets to the life table."""

    family, link = "hazard", "logit"
    start: Tensor

    def __init__(self, members: int, features: int, causes: int, trend: Floats) -> None:
        super().__init__()
        self.causes = causes
        self.register_buffer("start", torch.zeros(causes, len(trend)))

    def begin(self, logits: Tensor) -> None:
        """`logits` set each cause in each bin against surviving it."""
        self.start.copy_(logits)

    def loss(self, outputs: Tensor, truth: Outcomes, how: Loss) -> Tensor:
        """Members by patients."""
        bins, event, exposure = (part.flatten() for part in truth[:3])
        found = losses.discrete(outputs.flatten(0, 1), bins, event, exposure, how.alpha, self.family, how.loss)
        found = found.view_as(truth.weight)
        if not how.ranking:
            return found
        members = zip(outputs, truth.bins, truth.event, strict=True)
        pairs = torch.stack([losses.ranking_loss(*member, head=self.family) for member in members])
        return torch.lerp(found, pairs, how.ranking)

    def slopes(self, outputs: Tensor, along: Tensor, truth: Outcomes, how: Loss) -> Tensor:
        """For IRM: the loss's derivative as each patient's outputs move `along`. In closed form where it has one."""
        if (self.family, self.link, how) == ("hazard", "logit", Loss()):
            bins, event, exposure = (part.flatten() for part in truth[:3])
            return losses.scale_slopes(outputs.flatten(0, 1), bins, event, exposure, along.flatten(0, 1)).view_as(
                truth.weight
            )
        total = (self.loss(outputs, truth, how) * truth.weight).sum()
        return (torch.autograd.grad(total, outputs, create_graph=True)[0] * along).sum((2, 3)) / truth.weight

    @property
    def baseline(self) -> Tensor:
        """The outputs without predictors."""
        return self.start

    def hazards(self, outputs: Tensor) -> Tensor:
        """Each cause's own hazard in each bin, on the scale of `link`."""
        return outputs if self.causes == 1 else _cause_specific(outputs)


class Hazard(Head):
    """Each feature's effect is a smooth curve over the bins, whose bends are learnt more slowly than its level."""

    shapes: Tensor

    def __init__(self, members: int, features: int, causes: int, trend: Floats) -> None:
        super().__init__(members, features, causes, trend)
        orders = np.arange(min(SHAPES, len(trend)))
        shapes = np.polynomial.legendre.legvander(trend, orders[-1]) / (2 + 2 * orders)
        self.register_buffer("shapes", torch.tensor(np.kron(np.eye(causes), shapes.T), dtype=torch.float32))
        self.output = Dense(members, features, causes * len(orders), gain=0)

    @classmethod
    def linear(cls, levels: Floats, slopes: Floats, trend: Floats) -> Self:
        """From intercepts (members, causes, bins), and each feature's level and change (members, ..., causes, 2)."""
        members, features, causes, _ = slopes.shape
        head, start = cls(members, features, causes, trend), levels.mean(axis=0)
        effects = np.einsum("mfcs,sk->mfck", slopes, [np.ones(len(trend)), trend]).reshape(members, features, -1)
        inverse = np.linalg.pinv(head.shapes.double().numpy())
        found = {"output.weight": effects @ inverse, "output.bias": (levels - start).reshape(members, 1, -1) @ inverse}
        head.load_state_dict({name: torch.tensor(it) for name, it in (found | {"start": start}).items()}, strict=False)
        return head

    def forward(self, features: Tensor) -> Tensor:
        # The shapes go into the weights first: a product with so few outputs for each patient would be slower.
        start = torch.addmm(self.start.view(1, -1), self.output.bias[:, 0], self.shapes)[:, None]
        return torch.baddbmm(start, features, self.output.weight @ self.shapes).unflatten(2, (self.causes, -1))


class DeepHit(Hazard):
    """One softmax over all causes and bins, and outlasting the grid."""

    family = "deephit"

    def begin(self, logits: Tensor) -> None:
        log_events, log_survival = losses.log_probabilities(logits[None], "hazard")
        super().begin(log_events[0] - log_survival[0, -1])

    def hazards(self, outputs: Tensor) -> Tensor:
        log_events, log_survival = losses.log_probabilities(outputs.flatten(0, 1), self.family)
        return super().hazards((log_events - log_survival[:, None, 1:]).view_as(outputs))


class Drsa(Head):
    """An LSTM that runs over the bins, and at each is given the features and the bin's place."""

    clock: Tensor

    def __init__(self, members: int, features: int, causes: int, trend: Floats) -> None:
        super().__init__(members, features, causes, trend)
        # The factors on the clock and the logits bring both to the size of the LSTM's own units.
        self.register_buffer("clock", torch.tensor(3 * trend, dtype=torch.float32)[:, None, None])
        self.given, self.output = Dense(members, features, MEMORY - 1), Dense(members, MEMORY, causes, gain=0)
        # Each member has torch's own LSTM, which is faster than batching the members' steps by hand.
        self.recurrent = nn.ModuleList(nn.LSTM(MEMORY, MEMORY) for _ in range(members))

    def forward(self, features: Tensor) -> Tensor:
        bins, patients = len(self.clock), features.shape[1]
        clock = self.clock.expand(bins, patients, 1)
        given = (torch.cat([own.expand(bins, -1, -1), clock], 2) for own in self.given(features))
        states = torch.stack([lstm(steps)[0] for lstm, steps in zip(self.recurrent, given, strict=True)])
        logits = (states @ self.output.weight[:, None]) + self.output.bias[:, None]
        return 2 * logits.permute(0, 2, 3, 1) + self.start


class Cox(Head):
    """DeepSurv: the partial likelihood within each batch. The baseline is fitted after training."""

    link = "cloglog"

    def __init__(self, members: int, features: int, causes: int, trend: Floats) -> None:
        super().__init__(members, features, causes, trend)
        self.output = Dense(members, features, causes, gain=0)

    @classmethod
    def linear(cls, levels: Floats, slopes: Floats, trend: Floats) -> Self:
        """As `Hazard.linear`, without the changes."""
        members, features, causes, _ = slopes.shape
        head, start = cls(members, features, causes, trend), levels.mean(axis=0)
        found = {"output.weight": slopes[..., 0], "output.bias": (levels - start).mean(axis=2)[:, None], "start": start}
        head.load_state_dict({name: torch.tensor(it) for name, it in found.items()})
        return head

    @property
    def baseline(self) -> Tensor:
        return torch.zeros_like(self.start[:, :1])

    def forward(self, features: Tensor) -> Tensor:
        return self.output(features)[..., None]

    def loss(self, outputs: Tensor, truth: Outcomes, how: Loss) -> Tensor:
        happened = truth.event[:, None] == torch.arange(1, self.causes + 1, device=outputs.device)[:, None]
        scores = outputs[..., 0].mT.float()
        order, weight = (part[:, None].expand_as(scores) for part in (truth.order, truth.weight))
        # Measured from scores of 0, at which an event costs 1, so that it does not grow with the batch.
        own, plain = (losses.partial_likelihood(it, order, weight) for it in (scores, torch.zeros_like(scores)))
        return ((own - plain + 1) * happened).sum(1)

    def hazards(self, outputs: Tensor) -> Tensor:
        return outputs + self.start


HEADS: dict[str, type[Head]] = {"hazard": Hazard, "drsa": Drsa, "deephit": DeepHit, "cox": Cox}


def _cause_specific(logits: Tensor) -> Tensor:
    """The causes share each bin's cumulative hazard as they share its events."""
    rates = softplus(logits.logsumexp(-2, keepdim=True)) * logits.softmax(-2)
    return rates + (-torch.expm1(-rates)).clamp(min=1e-30).log()
