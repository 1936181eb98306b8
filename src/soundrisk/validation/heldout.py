"""Each row's risk from a model that never saw it."""

from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from soundrisk.arrays import Floats, Ints
from soundrisk.endpoint import Endpoint
from soundrisk.errors import FitError
from soundrisk.metrics.over_time import Curves
from soundrisk.refitting import Learning, Robustness
from soundrisk.validation.folds import Folds
from soundrisk.validation.tasks import Refitted
from soundrisk.workers import Workers


@dataclass(frozen=True)
class HeldOut:
    """The held-out risks, NaN in a fold that could not be fitted, and what happened in the folds."""

    risk: Floats  # for a time-to-event outcome, a column for each of the times
    times: Floats | None
    failed: dict[int, str] = field(default_factory=dict)  # the reason, by fold
    unseen: dict[str, int] = field(default_factory=dict)  # rows predicted as the commonest level, by column
    constant: dict[str, list[int]] = field(default_factory=dict)  # the folds that a column dropped out of
    separated: dict[int, Any] = field(default_factory=dict)  # by fold, where maximum likelihood had to be stopped
    learning: dict[int, Learning] = field(default_factory=dict)  # by fold, of a network
    robustness: dict[int, Robustness] = field(default_factory=dict)
    borrowed: bool = False  # whether the curves' shape is the cohort's own, since only their ends were given

    def at(self, truth: Endpoint) -> Floats:
        """The risks that are judged against this endpoint."""
        return self.risk if self.times is None else self.risk[:, np.searchsorted(self.times, truth.horizon)].copy()

    def until(self, truth: Endpoint, rows: Ints | slice) -> Curves | None:
        """These rows' curves up to the horizon, if there is one."""
        if self.times is None:
            return None
        columns = slice(np.searchsorted(self.times, truth.horizon) + 1)
        risk = self.risk[rows, columns]
        return Curves(risk, self.times[columns], len(risk))


def curve_times(horizons: list[float]) -> Floats | None:
    """The times of the held-out curves. They lie closer at the start, where risks often climb fastest."""
    return np.union1d(horizons, horizons[-1] * np.linspace(0, 1, 25) ** 1.5) if horizons else None


def hold_out(workers: Workers, model: Refitted, folds: Folds, times: Floats | None = None) -> HeldOut:
    """Fit and predict every fold. One that cannot be fitted is recorded, and the others go on."""
    task, label = partial(model.fold, times=times), model.name
    results = workers.map(task, len(folds.names), f"{label}: folds", model.identity("folds"))
    risk = np.full((len(folds.of_row), *(() if times is None else times.shape)), np.nan)
    failed: dict[int, str] = {}
    separated: dict[int, Any] = {}
    learning: dict[int, Learning] = {}
    robustness: dict[int, Robustness] = {}
    unseen: Counter[str] = Counter()
    constant: dict[str, list[int]] = {}
    for fold, found in enumerate(results):
        if isinstance(found, str):
            failed[fold] = found
            continue
        risk[folds.of_row == fold] = found.risk
        unseen.update(found.unseen)
        if found.separated:
            separated[fold] = found.separated
        if found.learning:
            learning[fold] = found.learning
        if found.robustness:
            robustness[fold] = found.robustness
        for name in found.constant:
            constant.setdefault(name, []).append(fold)
    if len(failed) == len(folds.names):
        raise FitError(f"Model '{label}' could not be fitted in any fold. {failed[0]}")
    return HeldOut(risk, times, failed, dict(unseen), constant, separated, learning, robustness)
