"""From a patient's inputs to features."""

from torch import nn

from soundrisk.nn.layers import Dense, Dropout


def mlp(members: int, inputs: int, width: int, depth: int, dropout: float) -> nn.Module:
    """`depth` layers of `width` units."""
    layers = nn.Sequential()
    for before in [inputs] + [width] * (depth - 1):
        layers.extend([Dense(members, before, width), nn.SiLU(), Dropout(dropout)])
    return layers
