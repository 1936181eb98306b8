"""A trained ensemble: all that prediction needs."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from soundrisk.arrays import Floats
from soundrisk.design.features import Features
from soundrisk.design.hazards import BinHazards
from soundrisk.nn import devices
from soundrisk.nn.images import Pixels
from soundrisk.nn.network import Network
from soundrisk.refitting import Learning, Robustness


@dataclass(frozen=True, eq=False)
class Trained:
    """For each cause and bin, link(hazard) = intercept + slope × the members' mean. The network rests on the CPU."""

    inputs: Features | Pixels
    network: Network
    hazards: BinHazards
    intercept: Floats
    slope: Floats
    learning: Learning
    robustness: Robustness | None

    def outputs(self, x: np.ndarray, device: str = "cpu") -> Floats:
        """Causes by bins by patients."""
        with self.running(device) as network:
            means = torch.cat([some.mean(0) for some in network.hazards(devices.tensor(x))]).cpu().numpy()
        return np.moveaxis(means * self.slope + self.intercept, 0, -1)

    def chosen_modules(self, x: np.ndarray, device: str = "cpu") -> np.ndarray:
        """Patients by modules: whether the first member has it among its top k."""
        with self.running(device) as network:
            modular = network.modular
            assert modular
            chosen = network.apply_to(devices.tensor(x), lambda some: modular.attend(network.prepare(some)[0])[2])
            return torch.cat(list(chosen)).cpu().numpy()

    @contextmanager
    def running(self, device: str) -> Iterator[Network]:
        """Images go to a GPU if there is one, unless `device` is "cpu"."""
        images = isinstance(self.inputs, Pixels)
        with devices.predicting(threads=images):
            if images and device != "cpu" and torch.cuda.is_available():
                yield copy.deepcopy(self.network).to(devices.choose(device, large=True))
            else:
                yield self.network if images else self._precise

    @cached_property
    def _precise(self) -> Network:
        """In double precision, a patient's risk does not depend on who else is in the batch."""
        return copy.deepcopy(self.network).double()
