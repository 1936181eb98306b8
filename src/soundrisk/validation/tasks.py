"""One fold or one resample, as a task that can run anywhere."""

from dataclasses import dataclass, field, replace
from pickle import PicklingError
from typing import Any, Self

import joblib
import numpy as np

from soundrisk.arrays import Floats
from soundrisk.cohort import Cohort
from soundrisk.errors import FitError
from soundrisk.refitting import Refit, Refitter
from soundrisk.validation.folds import Folds
from soundrisk.validation.foreign import refitter_for


@dataclass(frozen=True, eq=False)
class Shared:
    """What every task needs. A worker keeps its latest model's refitter, whose columns are coded only once."""

    cohort: Cohort
    folds: Folds
    _refitters: dict[str, Refitter] = field(default_factory=dict)

    @classmethod
    def of(cls, cohort: Cohort, folds: Folds) -> Self:
        """Without the file's IDs and unused columns, which no worker needs."""
        table = replace(cohort.table, frame=cohort.table.frame.iloc[:0, :0].copy())
        return cls(replace(cohort, table=table, notices=[], kinds={}, subgroups={}), folds)

    def refitter(self, model: Refitted) -> Refitter:
        if model.key not in self._refitters:
            self._refitters.clear()
            self._refitters[model.key] = refitter_for(model.estimator, self.cohort, compared=model.compared)
        return self._refitters[model.key]


@dataclass(frozen=True, eq=False)
class Refitted:
    """An unfitted estimator under its name. `study` identifies the data and settings of work that can be resumed."""

    name: str
    estimator: Any
    compared: bool = False
    study: str | None = None

    @property
    def key(self) -> str:
        return f"{self.name} {self.compared}"

    def identity(self, *more: object) -> list[object] | None:
        """None also for an estimator that cannot be pickled, whose changes could not be noticed."""
        try:
            return [self.study, self.key, joblib.hash(self.estimator), *more] if self.study else None
        except TypeError, AttributeError, PicklingError:
            return None

    def fold(self, shared: Shared, fold: int, times: Floats | None) -> Refit | str:
        """Its held-out risks, or why there are none."""
        train, held = shared.folds.split(fold)
        if not train.size:
            return "Every other row has a held-out patient's ID. If each site numbers its own, add --ids-within-site."
        try:
            return replace(shared.refitter(self)(train, np.ones(len(train)), held, times=times), equation=None)
        except FitError as error:
            return error.brief
