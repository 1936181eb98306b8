"""How well a patient's features tell which group, such as a site, they belong to."""

from dataclasses import dataclass

import numpy as np

from soundrisk.arrays import Floats, Ints
from soundrisk.outcomes import ordered_auc

FOLDS = 5
MOST_ROWS, MOST_GROUPS = 20_000, 50


@dataclass(frozen=True)
class Telling:
    """The mean over the groups of the AUC for that group against the rest. NaN without two groups to tell apart."""

    auc: float
    explained: Floats  # for each feature, the share of its variance that lies between the groups


def told_apart(features: Floats, group: Ints, patient: Ints | None = None) -> Telling:
    """By ridge regression on patients by features, cross-validated by patient. A negative group is none."""
    random, sizes = np.random.default_rng(0), np.bincount(group[group >= 0])
    largest = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes >= 2 * FOLDS), MOST_GROUPS)]
    if len(largest) < 2:
        return Telling(np.nan, np.zeros(features.shape[1]))
    rows = random.permutation(np.flatnonzero(np.isin(group, largest)))[:MOST_ROWS]
    x, member = features[rows].astype(float), (group[rows, None] == largest) * 1.0
    x -= x.mean(axis=0)
    x /= np.maximum(sd := x.std(axis=0), sd.mean() / 10 + 1e-12)
    unit = np.arange(len(rows)) if patient is None else np.unique(patient[rows], return_inverse=True)[1]
    fold = (random.permutation(unit.max() + 1) % FOLDS)[unit]
    products, totals, scores = x.T @ x + x.shape[1] * np.eye(x.shape[1]), x.T @ member, np.empty(member.shape)
    for own in (fold == at for at in np.unique(fold)):
        # The sums over the other folds, about their own mean.
        held, rest = x[own], max(np.count_nonzero(~own), 1)
        mean = -held.sum(axis=0) / rest
        spread = products - held.T @ held - rest * np.outer(mean, mean)
        links = totals - held.T @ member[own] - np.outer(mean, member[~own].sum(axis=0))
        scores[own] = (held - mean) @ np.linalg.solve(spread, links)
    ordered = np.take_along_axis(member, scores.argsort(axis=0), axis=0).T
    areas = [ordered_auc(own, 1 - own) for own in ordered if 0 < own.sum() < len(own)]
    between = (totals**2 / np.maximum(member.sum(axis=0), 1)).sum(axis=1)
    return Telling(float(np.mean(areas)), between / np.maximum((x * x).sum(axis=0), 1e-12))
