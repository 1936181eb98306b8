"""Which effects travel: each term's effect at each site, and how well the sites can be told apart."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import nan
from typing import Any

import numpy as np

from soundrisk.analyses.patients import common_levels
from soundrisk.analyses.separation import plain_terms
from soundrisk.arrays import Floats, Ints
from soundrisk.cohort import SMALLEST_GROUP, Cohort
from soundrisk.design import Categorical, Design, Group, encode
from soundrisk.followup import Followup
from soundrisk.travel import shortcuts
from soundrisk.travel.effects import BySite, Common, Status
from soundrisk.travel.telling import told_apart

MOST_TERMS, MOST_ROWS, MOST_CELLS = 300, 200_000, 10_000_000
MOST_NAMED = 5


@dataclass(frozen=True)
class Term:
    """Log odds or hazard ratios, for a level or for one SD of a number. `tau` is their SD between the sites."""

    name: str
    column: str
    pooled: float
    by_site: dict[str, tuple[float, float]]  # with its standard error
    tau: float
    i2: float
    p: float
    shortcut: bool


@dataclass(frozen=True)
class Travel:
    """The least alike terms come first. `mix` names the main columns of a shortcut that no one of them accounts for."""

    reason: str = ""
    horizon: float = nan
    sites: list[str] = field(default_factory=list)
    terms: list[Term] = field(default_factory=list)
    mix: list[str] = field(default_factory=list)
    site_auc: float = nan
    telling: list[str] = field(default_factory=list)  # the columns that differ most by site

    @property
    def shortcuts(self) -> list[str]:
        return list(dict.fromkeys(term.column for term in self.terms if term.shortcut))

    @property
    def exact(self) -> list[dict[str, Any]]:
        """For study.json."""
        return [vars(term) for term in self.terms]


def status_by_site(cohort: Cohort, rows: Ints) -> tuple[Status | None, float]:
    """Of these rows, at the middle horizon if there are any."""
    horizon = cohort.horizons[(len(cohort.horizons) - 1) // 2] if cohort.followup else None
    followup = cohort.followup or Followup(np.ones(len(cohort.y)), cohort.y.astype(np.intp))
    site = np.zeros(len(rows), np.intp) if cohort.site is None else cohort.site.codes[rows].astype(np.intp)
    return Status.of(followup[rows], horizon, site, np.ones(len(rows)), cohort.inflation(rows)), horizon or nan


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
    design, penalty = shortcuts.table_design([encode(*it) for it in cohort.X.items()], rows, np.ones(len(rows)))
    names = [it.name for it in design.predictors]
    owner = np.repeat(names, [span.stop - span.start for span in design.spans])
    patient = None if cohort.patient is None else cohort.patient[rows]
    telling = told_apart(design.matrix[1:].T, cohort.site.codes[rows].astype(np.intp), patient)
    apart = {"site_auc": telling.auc, "telling": _largest(owner, telling.explained, 0.1)}
    status, horizon = status_by_site(cohort, rows)
    if status is None:
        return Travel("fewer than two sites have 5 events and 5 non-events", **apart)  # type: ignore[arg-type]
    fit, tested = Common(status, design.matrix[1:], penalty), dict(_tested(cohort, design))
    effects, named, mix = _search(fit, list(tested))
    by_site = list(cohort.rows_by_site().items())
    shown = {at: by_site[code][0] for at, code in enumerate(status.sites) if _large(cohort, by_site[code][1])}
    terms = [_term(*tested[at], str(owner[at]), it, shown, at in named) for at, it in effects.items()]
    terms.sort(key=lambda term: (not term.shortcut, term.p))
    mixed = [] if mix is None else _largest(owner, loading := np.abs(mix) * fit.terms.std(axis=1), loading.max() / 3)
    return Travel("", horizon, list(shown.values()), [it for it in terms if it.by_site], mixed, **apart)  # type: ignore[arg-type]


def _large(cohort: Cohort, rows: Ints) -> bool:
    return cohort.people_in(rows) >= SMALLEST_GROUP


def _largest(owner: np.ndarray, size: Floats, least: float) -> list[str]:
    return list(dict.fromkeys(str(owner[at]) for at in np.argsort(-size) if size[at] >= least))[:MOST_NAMED]


def _tested(cohort: Cohort, design: Design) -> Iterator[tuple[int, tuple[str, float]]]:
    """Each term's place, with its name and the step in it that its effect is given for."""
    for predictor, span in zip(design.predictors, design.spans, strict=True):
        hidden: set[str] = set()
        if isinstance(predictor, Categorical):
            common = common_levels(cohort, cohort.X[predictor.name].array)
            hidden = {f"{predictor.name}={level}" for level in predictor.levels if level not in common}
        for at, (name, group) in enumerate(predictor.terms.items(), span.start):
            values = design.matrix[at]
            if group != Group.NONLINEAR and name not in hidden:
                two = ((values == values.min()) | (values == values.max())).all()
                yield at - 1, (name, 1.0) if two else (f"{name}, per SD", 0.5)


def _search(fit: Common, tested: list[int]) -> tuple[dict[int, BySite], list[int], Floats | None]:
    """Each term's effects, the shortcuts among them, and any mix.

    A shortcut makes other effects seem to differ too, so it keeps its own slopes while the search goes on.
    """
    named: list[int] = []
    effects: dict[int, BySite] = {}
    eta = fit.eta
    for attempt in range(MOST_NAMED + 1):
        own = {at: found for at in tested if at not in named and (found := fit.term(at, eta))}
        effects |= own
        worst = shortcuts.most_unstable(list(own.items()))
        if not attempt and (direction := fit.direction(1.0)) and shortcuts.prefers(direction[1], worst, len(fit.coef)):
            return effects, [], direction[0]
        if not worst or attempt == MOST_NAMED:
            break
        named, eta = [*named, worst[0]], worst[1].eta
    return effects, named, None


def _term(name: str, step: float, column: str, found: BySite, sites: dict[int, str], shortcut: bool) -> Term:
    effect, error = (step * found.effect).tolist(), (step * np.sqrt(found.variance)).tolist()
    by_site = {site: (effect[at], error[at]) for at, site in sites.items() if not np.isnan(effect[at])}
    pooled = found.pooled
    return Term(name, column, step * pooled.mean, by_site, step * pooled.tau, pooled.i2, found.p, shortcut)
