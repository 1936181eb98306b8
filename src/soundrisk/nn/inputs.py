"""What a network is fed: a table, images, or both. All that is learnt here comes from the training rows."""

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import nn

from soundrisk.arrays import Floats, Ints
from soundrisk.columns import Rule
from soundrisk.design import Coded, Predictor
from soundrisk.design.features import Features
from soundrisk.errors import DataError
from soundrisk.images import ImageFiles, Stack
from soundrisk.images.files import USUAL_SIDE
from soundrisk.nn import devices
from soundrisk.nn.backbones import RESNETS, Backbone
from soundrisk.nn.frozen import Embedder, Frozen
from soundrisk.nn.images import Pixels
from soundrisk.nn.network import Make
from soundrisk.nn.team import ALONE, Team

type Parts = list[np.ndarray | Stack]


@dataclass(frozen=True)
class Encoding:
    """An estimator's settings of the same names. The encoder is not "auto", and None is."""

    encoder: str | nn.Module
    freeze: bool = False
    image_size: int | None = None
    stain: bool | None = None

    @property
    def small(self) -> bool:
        """Whether the encoder is one of our own."""
        return self.encoder in ("mlp", "cnn")

    @property
    def pretrained(self) -> bool:
        return isinstance(self.encoder, str) and not self.small and self.encoder not in RESNETS


@dataclass(frozen=True, eq=False)
class Inputs:
    """How a trained network reads patients."""

    table: Features
    pixels: Pixels | None = None
    frozen: Frozen | None = None

    @property
    def predictors(self) -> Sequence[Predictor]:
        return self.table.predictors

    @property
    def first(self) -> Pixels | int:
        """What the trained encoder takes: images, or so many numbers."""
        return len(self.frozen.centre) if self.frozen else self.pixels or self.table.width

    @property
    def columns(self) -> int:
        """The numbers that join the images' features."""
        return self.table.width if self.pixels else 0

    def of_new(
        self, table: pd.DataFrame, rules: Mapping[str, Rule], images: Stack | None, device: torch.device, progress: bool
    ) -> Parts:
        """From raw columns under the predictors' names."""
        if images is None or self.pixels is None:
            return [self.table(table, rules)]
        columns: Parts = [self.table(table, rules)] if self.columns else []
        if self.frozen is None:
            return [images, *columns]
        with devices.predicting(device, threads=True):
            features = Embedder(self.frozen.encoder, self.pixels, device, progress=progress)(images)
        return [self.frozen.scaled(features), *columns]


@dataclass(eq=False)
class Source:
    """All the rows that folds are drawn from. Decoded images and frozen features are shared between the folds."""

    columns: list[Coded]
    images: Stack | ImageFiles | None
    encoding: Encoding
    progress: bool
    _stacks: dict[int, Stack] = field(default_factory=dict)
    _features: dict[str, np.ndarray] = field(default_factory=dict)

    def learn(self, rows: Ints, weight: Floats, device: torch.device, team: Team, without: Collection[str]) -> Inputs:
        """The columns named in `without` get no inputs."""
        table = Features.learn(self.columns, rows, weight, without)
        if self.images is None:
            return Inputs(table)
        pixels = self._pixels(rows)
        if not self.encoding.freeze:
            return Inputs(table, pixels)
        return Inputs(table, pixels, Frozen.learn(self._given, self._embedded(self._given, pixels, device, team)[rows]))

    def parts(self, inputs: Inputs, rows: Ints | slice, device: torch.device) -> Parts:
        """For any rows, trained on or not."""
        if inputs.pixels is None:
            return [inputs.table.of_rows(self.columns, rows)]
        columns: Parts = [inputs.table.of_rows(self.columns, rows)] if inputs.columns else []
        if frozen := inputs.frozen:
            return [frozen.scaled(self._embedded(frozen.encoder, inputs.pixels, device, ALONE)[rows]), *columns]
        return [self._stack(inputs.pixels.shape[1])[rows], *columns]

    def maker(self, inputs: Inputs) -> Make | None:
        """Of the encoder to train, unless that is one of our own."""
        name, pixels = self.encoding.encoder, inputs.pixels
        if self.encoding.small or inputs.frozen:
            return None
        if isinstance(name, str) and name in RESNETS and pixels:
            return lambda: Backbone.resnet(name, pixels.shape[0])
        return lambda: copy.deepcopy(self._given)

    @cached_property
    def _given(self) -> nn.Module:
        encoder = self.encoding.encoder
        return Backbone.pretrained(encoder) if isinstance(encoder, str) else copy.deepcopy(encoder).cpu()

    def _embedded(self, encoder: nn.Module, pixels: Pixels, device: torch.device, team: Team) -> np.ndarray:
        """Every row's features. Nothing in them depends on any other row."""
        if (how := repr([pixels.shape, pixels.mean])) not in self._features:
            embedder = Embedder(encoder, pixels, device, progress=self.progress and not team.rank)
            self._features[how] = embedder.cached(self._stack(pixels.shape[1]), team)
        return self._features[how]

    def _stack(self, side: int) -> Stack:
        if isinstance(self.images, Stack):
            return self.images
        assert self.images
        if side not in self._stacks:
            self._stacks[side] = self.images.cached(side)
        return self._stacks[side]

    def _pixels(self, rows: Ints) -> Pixels:
        encoding, files = self.encoding, self.images if isinstance(self.images, ImageFiles) else None
        images = self._stack((encoding.image_size or files.usual_side(rows)) if files else 0)[rows]
        pixels, channels, in_bytes = Pixels.learn(images), images.shape[0], images.planes.dtype == np.uint8
        if encoding.stain and not (in_bytes and channels == 3):
            raise DataError("Stain jitter takes colour images in bytes, and these are not. Drop the setting stain.")
        stained = pixels.stained if encoding.stain is None else encoding.stain
        pixels = replace(pixels, column=files.column if files else None, stained=stained and not encoding.freeze)
        if isinstance(encoding.encoder, nn.Module):
            return replace(pixels, mean=[0.0], sd=[255.0 if in_bytes else 1.0])
        if not encoding.pretrained:
            return pixels
        backbone = self._given
        assert isinstance(backbone, Backbone)
        assert backbone.scaling
        full = 255 if in_bytes or pixels.largest > 1 else 1
        if channels not in (1, backbone.channels) or pixels.largest > 255 or min(pixels.mean) < 0.001 * -full:
            raise DataError(
                f"The encoder '{encoding.encoder}' takes 1 or {backbone.channels} channels, with pixels from 0 to 1 or "
                f"to 255. These images have {channels}, with pixels as large as {pixels.largest:g}. Scale them."
            )
        mean, sd = ((full * np.array(it, float, ndmin=1)).tolist() for it in backbone.scaling)
        # A frozen encoder cannot get used to another scale than that of its own training.
        enlarge = encoding.freeze and not encoding.image_size and max(images.shape[1:]) < USUAL_SIDE
        return replace(pixels, mean=mean, sd=sd, enlarged=USUAL_SIDE if enlarge else None)
