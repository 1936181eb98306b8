"""A neural estimator's settings: checked, and with "auto" resolved for the data at hand."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

import numpy as np

from soundrisk.errors import DataError
from soundrisk.nn.heads import Loss
from soundrisk.nn.inputs import Inputs
from soundrisk.nn.network import Blueprint
from soundrisk.nn.trainer import Schedule

BATCH_PIXELS = 2**22  # the most in one batch, unless asked: 64 images of 224 by 224


@dataclass(frozen=True)
class Settings:
    """None stands for "auto", and `bins` is None for a yes/no outcome."""

    blueprint: Blueprint
    objective: str
    penalty: float | None
    end_to_end: bool
    dropout: float | None
    learning_rate: float | None
    weight_decay: float | None
    batch_size: int | None
    epochs: int
    recalibrate: bool
    device: str
    seed: int
    progress: bool
    loss: Loss = field(default_factory=Loss)
    bins: int | Sequence[float] | None = None
    horizons: Sequence[float] = ()

    def schedule(self, rows: int, inputs: Inputs, *, given: bool) -> Schedule:
        """The more rows, the larger the batches and the less is held back. A `given` encoder is none of our own."""
        if isinstance(first := inputs.first, int):
            most, rate, patience, gain = 1024, 0.003 if inputs.frozen else 0.01, 2, 3e-4
            decay, dropout = min(1, 1_000 / rows), 0.2 * min(1, 20_000 / rows)
        else:
            most = int(np.clip(2 ** int(np.log2(BATCH_PIXELS / np.prod(first.shape[1:]))), 8, 256))
            rate, patience, gain, decay, dropout = 0.001 if given else 0.005, 6, 2e-3, 0.05, 0.2
        size = self.batch_size or min(max(2 ** round(np.log2(3 * rows**0.5)), 32), most)
        return Schedule(
            learning_rate=self.learning_rate or rate,
            weight_decay=decay if self.weight_decay is None else self.weight_decay,
            dropout=dropout if self.dropout is None else self.dropout,
            batch_size=min(size, rows),
            epochs=self.epochs,
            patience=patience,
            gain=gain,
        )


def number(model: Any, name: str, low: float, high: float, *unset: Any) -> Any:
    """A setting within its limits, and whole if `low` is. It is None if it has the value `unset`."""
    value, whole = getattr(model, name), isinstance(low, int)
    if isinstance(value, str | None) and value in unset:
        return None
    if isinstance(value, Integral if whole else Real) and not isinstance(value, bool):
        given: Any = value
        if low <= given <= high and given < np.inf:
            return int(given) if whole else float(given)
    limits = f"from {low:g} to {high:,}" if high < 1e9 else f"of {low:g} or more"
    raise DataError(f"{name} should be a {'whole ' * whole}number {limits}, not {value!r}.")
