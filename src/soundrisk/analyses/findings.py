"""Everything that a study found, before anything is drawn or written."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from soundrisk.arrays import Floats
from soundrisk.cohort import SMALLEST_GROUP, Cohort
from soundrisk.endpoint import Endpoint
from soundrisk.refitting import Learning
from soundrisk.validation import Bootstrap, Figure, Folds, HeldOut, Scores, Subgroups, differences, judged, score


@dataclass(frozen=True)
class Validated:
    """One model's validation. `differences` are from the study's first model."""

    name: str
    estimator: Any  # not fitted
    held_out: HeldOut
    scores: Scores
    differences: dict[str, Figure]
    subgroups: Subgroups
    bootstrap: Bootstrap | None = None

    @property
    def figures(self) -> list[Figure]:
        """Every row of its part of the metrics table."""
        return [*self.scores, *self.subgroups, *(self.bootstrap or ()), *self.differences.values()]


@dataclass(frozen=True)
class Findings:
    """The models validated at one endpoint, and the first of them fitted on every row, or as it was saved."""

    cohort: Cohort
    truth: Endpoint
    folds: Folds
    models: list[Validated]
    fitted: Any
    show_progress: bool

    @property
    def first(self) -> Validated:
        """The model that is saved and that the verdict is about."""
        return self.models[0]

    @property
    def external(self) -> bool:
        """Whether the risks were made elsewhere, so that nothing was fitted here."""
        return self.folds.kind == "none"

    @property
    def learning(self) -> Learning | None:
        """The saved model's curve, if it is a network."""
        return self.fitted.trained_.learning if hasattr(self.fitted, "trained_") and not self.external else None

    @cached_property
    def risk(self) -> Floats:
        """The first model's held-out risks, NaN for the rows that are left out of figures over all rows."""
        return judged(self.cohort, self.truth, self.first.held_out)

    @cached_property
    def fold_counts(self) -> list[dict[str, Any]]:
        """The rows and events on each side of each fold."""
        y, counts = self.cohort.y, []
        for fold, name in enumerate(self.folds.names):
            train, held = self.folds.split(fold)
            counts.append(
                {
                    "fold": name,
                    "training_rows": len(train),
                    "training_events": int(y[train].sum()),
                    "held_out_rows": len(held),
                    "held_out_events": int(y[held].sum()),
                    "set_aside_rows": len(y) - len(train) - len(held),
                    "small": self.cohort.people_in(held) < SMALLEST_GROUP,
                }
            )
        return counts

    @cached_property
    def event_rate_risk(self) -> Floats:
        """The held-out risks of a model with no predictors: each fold's training event rate, or else the cohort's."""
        if self.external:
            return np.full(len(self.truth), self.truth[~np.isnan(self.risk)].rate)
        trained = (self.folds.split(fold)[0] for fold in range(len(self.folds.names)))
        rates = [self.truth[rows].rate if rows.size else np.nan for rows in trained]
        return np.array(rates)[self.folds.of_row]


def judge(
    cohort: Cohort, folds: Folds, name: str, estimator: Any, held_out: HeldOut, first: list[Validated]
) -> list[Validated]:
    """One model at each endpoint. `first` is the same for the first model, or empty for that one."""
    found = []
    for at, truth in enumerate(cohort.endpoints):
        scores, risk = score(cohort, truth, held_out, folds.of_row), judged(cohort, truth, held_out)
        paired = differences(truth, risk, first[at].held_out.at(truth), first[at].name) if first else {}
        found.append(Validated(name, estimator, held_out, scores, paired, Subgroups(cohort, truth, risk)))
    return found


def by_endpoint(
    cohort: Cohort, folds: Folds, models: list[list[Validated]], fitted: Any, progress: bool
) -> list[Findings]:
    """From what `judge` gave for each model."""
    pairs = zip(cohort.endpoints, zip(*models, strict=True), strict=True)
    return [Findings(cohort, truth, folds, list(own), fitted, progress) for truth, own in pairs]
