"""What each value of the outcome column means."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from soundrisk.arrays import Ints
from soundrisk.cohort.checked import ColumnUse
from soundrisk.cohort.outcome import event_levels
from soundrisk.cohort.questions import Question
from soundrisk.cohort.timing import status_levels
from soundrisk.columns import Rule, as_levels
from soundrisk.settings import Roles
from soundrisk.tables import Table
from soundrisk.text import level_key

ABSENT, NO_EVENT, EVENT, COMPETING = range(-1, 3)


@dataclass(frozen=True)
class Coding:
    """Each row's level, and each level's cause. `labels` are those of a Stata, SPSS or SAS file."""

    name: str
    levels: pd.Categorical
    causes: dict[str, int]
    labels: dict[str, str]

    @classmethod
    def read(cls, table: Table, name: str, rule: Rule, roles: Roles, questions: list[Question], *, both: bool) -> Self:
        """Under a question, the commonest value counts as the event, which serves to find leaks."""
        levels, labels = as_levels(table.column(name), rule), table.labels.get(name, {})
        found = (
            status_levels(name, levels, roles, labels, both=both)
            if roles.timed
            else event_levels(name, levels, roles.event, labels, both=both)
        )
        if isinstance(found, Question):
            questions.append(found)
            found = [pd.Series(levels).mode()[0]]
        events, competing = found if isinstance(found, tuple) else (found, [])
        causes = {it: EVENT if it in events else COMPETING if it in competing else NO_EVENT for it in levels.categories}
        return cls(name, levels, causes, labels)

    @property
    def of_rows(self) -> Ints:
        """Each row's cause, or ABSENT at a gap."""
        return np.array([*self.causes.values(), ABSENT], np.intp)[self.levels.codes]

    def words(self, cause: int) -> str:
        """'dead' or 'died', without the quotes."""
        return " or ".join(self.labels.get(level, level) for level, own in self.causes.items() if own == cause)

    def use(self, *, timed: bool) -> ColumnUse:
        if not timed:
            note = f"the event is '{self.words(EVENT)}', against '{self.words(NO_EVENT)}'"
            return ColumnUse(self.name, "outcome", "yes/no", note)
        meanings = {EVENT: "is the event", COMPETING: "competes with it", NO_EVENT: "is censored"}
        note = "; ".join(f"'{words}' {it}" for cause, it in meanings.items() if (words := self.words(cause)))
        return ColumnUse(self.name, "outcome", "status", note)

    def for_new_patients(self, rule: Rule) -> Rule:
        """The rule that gave the levels, now ending in each one's cause."""
        codes = {level: str(cause) for level, cause in self.causes.items()}
        by_key = {level_key(level): code for level, code in codes.items()}
        labelled = {self.labels[level]: code for level, code in codes.items() if level in self.labels}
        earlier = {old: by_key.get(level_key(new), "") for old, new in rule.recode.items()}
        return replace(rule, recode=labelled | codes | earlier)


def causes_in(rule: Rule) -> dict[str, int]:
    """Each value's cause, from a rule that `Coding.for_new_patients` made."""
    return {value: int(code) if code else ABSENT for value, code in rule.recode.items()}
