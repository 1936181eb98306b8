"""A study's warnings: about the data, the pooling, and each model's folds and resamples."""

import numpy as np

from soundrisk import metrics
from soundrisk.analyses.findings import Findings, Validated
from soundrisk.cohort import SMALLEST_GROUP, Notice
from soundrisk.linear.sample import collinear_in_words
from soundrisk.linear.unshrunk import STOP
from soundrisk.refitting import NOTHING_LEARNT
from soundrisk.text import count, listing, tallies


def all_notices(views: list[Findings]) -> list[Notice]:
    """Those of every endpoint, each once."""
    return list(dict.fromkeys(notice for findings in views for notice in _notices(findings)))


def _notices(findings: Findings) -> list[Notice]:
    notices = [*findings.cohort.notices, *_of_design(findings)]
    if not findings.external and (dropped := getattr(findings.fitted, "collinear_", None)):
        text = f"The saved model leaves out {count(len(dropped), 'term')} that other terms explain."
        notices.append(Notice(text, f"That is {collinear_in_words(dropped)}."))
    if findings.learning and not findings.learning.best:
        notices.append(Notice(f"The saved network {NOTHING_LEARNT}"))
    for model in findings.models:
        prefix = f"Model '{model.name}': " * (len(findings.models) > 1)
        notices += [Notice(prefix + text) for text in _of_model(findings, model, model is findings.first)]
    return notices


def _of_design(findings: Findings) -> list[Notice]:
    cohort, across = findings.cohort, findings.first.scores.across
    texts = []
    if across.method == "internal":
        alone = "With fewer than two sites, validation is internal. It says nothing about another hospital."
        texts += [alone] * (not findings.external)
    elif across.method == "none":
        texts.append("Fewer than three sites have enough events, so nothing was pooled.")
    elif across.few:
        texts.append(f"With only {across.sites} sites, the prediction intervals are uninformative.")
    if short := findings.first.scores.short:
        by_site = cohort.rows_by_site()
        places = [f"'{name}'" for name in short if cohort.people_in(by_site[name]) >= SMALLEST_GROUP]
        places += [count(len(short) - len(places), "small site")] * (len(places) < len(short))
        texts.append(
            f"Not estimable at {listing(places, 12, quote=False)}: follow-up is too short there, or at all other sites."
        )
    if direction := _censoring_by_risk(findings):
        texts.append(
            f"Patients with {direction} risks were censored earlier. That biases observed risks, O:E and Brier "
            "scores over all rows. A site's own, and the pooled ones, are biased only if it happens within sites."
        )
    if cohort.horizons[1:] and across.method != "internal":
        texts = [f"At horizon {findings.truth.horizon:g}: {text[0].lower()}{text[1:]}" for text in texts]
    if cohort.people < len(cohort.y):
        texts.append(
            f"{count(len(cohort.y), 'row')} come from {count(cohort.people, 'patient')}. "
            + (
                "The verdict"
                if findings.external
                else "Folds and resamples keep a patient's rows together, and the verdict"
            )
            + " allows for them. Confidence intervals count rows, so they are somewhat too narrow."
        )
    return [Notice(text) for text in texts]


def _censoring_by_risk(findings: Findings) -> str:
    """Whether "higher" or "lower" risks clearly go with censoring before the horizon, if much of it is censored."""
    if not findings.cohort.followup:
        return ""
    rows = ~np.isnan(findings.risk)
    if np.mean(findings.truth[rows].weight == 0) < 0.1:
        return ""
    reverse = findings.cohort.followup[rows].reversed()
    index = metrics.concordance(reverse, findings.risk[rows], horizon=findings.truth.horizon * (1 - 1e-6))
    return "higher" if index.low > 0.55 else "lower" if index.high < 0.45 else ""


def _of_model(findings: Findings, model: Validated, about_columns: bool) -> list[str]:
    held_out, texts = model.held_out, []
    if held_out.failed:
        lost = np.isin(findings.folds.of_row, list(held_out.failed)).sum()
        names = listing(findings.folds.names[fold] for fold in held_out.failed)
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
        texts.append(
            f"Some held-out rows have a level that their fold's training rows lack: {tallies(held_out.unseen)}. They "
            "were predicted as the commonest level."
        )
    if held_out.constant and about_columns:
        places = tallies({name: len(folds) for name, folds in held_out.constant.items()}, "fold")
        texts.append(
            f"Constant or empty in the training rows of some folds, where their values had no effect: {places}."
        )
    if model.bootstrap and model.bootstrap.used < model.bootstrap.asked:
        texts.append(
            f"Only {model.bootstrap.used} of {model.bootstrap.asked} bootstrap resamples could be fitted, so the "
            "optimism may be understated."
        )
    return texts
