"""The outcome as the comparison of sites takes it: binomial cells, sorted by site."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from soundrisk.arrays import Floats, Ints
from soundrisk.design.grid import Grid, cells, life_table
from soundrisk.design.hazards import LINKS
from soundrisk.endpoint import FEWEST_EVENTS, ByHorizon
from soundrisk.followup import Followup

ENOUGH = 20_000  # of the scarcer outcome at a site, over the root of the sites. More would only show trifles
BINS = 4

MOST_SITES = 50


def large_sites(site: Ints, event: np.ndarray) -> Ints:
    """The sites with enough of both outcomes; of very many, those with the most."""
    events = np.bincount(site, event)
    scarcer = np.minimum(events, np.bincount(site) - events)
    largest = np.argsort(-scarcer, kind="stable")[:MOST_SITES]
    return np.sort(largest[scarcer[largest] >= FEWEST_EVENTS])


@dataclass(frozen=True)
class Status:
    """Whether each of some `rows` had the event. The weights sum to an honest number of independent patients.

    With times it is the status at a horizon, weighted for each site's censoring, and the link is cloglog: under
    proportional hazards, odds ratios would differ with the sites' event rates. With competing events a row has a cell
    for each of a few bins, since effects on the incidence would differ with the sites' competing rates.
    """

    sites: Ints
    link: str
    rows: Ints
    y: Floats
    weight: Floats
    offset: Floats
    trend: Floats  # of each cell's bin
    people: Floats  # each cell's share of a patient
    site: Ints  # a place in `sites`

    @classmethod
    def of(cls, followup: Followup, horizon: float | None, site: Ints, weight: Floats, patient: Ints) -> Self | None:
        """None unless two sites have enough events."""
        y, known, competing = (followup.cause == 1) * 1.0, weight.copy(), followup.cause.max() > 1
        order, repeats = np.argsort(site, kind="stable"), np.bincount(patient)
        for own in np.split(order, np.flatnonzero(np.diff(site[order])) + 1) if horizon is not None else ():
            truth = ByHorizon(followup[own], horizon or 0)
            y[own], known[own] = truth.y, 0 if truth.reason else weight[own] * (1 if competing else truth.weight)
        used = np.flatnonzero(known)
        if not used.size or len(sites := large_sites(site[used], y[used])) < 2:
            return None
        parts, random = [], np.random.default_rng(0)
        for place, own in enumerate(used[site[used] == code] for code in sites):
            if (share := ENOUGH / len(sites) ** 0.5 / min(y[own].sum(), len(own) - y[own].sum())) < 1:
                own = own[random.random(len(own)) < share]
            # Kish's effective number, for the weights and for the repeated patients.
            honest = known[own] * known[own].sum() / (known[own] @ known[own]) / repeats[patient[own]].mean()
            at, *rest = _in_bins(followup[own], horizon or 0) if competing else _at_once(y[own])
            people = 1 / (repeats[patient[own]] * np.bincount(at, minlength=len(own)))[at]
            parts.append([own[at], rest[0], rest[1] * honest[at], *rest[2:], people, np.full(len(at), place)])
        return cls(sites, "logit" if horizon is None else "cloglog", *map(np.concatenate, zip(*parts, strict=True)))

    @property
    def baseline(self) -> Floats:
        """Each site's intercept, and its trend if there are bins."""
        intercepts = np.eye(len(self.sites))[:, self.site]
        return np.vstack([intercepts, intercepts * self.trend]) if self.trend.any() else intercepts

    def total(self, values: Floats) -> Floats:
        """By site, along the last axis."""
        return np.add.reduceat(values, self._starts, axis=-1)

    def centred(self, values: Floats, weight: Floats) -> Floats:
        """Less their site's weighted mean."""
        return values - (self.total(values * weight) / self.total(weight))[..., self.site]

    def varying(self, values: Floats) -> Floats:
        """For each site, the fewer of the patients who are off its lowest value and off its highest."""
        ends = (extreme.reduceat(values, self._starts)[self.site] for extreme in (np.minimum, np.maximum))
        return np.minimum(*(self.total((values != end) * self.people) for end in ends))

    @cached_property
    def _starts(self) -> Ints:
        return np.searchsorted(self.site, np.arange(len(self.sites)))


def _at_once(y: Floats) -> list:
    """Each cell's row, outcome, weight, offset and trend."""
    return [np.arange(len(y)), y, np.ones(len(y)), np.zeros(len(y)), np.zeros(len(y))]


def _in_bins(followup: Followup, horizon: float) -> list:
    """The same in bins up to the horizon, whose offsets are the site's life table."""
    ones, early = np.ones(len(followup)), followup.time[(followup.cause > 0) & (followup.time <= horizon)]
    grid = Grid.learn(followup, ones, [*np.quantile(early, np.arange(1, BINS) / BINS), horizon or 1e-300])
    last = grid.last_cells(followup, 1, "fraction")
    y, weight = cells(*last, ones)
    bins, rows = np.nonzero(weight)
    offsets = LINKS["cloglog"].link(life_table(*last, ones, len(grid)))
    return [rows, y[bins, rows] * 1.0, weight[bins, rows], offsets[bins], bins / BINS - 0.5]
