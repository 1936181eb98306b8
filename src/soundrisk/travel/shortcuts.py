"""The `stable` objective: find what the outcome is linked to differently at each site, and cut that link."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from soundrisk.arrays import Floats, Ints
from soundrisk.design import Coded, Design, Group, Recipe
from soundrisk.followup import Followup
from soundrisk.travel.effects import BySite, Common, Status

MOST_MIXES = 3
MOST_AXES = 64
MOST_MIXED = 300  # terms
GROUPS = 10  # of a shortcut's values, for balancing
TWO_VALUED = 0.8  # the share of its variance between two clusters, which for a normal one is 0.64
RIDGE = 5.0  # on features whose first principal axis has an SD of 1


@dataclass(frozen=True)
class Sample:
    """The training rows' outcomes. `horizons` is [None] for a yes/no outcome."""

    followup: Followup
    horizons: Sequence[float | None]
    site: Ints
    weight: Floats
    repeats: float

    @classmethod
    def of(cls, followup: Followup, timed: bool, site: Ints, weight: Floats, repeats: float) -> "Sample":
        """With times, shortcuts are sought at the quartiles of the event times."""
        quartiles = np.unique(np.quantile(followup.time[followup.cause == 1], [0.25, 0.5, 0.75], method="lower"))
        return cls(followup, quartiles.tolist() if timed else [None], site, weight, repeats)

    def fits(self, terms: Floats, penalty: Floats) -> list[Common]:
        found = (Status.of(self.followup, time, self.site, self.weight, self.repeats) for time in self.horizons)
        return [Common(status, terms, penalty) for status in found if status]

    def balanced(self, shortcut: Floats) -> "Sample":
        """With weights under which, at each site, the shortcut says nothing about the outcome."""
        group, fate = _groups(shortcut), self.followup.cause
        if self.horizons[0] is not None:
            deciles = np.quantile(self.followup.time[fate > 0], np.linspace(0, 1, 9)[1:-1])
            fate = fate * 8 + np.searchsorted(deciles, self.followup.time)
        cells = self.site, fate, group
        counts = np.zeros([part.max() + 1 for part in cells])
        np.add.at(counts, cells, self.weight / self.weight.mean())
        expected = (
            counts.sum(1, keepdims=True) * counts.sum(2, keepdims=True) / (counts.sum((1, 2), keepdims=True) + 1e-9)
        )
        return replace(self, weight=self.weight * ((expected + 0.5) / (counts + 0.5))[cells])


@dataclass(frozen=True)
class Shortcuts:
    """The columns to leave out, and weights that balance any `mixes` of columns or features."""

    weight: Floats
    columns: list[str] = field(default_factory=list)
    mixes: int = 0


def table_design(columns: Sequence[Coded], rows: Ints, weight: Floats) -> tuple[Design, Floats]:
    """With splines, so that a bend does not pass for a difference between sites of other ages. Also its penalties."""
    design = Design(columns, rows, weight, Recipe(splines=True, indicators=True, reference=False))
    return design, np.where(design.groups[1:] == Group.NONLINEAR, 10, 1) * max(0.1, len(design.groups) / 100)


def prefers(mix: BySite, term: tuple[int, BySite] | None, terms: int) -> bool:
    """Whether a mix of so many terms differs clearly more than the worst single one."""
    return not term or mix.pooled.q > 1.3 * term[1].pooled.q + 2 * terms


def most_unstable(found: Sequence[tuple[int, BySite | None]]) -> tuple[int, BySite] | None:
    """Of these terms, the unstable one that differs most clearly."""
    unstable = [(at, effect) for at, effect in found if effect and effect.unstable(len(found))]
    return max(unstable, key=lambda it: it[1].pooled.q - it[1].pooled.sites, default=None)


def in_table(columns: Sequence[Coded], rows: Ints, sample: Sample) -> Shortcuts:
    """One shortcut at a time: a column is left out, and a mix that no one column accounts for is balanced."""
    design, penalty = table_design(columns, rows, sample.weight)
    owner = np.repeat(np.arange(len(columns)), [span.stop - span.start for span in design.spans])
    dropped: list[int] = []
    mixes = 0
    while (kept := np.flatnonzero(~np.isin(owner, dropped))).size:
        terms = design.matrix[1 + kept]
        fits = sample.fits(terms, penalty[kept])
        tested = np.flatnonzero(design.groups[1 + kept] != Group.NONLINEAR).tolist()
        term = most_unstable([(at, fit.term(at)) for fit in fits for at in tested])
        mix = _worst_mix(fits, 1.0) if mixes < MOST_MIXES and len(kept) <= MOST_MIXED else None
        if mix and prefers(mix[1], term, len(kept)):
            sample, mixes = sample.balanced(mix[0] @ terms), mixes + 1
        elif term:
            dropped.append(owner[kept[term[0]]])
        else:
            break
    return Shortcuts(sample.weight, [columns[at].name for at in dropped], mixes)


def in_features(features: Floats, sample: Sample) -> Shortcuts:
    """The same for a network's features, which have only mixes."""
    mixes = 0
    while mixes < MOST_MIXES and (mix := _worst_mix(sample.fits(features, np.ones(len(features))), RIDGE)):
        sample, mixes = sample.balanced(mix[0] @ features), mixes + 1
    return Shortcuts(sample.weight, mixes=mixes)


def principal(features: np.ndarray) -> tuple[Floats, Floats]:
    """Of patients by features: the mean, and the leading axes, scaled so that the first has an SD of 1."""
    spread, axes = np.linalg.eigh(np.atleast_2d(np.cov(features[:: len(features) // 50_000 + 1].T)))
    return features.mean(axis=0, dtype=float), axes[:, -MOST_AXES:] / np.sqrt(max(spread[-1], 1e-12))


def _worst_mix(fits: Sequence[Common], ridge: float) -> tuple[Floats, BySite] | None:
    return max(filter(None, (fit.direction(ridge) for fit in fits)), key=lambda it: it[1].pooled.q, default=None)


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
