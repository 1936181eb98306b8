"""An encoder of modules that compete through attention (Bae, Kim and Chang 2024)."""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d

from soundrisk.errors import DataError

POOLED = 7  # pixels along each side of an image, for the query
KEY = 8  # numbers for each head


class ModularEncoder(nn.Module):
    """Each of the `modules` turns an input of shape `inputs` into `features` numbers, and so does the whole.

    The input gives the query, and each module's output a key and a value. Outside each patient's `top_k` modules the
    scores become 0, not −∞, so those keep a soft weight and go on learning.
    """

    def __init__(
        self, modules: Iterable[nn.Module], inputs: int | Sequence[int], features: int, top_k: int = 1, heads: int = 4
    ) -> None:
        super().__init__()
        self.parts, self.top_k, self.heads = nn.ModuleList(modules), top_k, heads
        if not 1 <= top_k <= len(self.parts) or features % heads:
            raise DataError(
                f"top_k should be from 1 to the {len(self.parts)} modules, and the width a multiple of {heads}."
            )
        shape = [inputs] if isinstance(inputs, int) else list(inputs)
        self.query = nn.Linear(shape[0] * POOLED**2 if len(shape) == 3 else math.prod(shape), heads * KEY)
        self.key, self.value = nn.Linear(features, heads * KEY), nn.Linear(features, features)

    def forward(self, x: Tensor) -> Tensor:
        outputs, weights, _ = self.attend(x)
        return self.combine(outputs, weights)

    def attend(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For each patient and module: its output, its weight in each head, and whether it is among the top k."""
        outputs = torch.stack([part(x).flatten(1) for part in self.parts], 1)
        query = self.query((adaptive_avg_pool2d(x, POOLED) if x.ndim == 4 else x).flatten(1))
        scores = (query[:, None] * self.key(outputs)).unflatten(2, (self.heads, KEY)).sum(3) / KEY**0.5
        chosen = torch.zeros_like(scores[..., 0], dtype=torch.bool).scatter_(
            1, scores.mean(2).topk(self.top_k).indices, True
        )
        return outputs, (scores * chosen[..., None]).softmax(1), chosen

    def combine(self, outputs: Tensor, weights: Tensor) -> Tensor:
        """The weighted sum of the modules' values."""
        return (weights[..., None] * self.value(outputs).unflatten(2, (self.heads, -1))).sum(1).flatten(1)
