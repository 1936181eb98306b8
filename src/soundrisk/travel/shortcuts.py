"""The `stable` objective: find what the outcome is linked to differently at each site, and cut that link."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from soundrisk.arrays import Floats, Ints
from soundrisk.design import Coded, Design, Group, Recipe
from soundrisk.followup import Followup
from soundrisk.travel.effects import BySite, Common
from soundrisk.travel.status import Status

MOST_MIXES, MOST_EXPLAINED = 3, 6
MOST_AXES = 64
MOST_MIXED, MOST_PARTNERS = 300, 60  # terms
GROUPS = 10  # of a shortcut's values, for balancing
TWO_VALUED = 0.8  # the share of its variance between two clusters, which for a normal one is 0.64
RIDGE = 5.0  # on features whose first principal axis has an SD of 1


@dataclass(frozen=True)
class Sample:
    """Some rows' outcomes. `horizons` is [None] for a yes/no outcome."""

    followup: Followup
    horizons: Sequence[float | None]
    site: Ints
    weight: Floats
    patient: Ints

    @classmethod
    def of(cls, followup: Followup, timed: bool, site: Ints, weight: Floats, patient: Ints) -> Sample:
        """With times, shortcuts are sought at the median of the event times, and at the other two quartiles."""
        quartiles = np.quantile(followup.time[followup.cause == 1], [0.5, 0.25, 0.75], method="lower").tolist()
        return cls(followup, list(dict.fromkeys(quartiles)) if timed else [None], site, weight, patient)

    def fits(self, terms: Floats, penalty: Floats) -> list[Common]:
        """At each horizon at which two sites have enough events."""
        found = (Status.of(self.followup, time, self.site, self.weight, self.patient) for time in self.horizons)
        return [Common(status, terms, penalty) for status in found if status]

    def balanced(self, shortcut: Floats) -> Sample:
        """With weights under which, at each site, the shortcut says nothing about the outcome."""
        group, fate = _groups(shortcut), self.followup.cause
        if self.horizons[0] is not None:
            octiles = np.quantile(self.followup.time[fate > 0], np.linspace(0, 1, 9)[1:-1])
            fate = fate * 8 + np.searchsorted(octiles, self.followup.time)
        cells = self.site, fate, group
        counts = np.zeros([part.max() + 1 for part in cells])
        np.add.at(counts, cells, self.weight / self.weight.mean())
        expected = (
            counts.sum(1, keepdims=True) * counts.sum(2, keepdims=True) / (counts.sum((1, 2), keepdims=True) + 1e-9)
        )
        return replace(self, weight=self.weight * ((expected + 0.5) / (counts + 0.5))[cells])


@dataclass
class Shortcuts:
    """What a search found, and the weights that balance those shortcuts which are not whole columns."""

    sample: Sample
    compared: bool = False  # whether two sites had enough events
    columns: list[str] = field(default_factory=list)  # to leave out
    gaps: list[str] = field(default_factory=list)  # the columns of which only being missing is one
    mixes: list[list[str]] = field(default_factory=list)  # each with its main columns, if it is of a table

    def __bool__(self) -> bool:
        return bool(self.columns or self.gaps or self.mixes)


class TableSearch:
    """One shortcut at a time. A column is left out; a gap, or a mix that no one column accounts for, is balanced.

    `effects` has each term's latest effects by site at the first horizon, and `named` the terms that were shortcuts.
    """

    def __init__(self, columns: Sequence[Coded], rows: Ints, sample: Sample) -> None:
        # With splines, so that a bend does not pass for a difference between sites of other ages.
        self.design = Design(columns, rows, sample.weight, Recipe(splines=True, indicators=True, reference=False))
        self.groups, self.terms = self.design.groups[1:], self.design.matrix[1:].copy()
        self.owner = np.repeat([it.name for it in columns], [span.stop - span.start for span in self.design.spans])
        for gap in np.flatnonzero(self.groups == Group.MISSING).tolist():
            self._fill_by_site(gap, sample.site)
        self.found, self.effects, self.named = Shortcuts(sample), dict[int, BySite](), list[int]()
        self.sites, self._products, self._cleared = np.empty(0, np.intp), list[Floats](), list[int]()
        while self._step():
            pass

    def _fill_by_site(self, gap: int, site: Ints) -> None:
        """With one fill for all, a gap would stand for another value at each site."""
        missing = self.terms[gap] > self.terms[gap].min()
        known = np.maximum(np.bincount(site, ~missing), 1)
        for at in np.flatnonzero((self.owner == self.owner[gap]) & (self.groups != Group.MISSING)):
            if self.design.names[1 + at] == self.owner[at] or self.groups[at] == Group.NONLINEAR:  # a number's
                self.terms[at, missing] = (np.bincount(site, self.terms[at] * ~missing) / known)[site[missing]]

    def _step(self) -> bool:
        """Deal with the clearest candidate. Returns whether there was one."""
        found, kept = self.found, np.flatnonzero(~np.isin(self.owner, self.found.columns))
        terms = np.vstack([self.terms[kept], *self._products])
        penalty = np.ones(len(terms))
        penalty[: len(kept)] = np.where(self.groups[kept] == Group.NONLINEAR, 10, 1) * max(0.1, len(kept) / 100)
        if not kept.size or not (fits := found.sample.fits(terms, penalty)):
            return False
        found.compared, self.sites = True, fits[0].status.sites
        plain = np.flatnonzero(self.groups[kept] != Group.NONLINEAR)
        tested = [at for at in plain.tolist() if kept[at] not in self.named]
        each = [(fit, at, own) for fit in fits for at in tested if (own := fit.term(at))]
        self.effects |= {int(kept[at]): own for fit, at, own in each if fit is fits[0]}
        unstable = (it for it in each if it[2].unstable(len(each)) and kept[it[1]] not in self._cleared)
        term = max(unstable, key=lambda it: it[2].pooled.q - it[2].pooled.sites, default=None)
        mixing = len(found.mixes) < MOST_MIXES and len(terms) <= MOST_MIXED and -1 not in self._cleared
        mix = _worst_mix(fits, 1.0) if mixing else None
        if mix and (not term or mix[2].pooled.q > 1.3 * term[2].pooled.q + 2 * len(terms)):
            fit, at, values, tests = mix[0], -1, mix[1] @ terms, 1
        elif term:
            fit, at, values, tests = term[0], int(kept[term[1]]), terms[term[1]], len(each)
        else:
            return False
        others = plain[self.owner[kept[plain]] != self.owner[at]] if at >= 0 else plain
        products = terms[others[_by_site(terms[others], found.sample.site)[:MOST_PARTNERS]]] * (values - values.mean())
        products /= max(2 * values.std(), 1e-12)
        if not fit.confirms(values, products, tests):
            self._cleared.append(at)
            self._products += [products] * (len(self._products) < MOST_EXPLAINED)
        elif at < 0:
            assert mix
            found.mixes.append(largest(self.owner[kept], (np.abs(mix[1]) * terms.std(axis=1))[: len(kept)], 1 / 3))
            found.sample = found.sample.balanced(values)
        else:
            self._name(at, values)
        return True

    def _name(self, at: int, values: Floats) -> None:
        self.named.append(at)
        if self.groups[at] == Group.MISSING:
            self.found.gaps.append(str(self.owner[at]))
            self.found.sample = self.found.sample.balanced(values)
        else:
            self.found.columns.append(str(self.owner[at]))
            self._products = []  # they may hold that column


def in_features(features: Floats, sample: Sample) -> Shortcuts:
    """The same for a network's features, which have only mixes."""
    found = Shortcuts(sample)
    while len(found.mixes) < MOST_MIXES and (fits := found.sample.fits(features, np.ones(len(features)))):
        found.compared = True
        if not (mix := _worst_mix(fits, RIDGE)):
            break
        found.sample = found.sample.balanced(mix[1] @ features)
        found.mixes.append([])
    return found


def largest(owner: np.ndarray, size: Floats, share: float) -> list[str]:
    """The five columns whose terms have the largest sizes, of at least this share of the very largest."""
    return list(dict.fromkeys(str(owner[at]) for at in np.argsort(-size) if size[at] >= share * size.max()))[:5]


def _by_site(terms: Floats, site: Ints) -> Ints:
    """Their places, from the one that differs most between the sites."""
    return np.argsort([-(np.bincount(site, it) ** 2 / np.maximum(np.bincount(site), 1)).sum() for it in terms]).astype(
        int
    )


def principal(features: np.ndarray) -> tuple[Floats, Floats]:
    """Of patients by features: the mean, and the leading axes, scaled so that the first has an SD of 1."""
    spread, axes = np.linalg.eigh(np.atleast_2d(np.cov(features[:: len(features) // 50_000 + 1].T)))
    return features.mean(axis=0, dtype=float), axes[:, -MOST_AXES:] / np.sqrt(max(spread[-1], 1e-12))


def _worst_mix(fits: Sequence[Common], ridge: float) -> tuple[Common, Floats, BySite] | None:
    found = [(fit, *mix) for fit in fits if (mix := fit.direction(ridge))]
    return max(found, key=lambda it: it[2].pooled.q, default=None)


def _groups(values: Floats) -> Ints:
    """Two clusters if the values clearly have them, since that sheds the error in the mix. Otherwise quantiles."""
    ordered, below = np.sort(values - values.mean()), np.arange(1, len(values))
    between = np.cumsum(ordered)[:-1] ** 2 / (below * below[::-1]) / ordered.var()
    cuts = (
        ordered[[between.argmax()]]
        if between.max() > TWO_VALUED
        else np.quantile(ordered, np.arange(1, GROUPS) / GROUPS)
    )
    return np.searchsorted(cuts, values - values.mean())
