"""New patients' columns, read as a saved model's study read them, after the checks that a file from elsewhere needs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from soundrisk.arrays import Flags, Ints
from soundrisk.cohort import with_labels
from soundrisk.cohort.codes import MISSING_CODES, code_question
from soundrisk.cohort.questions import Question, unanswered
from soundrisk.cohort.rules import column_rules
from soundrisk.cohort.values import POINT_ANSWERS, read_predictor
from soundrisk.columns import Rule, as_levels, as_numbers, could_be_thousands, holds_numbers
from soundrisk.design import Categorical, Numeric, Predictor
from soundrisk.errors import DataError
from soundrisk.estimators import RiskModel
from soundrisk.images import resolve
from soundrisk.settings import Mends, Reading
from soundrisk.tables import Table
from soundrisk.text import count, level_key, listing, tallies


@dataclass(frozen=True)
class Reader:
    """A fitted model, and the options that add to its study's."""

    model: RiskModel
    mends: Mends
    reading: Reading

    def __post_init__(self) -> None:
        if not self.model.predictors_ and not self.model.image_column_:
            raise DataError("This model takes an array of images. In Python, load it and call its own predict methods.")
        if getattr(self.model, "has_offset_", False):
            raise DataError("This model was fitted with an offset. In Python, call its predict_proba(X, offset=...).")

    @cached_property
    def predictors(self) -> list[Predictor]:
        return [part for part in self.model.predictors_ if part.terms]

    @property
    def paths(self) -> list[str]:
        return [self.model.image_column_] if self.model.image_column_ else []

    @property
    def needed(self) -> list[str]:
        return [*self.paths, *(part.name for part in self.predictors)]

    @property
    def text(self) -> list[str]:
        """The columns to read as they are written."""
        written = (part.name for part in self.predictors if self._wary or isinstance(part, Categorical))
        return [*self.paths, *self.mends.columns, *written]

    def rules(self, table: Table) -> dict[str, Rule]:
        """What the options say of each of the table's columns."""
        known = self.model.conventions_
        return column_rules(table, self.mends, [known.outcome], [known.id, known.site])

    def read(self, table: Table, rows: Ints | None = None) -> pd.DataFrame:
        """These rows, under the model's names. Numbers are numbers, levels are categories, and paths are full."""
        kept: Any = True if rows is None else np.isin(np.arange(len(table.frame)), rows)
        added, columns, questions = self.rules(table), dict[str, Any](), list[Question]()
        for part in self.predictors:
            column = table.find(part.name, "the model needs it")
            raw = table.column(column) if np.all(kept) else table.column(column).where(kept)
            if self._wary and isinstance(part, Numeric):
                questions += _point_questions(raw)
            rule = self.model.conventions_.rule(part.name).extended(added[column])
            columns[part.name] = _read(part, table, raw, rule, questions)
        if questions:
            raise unanswered(questions, table.name)
        for name in self.paths:
            columns[name] = resolve(table.column(table.find(name, "it names the images")), table.folder)
        found = pd.DataFrame(columns, index=table.frame.index)
        return found if rows is None else found.iloc[rows].reset_index(drop=True)

    def outside(self, X: pd.DataFrame) -> dict[str, Flags]:
        """By column, the rows with a number beyond the training range, or with a level that training did not have."""
        found = {}
        for part in self.predictors:
            values = X[part.name]
            if isinstance(part, Categorical):
                found[part.name] = (part.positions([*values.cat.categories, None]) == -2)[values.cat.codes]
            elif part.varies:
                found[part.name] = (values.to_numpy() < part.low) | (values.to_numpy() > part.high)
        return found

    def blank(self, X: pd.DataFrame) -> Flags:
        """The rows of which nothing is known. A gap in a model's only predictor is a value like any other."""
        return X.isna().all(axis=1).to_numpy() & (len(self.needed) > 1)

    def remarks(self, X: pd.DataFrame) -> list[str]:
        """On gaps, and on numbers outside the training range."""
        numbers = {part.name for part in self.predictors if isinstance(part, Numeric)}
        outside = {name: rows.sum() for name, rows in self.outside(X).items() if name in numbers}
        gaps, blank = X.isna().sum(), self.blank(X).sum()
        filled = {part.name: gaps[part.name] for part in self.predictors if not part.indicator}
        empty = {part.name: len(X) for part in self.predictors if part.indicator and gaps[part.name] == len(X)}
        return [
            message.format(places)
            for counts, message in (
                (outside, f"Outside the training range, where {self.model.BEYOND_RANGE}: {{}}. Check the units."),
                (filled, "Missing values were filled with the training median or commonest level: {}."),
                (
                    empty,
                    "Empty in every row: {}. In training a gap had an effect of its own, which now moves all risks.",
                ),
            )
            if (places := tallies(counts))
        ] + [
            f"No predictor has a value in {count(blank, 'row')}, whose risks say nothing about those patients."
        ] * bool(blank)

    @property
    def _wary(self) -> bool:
        """Where the study's file wrote a thousand as 1.000, this one may too."""
        return self.model.conventions_.thousands == "." and not (self.reading.thousands or self.reading.decimal)


def _read(part: Predictor, table: Table, raw: pd.Series, rule: Rule, questions: list[Question]) -> Any:
    column = str(raw.name)
    if isinstance(part, Categorical):
        levels = as_levels(raw, with_labels(table, column, rule).extended(Rule(keep=part.levels)))
        unseen = levels.categories[part.positions(list(levels.categories)) == -2]
        if table.guessed and (odd := [level for level in unseen if not level.isascii()]):
            raise DataError(
                f"Read as {table.guessed}, column '{column}' holds '{odd[0]}' in row "
                f"{np.argmax(levels == odd[0]) + 1}, which the model has not seen. If it is spelled rightly, add "
                f"--encoding {table.guessed}. If not, name the file's own with --encoding, such as cp1252 or cp949."
            )
        if len(unseen) == len(levels.categories) > 1:
            raise DataError(
                f"Column '{column}' holds {listing(levels.categories)}, but the model knows {listing(part.levels)}. "
                f"Say which is which with --recode {column}:OLD=NEW."
            )
        return levels
    values, question = read_predictor(raw, rule, table.notation, categorical=False)
    if question:
        questions.append(question.of_numbers())
    elif isinstance(values, pd.Categorical):
        if (unread := table.notation.read(values)[1]).size:
            raise DataError(
                f"The model needs numbers in '{column}', but row {unread[0] + 1} holds '{values[unread[0]]}'. Give "
                f"each word its number with --recode {column}:OLD=NEW, or leave it empty."
            )
        return as_numbers(raw, rule, table.notation)
    else:
        kept = set(map(level_key, rule.keep))
        codes = [code for code in MISSING_CODES if _out_of_place(part, code) and level_key(code) not in kept]
        questions += [code_question(code, {column: values}) for code in codes if code in values]
    return values


def _point_questions(raw: pd.Series) -> list[Question]:
    doubtful = [] if holds_numbers(raw) else [cell for cell in raw.dropna().unique() if could_be_thousands(str(cell))]
    return [
        Question(
            f"Column '{raw.name}' holds '{cell}' in row {np.argmax(raw == cell) + 1}. The study had --thousands.",
            POINT_ANSWERS,
        )
        for cell in doubtful[:1]
    ]


def _out_of_place(part: Numeric, code: float) -> bool:
    """Whether the code lies well outside the training range."""
    if part.low is None or part.high is None:
        return False
    beyond = max(part.low - code, code - part.high)
    return code < 0 <= part.low or beyond > max((part.high - part.low) / (10 if code <= 0 else 2), 1)
