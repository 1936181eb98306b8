"""Discrimination: how often a patient with the event has a higher risk than one without."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from soundrisk import outcomes
from soundrisk.arrays import Floats, Ints
from soundrisk.errors import DataError
from soundrisk.estimate import LOGIT, Estimate

ONE_OUTCOME = "all patients have the same outcome"


def auc(y: ArrayLike, risk: ArrayLike, *, ci: bool = True) -> Estimate:
    """The area under the ROC curve, with DeLong's standard error and limits on the logit scale.

    Ties count one half. Higher always means higher risk: a model that ranks backwards scores under 0.5.
    """
    y = outcomes.binary(y)
    rank = ranks(outcomes.scores(risk, len(y)))
    if y.min() == y.max():
        return Estimate(reason=ONE_OUTCOME)
    area = weighted_auc(rank, y, 1 - y)
    return _with_limits(area, delong_se(y, placements(y, rank))) if ci else Estimate(area)


def auc_within_site(y: ArrayLike, risk: ArrayLike, site: ArrayLike, *, ci: bool = True) -> Estimate:
    """The AUC over pairs of patients from the same site, with the infinitesimal jackknife's standard error."""
    y = outcomes.binary(y)
    rank = ranks(outcomes.scores(risk, len(y)))
    codes = pd.factorize(np.asarray(site))[0]
    if len(codes) != len(y) or codes.min() < 0:
        raise DataError("site should name the site of every patient, with no gaps.")
    events, others = np.bincount(codes, y), np.bincount(codes, 1 - y)
    total = events @ others
    if not total:
        return Estimate(reason="no site has both outcomes")
    # Ranked by site and then by risk, a patient is right or wrong about every pair with another site: take those off.
    elsewhere = np.where(y == 1, (np.cumsum(others) - others)[codes], (events.sum() - np.cumsum(events))[codes])
    right = _concordant(y, ranks(codes * (rank.max() + 1) + rank)) - elsewhere
    area = float(right @ y / total)
    influence = (right - area * np.where(y == 1, others[codes], events[codes])) / total
    return _with_limits(area, float(np.linalg.norm(influence))) if ci else Estimate(area)


def ranks(score: Floats | Ints) -> Ints:
    """Each score's place among the distinct scores."""
    return np.unique(score, return_inverse=True)[1]


def weighted_auc(rank: Ints, events: Floats, others: Floats) -> float:
    """The AUC where each row stands for so many patients with and without the event."""
    return outcomes.ordered_auc(np.bincount(rank, events).astype(float), np.bincount(rank, others).astype(float))


def placements(y: Floats, rank: Ints) -> Floats:
    """For each patient, the share of the patients with the other outcome who are on the right side of them."""
    events = y.sum()
    return _concordant(y, rank) / np.where(y == 1, len(y) - events, events)


def delong_se(y: Floats, placement: Floats) -> float:
    """The standard error of an AUC from placements, or of a paired difference from their differences."""
    groups = placement[y == 1], placement[y == 0]
    if min(map(len, groups)) < 2:
        return np.nan
    return float(np.sqrt(sum(group.var(ddof=1) / len(group) for group in groups)))


def _concordant(y: Floats, rank: Ints) -> Floats:
    events, others = np.bincount(rank, y), np.bincount(rank, 1 - y)
    others_below = np.cumsum(others) - others / 2
    events_above = events.sum() - np.cumsum(events) + events / 2
    return np.where(y == 1, others_below[rank], events_above[rank])


def _with_limits(area: float, se: float) -> Estimate:
    if np.isnan(se):
        return Estimate(area, reason="an interval needs two patients with each outcome")
    if area in (0, 1):
        return Estimate(area, reason="the risks separate the outcomes, so there is no interval")
    if se < 1e-12:
        return Estimate(area, reason="all patients have the same risk, so there is no interval")
    return Estimate.on_scale(area, se, LOGIT)
