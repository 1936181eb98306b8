"""Separation, in the user's own names."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from soundrisk import inputs
from soundrisk.arrays import Flags, Ints
from soundrisk.design import INTERCEPT, Categorical, Numeric, Recipe, design_of
from soundrisk.linear.sample import Sample, collinear_in_words
from soundrisk.solver.separation import Cone, separating_cone
from soundrisk.text import count, listing, number

_RELATIONS: dict[str, Any] = {"is": operator.eq, "is over": operator.gt, "is under": operator.lt}
_FATES = {0: "finite", 1: "+inf", -1: "-inf"}


@dataclass(frozen=True)
class PureGroup:
    """Patients who share a value of one predictor, and all have the same outcome."""

    predictor: str
    value: str | float | None  # None for a gap
    relation: Literal["is", "is over", "is under"]
    rows: Ints
    patients: float
    event: bool
    with_gaps: bool  # which were filled with such a value

    @property
    def condition(self) -> str:
        """'site' is 'Case'."""
        value = self.value
        shown = "missing" if value is None else f"'{value}'" if isinstance(value, str) else number(value, 6)
        return f"'{self.predictor}' {self.relation} {shown}{' or missing' * self.with_gaps}"

    def holds(self, table: pd.DataFrame) -> Flags:
        """Which rows of a table with the same columns meet the condition."""
        column = table[self.predictor]
        met = column.isna() if self.value is None else _RELATIONS[self.relation](column, self.value)
        return (met | (column.isna() & self.with_gaps)).to_numpy()

    def told(self, noun: str) -> str:
        """As a sentence about patients, or about rows."""
        if self.patients == 1:
            return f"The one {noun} whose {self.condition} {'had' if self.event else 'did not have'} the event."
        share = "All" if self.event else "None of the"
        return f"{share} {self.patients:,.10g} {noun}s whose {self.condition} had the event."

    def __str__(self) -> str:
        return self.told("patient")


@dataclass(frozen=True)
class Separated:
    """The patients concerned in one separation, as in `Separation`."""

    kind: str
    rows: Ints
    groups: list[PureGroup]
    unexplained: Ints


class Separation:
    """Whether some patients' outcomes can be predicted perfectly, so that maximum likelihood has no finite estimate.

    Attributes
    ----------
    kind : "none", "quasi" or "complete"
    terms : each term's fate under maximum likelihood: "finite", "+inf", "-inf", "undetermined" or "collinear".
    rows : the positions, from 0, of the perfectly predicted patients.
    groups : the groups of patients, each defined by one predictor, that account for them.
    """

    def __init__(self, sample: Sample, rows: Ints) -> None:
        self._sample, self._rows = sample, rows
        self._cone: Cone | None = separating_cone(sample.matrix, sample.y)
        self._perfect = self._cone.perfect if self._cone else np.zeros(len(rows), dtype=bool)
        self.kind = "none" if self._cone is None else "complete" if self._perfect.all() else "quasi"
        self.rows: Ints = rows[self._perfect]

    @cached_property
    def terms(self) -> dict[str, str]:
        sample = self._sample
        signs = self._cone.signs(sample.conversion) if self._cone else np.zeros(len(sample.kept))
        fates = zip(sample.design.names, sample.every(signs, 0).tolist(), strict=True)
        return {
            term: "collinear" if term in sample.collinear else _FATES.get(sign, "undetermined") for term, sign in fates
        }

    @cached_property
    def groups(self) -> list[PureGroup]:
        sample, found = self._sample, []
        for predictor, value, relation, members in _candidates(sample) if self._cone else ():
            if members.any() and np.ptp(outcomes := sample.y[members]) == 0 and self._perfect[members].all():
                patients = float(sample.weight[members].sum())
                fill = next(it.fill for it in sample.design.predictors if it.name == predictor)
                gaps = predictor in sample.filled and value is not None and bool(_RELATIONS[relation](fill, value))
                found.append(
                    PureGroup(predictor, value, relation, self._rows[members], patients, bool(outcomes[0]), gaps)
                )
        return found

    @cached_property
    def unexplained(self) -> Ints:
        """The perfectly predicted patients who are in none of the groups: it takes several predictors to tell them."""
        return np.setdiff1d(self.rows, np.concatenate([self.rows[:0], *(group.rows for group in self.groups)]))

    @property
    def predictors(self) -> list[str]:
        """Those with a term that is not finite. Any whose direction is certain come first."""
        fates = list(zip(self._sample.owners, self.terms.values(), strict=True))
        owners = [owner for wanted in (("+inf", "-inf"), ("undetermined",)) for owner, it in fates if it in wanted]
        return [owner for owner in dict.fromkeys(owners) if owner != INTERCEPT]

    def summary(self) -> pd.DataFrame:
        """Each term's predictor and fate, and for a term with two values the patients and events at the higher."""
        patients, events = self._sample.counts
        columns = {
            "predictor": self._sample.owners,
            "fate": self.terms.values(),
            "patients": patients,
            "events": events,
        }
        return pd.DataFrame(columns, index=pd.Index(self.terms, name="term"))

    def condensed(self) -> Separated:
        """What is worth keeping of a fold's separation, without its design."""
        return Separated(self.kind, self.rows, self.groups, self.unexplained)

    def __bool__(self) -> bool:
        return self._cone is not None

    def __repr__(self) -> str:
        dropped = self._sample.collinear
        aside = [f"Left out as collinear: {collinear_in_words(dropped)}."] * bool(dropped)
        if constant := [it.name for it in self._sample.design.predictors if not it.terms]:
            aside.append(f"Left out as constant or empty: {listing(constant)}.")
        if not self:
            return " ".join(["No separation: maximum likelihood has a finite estimate.", *aside])
        weight = self._sample.weight
        sentences = [
            f"{'Complete' if self.kind == 'complete' else 'Quasi-complete'} separation: the predictors give away the "
            f"outcome of {weight[self._perfect].sum():,.10g} of {count(weight.sum(), 'patient')}.",
            *map(str, self.groups[:6]),
            *[f"There are {len(self.groups) - 6} more such groups."] * (len(self.groups) > 6),
        ]
        if self.unexplained.size:
            sentences.append(
                f"{'For the rest, it' if self.groups else 'It'} takes {listing(self.predictors)} together."
            )
        for fate, words in {"+inf": "Runs to +inf", "-inf": "Runs to -inf", "undetermined": "Undetermined"}.items():
            if names := [term for term, own in self.terms.items() if own == fate]:
                sentences.append(f"{words}: {listing(names)}.")
        return " ".join([*sentences, *aside])


def check_separation(X: Any, y: Any, *, sample_weight: Any = None) -> Separation:
    """Find out whether the predictors separate the outcomes, exactly, and say how.

    X is read as by `LogisticRisk(method="ml")`: text is categorical, with its first level as the reference, and a gap
    is filled with the median or the commonest level. Rows of weight 0 play no part.
    """
    table = inputs.training_table(X)
    _, outcome = inputs.two_classes(y, table.rows)
    weight = inputs.frequencies(sample_weight, table.rows)
    rows = np.flatnonzero(weight)
    design = design_of(table, rows, weight[rows], Recipe(splines=False, indicators=False, reference=True))
    return Separation(Sample(design, outcome[rows], weight[rows]), rows)


def _candidates(sample: Sample) -> Iterator[tuple[str, Any, Any, Flags]]:
    """Each level, value and gap of each predictor, and for a number the two ends that one outcome has to itself."""
    matrix, at = sample.design.matrix, 1
    for predictor in sample.design.predictors:
        terms, at = matrix[at : at + len(predictor.terms)], at + len(predictor.terms)
        if predictor.indicator:
            yield predictor.name, None, "is", terms[-1] > 0
        if not predictor.varies:
            continue
        if isinstance(predictor, Categorical):
            members = terms[: len(predictor.levels) - 1] > 0
            for level, own in zip(predictor.levels, np.vstack([~members.any(axis=0), members]), strict=True):
                yield predictor.name, level, "is", own
        else:
            yield from _ends(predictor, terms[0], sample.y)


def _ends(predictor: Numeric, term: np.ndarray, y: np.ndarray) -> Iterator[tuple[str, Any, Any, Flags]]:
    least, most = term.min(), term.max()
    if ((term == least) | (term == most)).all():
        yield predictor.name, predictor.low, "is", term == least
        yield predictor.name, predictor.high, "is", term == most
        return
    for lower, upper in (term[y == 0], term[y == 1]), (term[y == 1], term[y == 0]):
        if lower.max() <= upper.min():
            cut = (lower.max() + upper.min()) / 2
            value = float(np.interp(cut, [least, most], [predictor.low or 0, predictor.high or 0]))
            value = round(value, 11 - int(np.log10((predictor.high or 0) - (predictor.low or 0)))) + 0.0
            yield predictor.name, value, "is under", term < cut
            yield predictor.name, value, "is over", term > cut
