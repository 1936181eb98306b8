"""A neural estimator's settings: checked, and with "auto" resolved for the data at hand."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

import numpy as np

from soundrisk.errors import DataError
from soundrisk.nn.heads import Loss
from soundrisk.nn.network import Blueprint
from soundrisk.nn.training import Schedule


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

    def schedule(self, rows: int, *, images: bool) -> Schedule:
        """The more rows, the larger the batches and the less is held back."""
        size = self.batch_size or int(np.clip(2 ** round(np.log2(3 * rows**0.5)), 32, 256 if images else 1024))
        decay, dropout = (0.05, 0.2) if images else (min(1, 1_000 / rows), 0.2 * min(1, 20_000 / rows))
        return Schedule(
            learning_rate=self.learning_rate or (0.005 if images else 0.01),
            weight_decay=decay if self.weight_decay is None else self.weight_decay,
            dropout=dropout if self.dropout is None else self.dropout,
            batch_size=min(size, rows),
            epochs=self.epochs,
            patience=4 if images else 2,
            progress=self.progress,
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
