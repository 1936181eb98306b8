"""A column of risks that some other model or score gave."""

from dataclasses import replace

import numpy as np
import pandas as pd

from soundrisk.arrays import Flags, Floats
from soundrisk.cohort.questions import Options, Question
from soundrisk.cohort.values import read_predictor
from soundrisk.columns import Rule, as_levels, as_numbers, holds_numbers
from soundrisk.errors import DataError
from soundrisk.tables import Table
from soundrisk.text import count, tidy


def read_risks(table: Table, name: str, rule: Rule, kept: Flags, percent: bool, questions: list[Question]) -> Floats:
    """From 0 to 1, with NaN for a gap. Anything else is a question."""
    raw = table.column(name).where(kept)
    asked = percent
    if not holds_numbers(raw) and (signed := raw.astype("str").str.contains("%", regex=False, na=False)).any():
        if (plain := as_levels(raw.mask(signed), rule).codes >= 0).any() and not percent:
            finding = (
                f"The risk '{name}' has a % sign in row {signed.argmax() + 1}, and none in row {plain.argmax() + 1}."
            )
            questions.append(Question(finding, {"If all are percentages": [("percent", True)]}))
        raw, percent, asked = raw.astype("str").str.replace("%", "", regex=False), True, False
    # No risk is a thousand, so any mark in one is the decimal mark.
    comma = not holds_numbers(raw) and raw.astype("str").str.contains(",", regex=False, na=False).any()
    notation = replace(table.notation, decimal="," if comma else ".", thousands=None)
    values, question = read_predictor(raw, rule, notation, categorical=False)
    if question:
        questions.append(question.of_numbers(("missing", "recode")))
    risks = (as_numbers(raw, rule, notation) if isinstance(values, pd.Categorical) else values) / (
        100 if percent else 1
    )
    if not np.nan_to_num(risks).any():
        raise DataError(f"Column '{name}' holds no risks. Name the column that does with --risk.")
    if (outside := (risks < 0) | (risks > 1)).any():
        questions.append(_outside(name, risks * (100 if percent else 1), outside, percent))
    elif asked and np.nanmax(risks) <= 0.01:
        mend = "Write every column of risks from 0 to 1, or with a % sign, and drop --percent."
        questions.append(Question(f"The risk '{name}' never passes 1, so it may be no percentage.", {mend: []}))
    return risks


def _outside(name: str, values: Floats, outside: Flags, percent: bool) -> Question:
    finding = (
        f"The risk '{name}' is outside 0 to {100 if percent else 1} in {count(outside.sum(), 'row')}: row "
        f"{outside.argmax() + 1} holds {values[outside][0]:g}."
    )
    odd, answers = np.unique(values[outside]), dict[str, Options]()
    codes = odd[(odd < 0) | (odd > 100)]
    missing: Options = [("missing", f"{name}={tidy(float(code))}") for code in (odd if len(odd) <= 3 else codes)]
    if len(odd) <= 3:
        answers["If that means missing, which leaves such rows out"] = missing
    elif len(codes) <= 3:
        answers["If the risks are percentages"] = [("percent", True), *missing]
    return Question(
        finding, answers | {"If it is a score or a linear predictor, turn it into a probability first.": []}
    )
