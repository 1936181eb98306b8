"""From a patient's inputs to features. Those for a whole ensemble take and give (members, patients, ...)."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from soundrisk import cache
from soundrisk.errors import DataError
from soundrisk.nn.backbones import Backbone
from soundrisk.nn.layers import Dense, Dropout

SIDE = 7  # pixels, to which the convolutions shrink an image


def batched_mlp(members: int, inputs: int, width: int, depth: int, dropout: float) -> nn.Module:
    """`depth` layers of `width` units, for all the members at once."""
    layers = nn.Sequential()
    for before in [inputs] + [width] * (depth - 1):
        layers.extend([Dense(members, before, width), nn.SiLU(), Dropout(dropout)])
    return layers


def mlp(inputs: int, width: int, depth: int, dropout: float) -> nn.Module:
    """The same for one member."""
    return nn.Sequential(nn.Unflatten(0, (1, -1)), batched_mlp(1, inputs, width, depth, dropout), nn.Flatten(0, 1))


def cnn(shape: Sequence[int], channels: int, width: int, depth: int, dropout: float) -> nn.Module:
    """Convolutions that each halve the sides, at least `depth` of them, and then a layer of `width` units."""
    layers, (before, height, breadth) = nn.Sequential(), shape
    while len(layers) < 2 * depth or max(height, breadth) > SIDE:
        size = 3 if layers else 5
        layers.extend([nn.Conv2d(before, channels, size, 2, size // 2), nn.ReLU(inplace=True)])
        before, channels, height, breadth = channels, min(2 * channels, 128), (height + 1) // 2, (breadth + 1) // 2
    layers.extend([nn.Flatten(), nn.Dropout(dropout), nn.Linear(before * height * breadth, width), nn.ReLU()])
    for layer in layers:
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.xavier_uniform_(layer.weight)
    return layers


def probe(body: nn.Module, shape: Sequence[int]) -> np.ndarray:
    """Its features for two fixed inputs. Unlike its weights, they change when its code does."""
    try:
        with torch.no_grad():
            return body.eval()(torch.rand(2, *shape, generator=torch.Generator().manual_seed(0))).flatten(1).numpy()
    except (RuntimeError, AttributeError, TypeError, ValueError, IndexError) as error:
        raise DataError(
            f"The encoder should turn a batch of shape {(2, *shape)} into a row of features for each patient. "
            f"It failed: {error}"
        ) from error


class Given(nn.Module):
    """A backbone or the user's module. Its features get one size, so that one learning rate suits the head of any."""

    def __init__(self, body: nn.Module, shape: Sequence[int], dropout: float) -> None:
        super().__init__()
        self.body, self.dropout, found = body, nn.Dropout(dropout), probe(body, shape)
        self.features, self.behaviour = found.shape[1], cache.key(found)

    def extra_repr(self) -> str:
        return self.behaviour

    def forward(self, x: Tensor) -> Tensor:
        found = self.body(x).flatten(1)
        return self.dropout(
            layer_norm(found, [self.features]) * (8 / self.features**0.5) if self.features > 64 else found
        )


class Each(nn.Module):
    """An encoder of its own for each member."""

    def __init__(self, encoders: Iterable[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(encoders)
        # That order is faster, but a user's code may take the usual one for granted.
        self.channels_last = all(isinstance(it.body, Backbone) for it in self.modules() if isinstance(it, Given))

    def arranged(self) -> Each:
        """With its weights in the order of its inputs."""
        return self.to(memory_format=torch.channels_last) if self.channels_last else self

    def forward(self, x: Tensor) -> Tensor:
        order = torch.channels_last if x.ndim == 5 and self.channels_last else torch.contiguous_format
        pairs = zip(self.members, x, strict=True)
        return torch.stack([encoder(own.contiguous(memory_format=order)) for encoder, own in pairs])
