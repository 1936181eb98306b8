"""A trained ensemble: all that prediction needs."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from soundrisk.arrays import Floats
from soundrisk.design.hazards import BinHazards
from soundrisk.images import Stack
from soundrisk.nn import devices
from soundrisk.nn.feed import Feed
from soundrisk.nn.inputs import Inputs, Parts
from soundrisk.nn.network import Manner, Network
from soundrisk.refitting import Learning, Robustness


@dataclass(frozen=True, eq=False)
class Trained:
    """For each cause and bin, link(hazard) = intercept + slope × the members' mean. The network rests on the CPU."""

    inputs: Inputs
    network: Network
    hazards: BinHazards
    intercept: Floats
    slope: Floats
    learning: Learning
    robustness: Robustness | None

    @property
    def size(self) -> int:
        """The number of weights, with those of a frozen encoder."""
        frozen = self.inputs.frozen
        return self.network.size + (sum(it.numel() for it in frozen.encoder.parameters()) if frozen else 0)

    def outputs(self, parts: Parts, device: str = "cpu", progress: bool = False) -> Floats:
        """Causes by bins by patients."""
        means = self.run(parts, lambda it, *x: it.head.hazards(it(*x)).mean(0), device, progress)
        return np.moveaxis(means * self.slope + self.intercept, 0, -1)

    def by_member(self, parts: Parts, device: str = "cpu", progress: bool = False) -> Floats:
        """The same for each member in turn, along a first axis."""
        own = self.run(parts, lambda it, *x: it.head.hazards(it(*x)).transpose(0, 1), device, progress)
        return np.moveaxis(own * self.slope + self.intercept, 0, -1)

    def chosen_modules(self, parts: Parts, device: str = "cpu") -> np.ndarray:
        """Patients by modules: whether the first member has it among its top k."""

        def chosen(network: Network, x: Tensor, *_: Tensor) -> Tensor:
            assert network.modular
            return network.modular.attend(network.prepare(x)[0])[2]

        return self.run(parts, chosen, device)

    def image_features(self, parts: Parts, device: str = "cpu") -> np.ndarray:
        """Patients by features: a frozen encoder's, or else the first member's."""
        if not isinstance(parts[0], Stack):
            return parts[0]
        return self.run(parts, lambda network, x, *_: network.encoder(network.prepare(x))[0], device)

    def run(self, parts: Parts, step: Callable[..., Tensor], device: str = "cpu", progress: bool = False) -> np.ndarray:
        """`step` takes the network and a batch, and gives a row for each patient. Only images go to a GPU."""
        images = isinstance(parts[0], Stack)
        place = devices.for_prediction(device if images else "cpu")
        with devices.predicting(place, threads=images):
            network = self.network if images else self._precise
            network = copy.copy(network) if place.type == "cpu" else copy.deepcopy(network).to(place)
            found = network.working(Manner(progress=progress)).apply_to(
                Feed.of(parts, place), lambda *x: step(network, *x)[None]
            )
            return torch.cat(list(found), 1)[0].cpu().numpy()

    @cached_property
    def _precise(self) -> Network:
        """In double precision, a patient's risk does not depend on who else is in the batch."""
        return copy.deepcopy(self.network).double()
