"""Discrimination: how often a patient with the event has a higher risk than one without."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from soundrisk import outcomes
from soundrisk.arrays import Floats, Ints, ascending, by_group
from soundrisk.endpoint import ByHorizon, Endpoint, endpoint
from soundrisk.errors import DataError
from soundrisk.estimate import LOGIT, Estimate, standard_error

ONE_OUTCOME = "all patients have the same outcome"


def auc(
    y: Any,
    risk: ArrayLike,
    *,
    horizon: float | None = None,
    cause: int | None = 1,
    ci: bool = True,
    conservative: bool = False,
) -> Estimate:
    """The area under the ROC curve, with limits on the logit scale. At a `horizon`, it is weighted for censoring.

    Ties count one half. Higher always means higher risk: a model that ranks backwards scores under 0.5.
    A `conservative` standard error takes the censoring weights for known.
    """
    truth = endpoint(y, risk, horizon, cause, conservative=conservative)
    rank = ranks(outcomes.scores(risk, len(truth)))
    if not (truth.events and truth.others):
        return Estimate(reason=truth.reason or ONE_OUTCOME)
    events = truth.weight * truth.y
    if not ci:
        return Estimate(min(weighted_auc(rank, events, truth.weight - events), 1.0))
    placement = placements(truth, rank)
    return with_limits(min(float(placement @ events / events.sum()), 1.0), auc_error(truth, placement))


def auc_within_site(y: ArrayLike, risk: ArrayLike, site: ArrayLike, *, ci: bool = True) -> Estimate:
    """The AUC over pairs of patients from the same site, with the infinitesimal jackknife's standard error."""
    y = outcomes.binary(y)
    score, codes = outcomes.scores(risk, len(y)), site_codes(site, len(y))
    order = by_group(ascending(score), codes)
    y, score, codes = y[order], score[order], codes[order]
    events, others = np.bincount(codes, y), np.bincount(codes, 1 - y)
    total = events @ others
    if not total:
        return Estimate(reason="no site has both outcomes")
    rank = np.append(0, np.cumsum((score[1:] != score[:-1]) | (codes[1:] != codes[:-1])))
    # Ranked by site and then by risk, a patient is right or wrong about every pair with another site: take those off.
    own = codes + len(events) * (y == 1)
    elsewhere = np.append(events.sum() - np.cumsum(events), np.cumsum(others) - others)[own]
    right = _concordant(y, rank, y, 1 - y) - elsewhere
    area = float(right @ y / total)
    influence = (right - area * np.append(events, others)[own]) / total
    return with_limits(area, float(np.linalg.norm(influence))) if ci else Estimate(area)


def ranks(score: Floats | Ints) -> Ints:
    """Each score's place among the distinct scores."""
    order, rank = ascending(score), np.zeros(len(score), dtype=np.intp)
    ordered = score[order]
    rank[order[1:]] = np.cumsum(ordered[1:] != ordered[:-1])
    return rank


def weighted_auc(rank: Ints, events: Floats, others: Floats) -> float:
    """The AUC where each row stands for so many patients with and without the event."""
    return outcomes.ordered_auc(np.bincount(rank, events).astype(float), np.bincount(rank, others).astype(float))


def site_codes(site: ArrayLike, rows: int) -> Ints:
    """A number for each patient's site."""
    codes = pd.factorize(np.asarray(site))[0]
    if len(codes) != rows or codes.min() < 0:
        raise DataError("site should name the site of every patient, with no gaps.")
    return codes


def placements(truth: Endpoint, rank: Ints) -> Floats:
    """For each patient, the share of the patients with the other outcome who are on the right side of them."""
    events, others = truth.weight * truth.y, truth.weight * (1 - truth.y)
    return _concordant(truth.y, rank, events / events.sum(), others / others.sum())


def auc_error(truth: Endpoint, placement: Floats) -> float:
    """The standard error of an AUC from placements, or of a paired difference from their differences.

    It is DeLong's for a yes/no outcome, and from the influence function under censoring.
    """
    if min(truth.events, truth.others) < 2:
        return np.nan
    if isinstance(truth, ByHorizon):
        shares = truth.weight / np.where(truth.y, truth.rate, 1 - truth.rate)
        area = (shares * placement) @ truth.y / len(truth)
        return standard_error(truth.influence(shares * (placement - area)))
    groups = placement.compress(truth.y == 1), placement.compress(truth.y == 0)
    return float(np.sqrt(sum(group.var(ddof=1) / len(group) for group in groups)))


def _concordant(y: Floats, rank: Ints, events: Floats, others: Floats) -> Floats:
    events, others = (np.bincount(rank, weights).astype(float, copy=False) for weights in (events, others))
    right = np.concatenate([events.sum() - np.cumsum(events) + events / 2, np.cumsum(others) - others / 2])
    return right.take(rank + len(events) * (y == 1))


def with_limits(area: float, se: float) -> Estimate:
    """On the logit scale, where there are any."""
    if np.isnan(se):
        return Estimate(area, reason="an interval needs two patients with each outcome")
    if abs(area - 0.5) > 0.5 - 1e-13:
        return Estimate(area, reason="the risks separate the outcomes, so there is no interval")
    if se < 1e-12:
        return Estimate(area, reason="all patients have the same risk, so there is no interval")
    return Estimate.on_scale(area, se, LOGIT)
