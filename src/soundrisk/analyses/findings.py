"""Everything that a study found, before anything is drawn or written."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from soundrisk import metrics
from soundrisk.arrays import Floats
from soundrisk.cohort import SMALLEST_GROUP, Cohort, Notice
from soundrisk.endpoint import Endpoint
from soundrisk.linear.sample import collinear_in_words
from soundrisk.linear.unshrunk import STOP
from soundrisk.refitting import NOTHING_LEARNT, Learning
from soundrisk.text import count, listing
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

    @cached_property
    def notices(self) -> list[Notice]:
        """Every warning: about the data, the pooling, and each model's folds and resamples."""
        notices = [*self.cohort.notices, *self._design_notices()]
        if not self.external and (dropped := getattr(self.fitted, "collinear_", None)):
            text = f"The saved model leaves out {count(len(dropped), 'term')} that other terms explain."
            notices.append(Notice(text, f"That is {collinear_in_words(dropped)}."))
        if self.learning and not self.learning.best:
            notices.append(Notice(f"The saved network {NOTHING_LEARNT}"))
        for model in self.models:
            prefix = f"Model '{model.name}': " * (len(self.models) > 1)
            notices += [Notice(prefix + text) for text in self._model_notices(model, model is self.first)]
        return notices

    def _design_notices(self) -> list[Notice]:
        cohort, across = self.cohort, self.first.scores.across
        texts = []
        if across.method == "internal":
            alone = "With fewer than two sites, validation is internal. It says nothing about another hospital."
            texts += [alone] * (not self.external)
        elif across.method == "none":
            texts.append("Fewer than three sites have enough events, so nothing was pooled.")
        elif across.few:
            texts.append(f"With only {across.sites} sites, the prediction intervals are uninformative.")
        sites = self.first.scores.sites.items()
        if short := [name for name, own in sites if own["expected"].note.startswith("not estimable")]:
            by_site = cohort.rows_by_site()
            places = [f"'{name}'" for name in short if cohort.people_in(by_site[name]) >= SMALLEST_GROUP]
            places += [count(len(short) - len(places), "small site")] * (len(places) < len(short))
            texts.append(
                f"Not estimable at {listing(places, 12, quote=False)}: follow-up is too short there, or at all other "
                "sites."
            )
        if direction := self._censoring_by_risk():
            texts.append(
                f"Patients with {direction} risks were censored earlier. That biases observed risks, O:E and Brier "
                "scores over all rows. A site's own, and the pooled ones, are biased only if it happens within sites."
            )
        if cohort.horizons[1:] and across.method != "internal":
            texts = [f"At horizon {self.truth.horizon:g}: {text[0].lower()}{text[1:]}" for text in texts]
        if cohort.people < len(cohort.y):
            texts.append(
                f"{count(len(cohort.y), 'row')} come from {count(cohort.people, 'patient')}. "
                + (
                    "The verdict"
                    if self.external
                    else "Folds and resamples keep a patient's rows together, and the verdict"
                )
                + " allows for them. Confidence intervals count rows, so they are somewhat too narrow."
            )
        return [Notice(text) for text in texts]

    def _censoring_by_risk(self) -> str:
        """Whether "higher" or "lower" risks clearly go with censoring before the horizon, if much of it is censored."""
        if not self.cohort.followup:
            return ""
        rows = ~np.isnan(self.risk)
        if np.mean(self.truth[rows].weight == 0) < 0.1:
            return ""
        reverse = self.cohort.followup[rows].reversed()
        index = metrics.concordance(reverse, self.risk[rows], horizon=self.truth.horizon * (1 - 1e-6))
        return "higher" if index.low > 0.55 else "lower" if index.high < 0.45 else ""

    def _model_notices(self, model: Validated, about_columns: bool) -> list[str]:
        held_out, texts = model.held_out, []
        if held_out.failed:
            lost = np.isin(self.folds.of_row, list(held_out.failed)).sum()
            names = listing(self.folds.names[fold] for fold in held_out.failed)
            texts.append(
                f"No fit without {names}, whose {count(lost, 'row')} have no held-out risk. "
                + next(iter(held_out.failed.values()))
            )
        if held_out.separated:
            texts.append(
                f"Maximum likelihood has no finite estimate in {count(len(held_out.separated), 'fold')}, because of "
                f"separation. It was stopped there after {STOP} steps."
            )
        if idle := [fold for fold, curve in held_out.learning.items() if not curve.best]:
            texts.append(f"In {count(len(idle), 'fold')}, the network {NOTHING_LEARNT}")
        if held_out.unseen and about_columns:
            places = (f"'{name}' ({count(rows, 'row')})" for name, rows in held_out.unseen.items())
            texts.append(
                "Some held-out rows have a level that their fold's training rows lack: "
                f"{listing(places, 8, quote=False)}. They were predicted as the commonest level."
            )
        if held_out.constant and about_columns:
            places = (f"'{name}' ({count(len(folds), 'fold')})" for name, folds in held_out.constant.items())
            texts.append(
                "Constant or empty in the training rows of some folds, where their values had no effect: "
                f"{listing(places, 8, quote=False)}."
            )
        if model.bootstrap and model.bootstrap.used < model.bootstrap.asked:
            texts.append(
                f"Only {model.bootstrap.used} of {model.bootstrap.asked} bootstrap resamples could be fitted, so the "
                "optimism may be understated."
            )
        return texts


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


def all_notices(views: list[Findings]) -> list[Notice]:
    """Those of every endpoint, each once."""
    return list(dict.fromkeys(notice for findings in views for notice in findings.notices))
