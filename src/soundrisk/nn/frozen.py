"""An encoder that is not trained. Its features are worked out once, for all folds and models."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from filelock import FileLock
from torch import nn

from soundrisk import cache
from soundrisk.images import Stack
from soundrisk.nn import devices
from soundrisk.nn.encoders import probe
from soundrisk.nn.feed import Feed
from soundrisk.nn.images import Pixels, Prepare
from soundrisk.nn.team import Team
from soundrisk.progress import bar

BLOCK = 4_096  # images in one file of the cache


@dataclass(frozen=True, eq=False)
class Frozen:
    """The network's inputs are (features − `centre`) × `factor`."""

    encoder: nn.Module
    centre: np.ndarray
    factor: np.ndarray

    @classmethod
    def learn(cls, encoder: nn.Module, features: np.ndarray) -> Frozen:
        """As in a table, each gets an SD of ½, but one that hardly varies is not blown up."""
        sd = features.std(axis=0)
        return cls(encoder, features.mean(axis=0), 0.5 / np.maximum(sd, sd.mean() / 2 + 1e-12))

    def scaled(self, features: np.ndarray) -> np.ndarray:
        return (features - self.centre) * self.factor


class Embedder:
    """Runs the encoder on a device, in single precision, so that training sees the features that prediction will."""

    def __init__(self, encoder: nn.Module, pixels: Pixels, device: torch.device, *, progress: bool) -> None:
        self.encoder, self.pixels, self.device, self.progress = encoder, pixels, device, progress
        self._steps: Sequence[nn.Module] = ()

    def __call__(self, images: Stack, label: str = "") -> np.ndarray:
        """Patients by features."""
        if not self._steps:
            encoder = self.encoder if self.device.type == "cpu" else copy.deepcopy(self.encoder).to(self.device)
            self._steps = Prepare(self.pixels).to(self.device).eval(), encoder.eval()
        (prepare, encoder), feed, found = self._steps, Feed([images], self.device), []
        size = max(feed.pass_size(1) * images.shape[1] ** 2 // (self.pixels.enlarged or images.shape[1]) ** 2, 1)
        rows = np.resize(np.arange(len(images)), (-(-len(images) // size), 1, size))  # batches of one size
        for (batch,) in bar(feed.batches(rows), f"image features{label}", self.progress, slow=True, total=len(rows)):
            with torch.no_grad():
                found.append(encoder(prepare(batch)[0].contiguous()).flatten(1))
        return torch.cat(found)[: len(images)].cpu().numpy()

    def cached(self, images: Stack, team: Team) -> np.ndarray:
        """The same by way of the disk. Processes that share one begin at different blocks."""
        pixels = self.pixels
        how = pixels.mean, pixels.sd, pixels.enlarged, self.device.type, probe(self.encoder, images.shape)
        folder = cache.folder("features", *devices.identity(self.encoder), *how)
        starts, found = np.arange(0, len(images), BLOCK), {}
        for done, start in enumerate(np.roll(starts, -team.rank * len(starts) // team.size), 1):
            some = images[start : start + BLOCK]
            path = folder / f"{cache.key(some.shape, some.prints)}.npy"
            with FileLock(path.with_suffix(".lock")):
                if not path.exists():
                    with cache.writing(path) as file:
                        np.save(file, self(some, f", part {done} of {len(starts)}" * (len(starts) > 1)))
            found[start] = np.load(path)
        return np.concatenate([found[start] for start in starts])
