"""Which effects travel: each term's effect at each site, and how well the sites can be told apart."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import nan
from typing import Any

import numpy as np

from soundrisk.analyses.patients import rare_terms
from soundrisk.analyses.separation import plain_terms
from soundrisk.arrays import Ints
from soundrisk.cohort import Cohort
from soundrisk.design import Design, Group, encode
from soundrisk.followup import Followup
from soundrisk.travel.effects import BySite
from soundrisk.travel.shortcuts import Sample, Shortcuts, TableSearch, largest
from soundrisk.travel.telling import told_apart

MOST_TERMS, MOST_ROWS, MOST_CELLS = 300, 200_000, 10_000_000


@dataclass(frozen=True)
class Term:
    """Log odds or hazard ratios, for a level or for one SD of a number. `tau` is their SD between the sites."""

    name: str
    pooled: float
    by_site: dict[str, tuple[float, float]]  # with its standard error
    tau: float
    i2: float
    p: float
    shortcut: bool


@dataclass(frozen=True)
class Travel:
    """The least alike terms come first. `untested` are the columns with an effect of their own at under two sites."""

    reason: str = ""
    site_auc: float = nan
    telling: list[str] = field(default_factory=list)  # the columns that differ most by site
    found: Shortcuts | None = None
    sites: list[str] = field(default_factory=list)
    terms: list[Term] = field(default_factory=list)
    untested: list[str] = field(default_factory=list)

    @property
    def exact(self) -> list[dict[str, Any]]:
        """For study.json."""
        return [vars(term) for term in self.terms]


def sample_of(cohort: Cohort, rows: Ints) -> Sample:
    """These rows, as the search for shortcuts takes them."""
    followup = cohort.followup or Followup(np.ones(len(cohort.y)), cohort.y.astype(np.intp))
    site = np.zeros(len(rows), np.intp) if cohort.site is None else cohort.site.codes[rows].astype(np.intp)
    return Sample.of(followup[rows], cohort.followup is not None, site, np.ones(len(rows)), cohort.person[rows])


def some_rows(cohort: Cohort, most: float) -> Ints:
    """All of them, or about so many at random."""
    return np.flatnonzero(np.random.default_rng(0).random(len(cohort.y)) < most / len(cohort.y))


def effects_by_site(cohort: Cohort) -> Travel:
    """From one model for all sites, in which one term at a time gets a slope for each."""
    if cohort.site is None or len(cohort.site.categories) < 2:
        return Travel("that takes two sites or more")
    if (size := plain_terms(cohort)) > MOST_TERMS:
        return Travel(f"the predictors make {size:,} terms, and the limit is {MOST_TERMS}")
    rows = some_rows(cohort, min(MOST_ROWS, MOST_CELLS / size))
    sample = sample_of(cohort, rows)
    search = TableSearch([encode(*it) for it in cohort.X.items()], rows, sample)
    told = told_apart(search.design.matrix[1:].T, sample.site, sample.patient)
    telling = (
        largest(search.owner, told.explained, 0.1 / max(told.explained.max(initial=0), 1e-9)) if told.auc > 0 else []
    )
    if not search.found.compared:
        return Travel("fewer than two sites have 5 events and 5 non-events", told.auc, telling)
    sites = list(cohort.site.categories[search.sites])
    shown = {at: own for at, own in _tested(cohort, search.design) if at in search.effects}
    terms = [_term(*own, search.effects[at], sites, at in search.named) for at, own in shown.items()]
    terms.sort(key=lambda term: (not term.shortcut, term.p))
    compared = {search.owner[at] for at in search.effects if search.groups[at] != Group.MISSING}
    untested = [it.name for it in search.design.predictors if it.varies and it.name not in compared]
    return Travel("", told.auc, telling, search.found, sites, terms, untested)


def _tested(cohort: Cohort, design: Design) -> Iterator[tuple[int, tuple[str, float]]]:
    """Each term's place, with its name and the step in it that its effect is given for."""
    for predictor, span in zip(design.predictors, design.spans, strict=True):
        hidden = rare_terms(cohort, predictor)
        for at, (name, group) in enumerate(predictor.terms.items(), span.start):
            values = design.matrix[at]
            if group != Group.NONLINEAR and name not in hidden:
                two = ((values == values.min()) | (values == values.max())).all()
                yield at - 1, (name, 1.0) if two else (f"{name}, per SD", 0.5)


def _term(name: str, step: float, found: BySite, sites: list[str], shortcut: bool) -> Term:
    each = zip(sites, (step * found.effect).tolist(), (step * np.sqrt(found.variance)).tolist(), strict=True)
    by_site, pooled = {site: (effect, error) for site, effect, error in each if not np.isnan(effect)}, found.pooled
    return Term(name, step * pooled.mean, by_site, step * pooled.tau, pooled.i2, found.p, shortcut)
