"""One raw column to numbers or to levels. Studies, estimators and prediction all read columns here."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from soundrisk.arrays import Floats, Ints
from soundrisk.errors import DataError
from soundrisk.text import level_key, name_key, natural_order, suggestion, tidy

# "None" and "unknown" are left out on purpose: both are ordinary clinical levels.
MISSING_WORDS = (
    *("", ".", "?", "NA", "N/A", "n/a", "NaN", "NULL", "#N/A", "<NA>", "NA_NA"),
    *("#NULL!", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?"),  # as a workbook's own errors are read
    *("[Not Available]", "[Not Applicable]", "[Not Evaluated]", "[Unknown]", "[Discrepancy]"),
)
_MISSING_KEYS = frozenset(map(level_key, MISSING_WORDS))
_COMMA_NUMBER = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_GROUPED = r"[-+]?[1-9]\d?\d?[{marks}]\d\d\d"
_GROUPED_NUMBER = re.compile(_GROUPED.format(marks=",."))


@dataclass(frozen=True)
class Rule:
    """What the user said of one column's values: which are missing, which are real, and which to rename.

    `labels` are those that a Stata, SPSS or SAS file gives its codes. The user may name either a code or its label.
    """

    missing: Sequence[str] = ()
    keep: Sequence[str] = ()
    recode: dict[str, str] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)

    @property
    def renames(self) -> bool:
        """Whether some values are read as others."""
        return bool(self.recode or self.labels)

    def extended(self, later: Rule) -> Rule:
        """Both rules. Where they disagree, the later one wins."""
        keep = [value for value in self.keep if value not in later.missing]
        return Rule(
            [*self.missing, *later.missing],
            [*keep, *later.keep],
            self.recode | later.recode,
            later.labels or self.labels,
        )


@dataclass(frozen=True)
class Notation:
    """How a file writes numbers. With no `decimal`, each column is judged by its own values."""

    decimal: str | None = None
    thousands: str | None = None
    all_text: bool = False  # so that even a column of numbers was once spelled out

    def parse(self, labels: Sequence[str]) -> Floats:
        """The number that each label spells, or NaN."""
        text = pd.Series(labels, dtype="str").str.replace("−", "-")
        decimal = self.decimal or ("," if shows_decimal_comma(labels) else ".")
        if self.thousands:
            text = text.str.replace(rf"(?<=\d){re.escape(self.thousands)}(?=\d{{3}}(?:\D|$))", "", regex=True)
        if decimal == ",":
            # Beside decimal commas, 1.234 may well be a thousand and more, so it stays unread.
            text = text.mask(text.str.fullmatch(_GROUPED.format(marks="."))).str.replace(",", ".")
        return pd.to_numeric(text, errors="coerce").to_numpy(dtype=float, na_value=np.nan)

    def read(self, levels: pd.Categorical) -> tuple[Floats, Ints]:
        """Each row's number, where true and false are 1 and 0, and the rows whose value is none."""
        numbers = np.append(self.parse([level_key(label) for label in levels.categories]), np.nan)[levels.codes]
        return numbers, np.flatnonzero(np.isnan(numbers) & (levels.codes >= 0))


NO_RULE, ANY_NOTATION = Rule(), Notation()


def could_be_thousands(label: str) -> bool:
    """True for 1,234 and 1.234, whose mark may be a decimal one or not."""
    return _GROUPED_NUMBER.fullmatch(label) is not None


def shows_decimal_comma(labels: Iterable[str]) -> bool:
    """Whether some label, such as 1,39, can only be a number with a decimal comma."""
    return any("," in label and _COMMA_NUMBER.fullmatch(label) and not could_be_thousands(label) for label in labels)


def holds_numbers(column: pd.Series) -> bool:
    """Whether the column is stored as numbers, and not as text, levels or true and false."""
    return is_numeric_dtype(column.dtype) and not is_bool_dtype(column.dtype)


def as_levels(column: pd.Series, rule: Rule = NO_RULE) -> pd.Categorical:
    """The column's levels. Spellings that differ in case or spaces merge under the commonest one."""
    ordered = isinstance(column.dtype, pd.CategoricalDtype)
    codes, distinct = pd.factorize(column, sort=ordered)
    missing = (_MISSING_KEYS | set(map(level_key, rule.missing))) - set(map(level_key, rule.keep))
    renamed = {level_key(old): tidy(new) for old, new in rule.recode.items()}
    named = {level_key(code): label for code, label in rule.labels.items() if level_key(code) not in missing}

    def read(value: str) -> str:
        for step in (renamed, named) if level_key(value) in renamed else (named, renamed):
            value = step.get(level_key(value), value)
        return value

    labels = [read(tidy(value)) if rule.renames else tidy(value) for value in distinct]
    keys = [level_key(label) for label in labels]

    rows = np.bincount(codes + 1, minlength=len(keys) + 1)[1:].tolist()
    spelling = {key: label for _, label, key in sorted(zip(rows, labels, keys, strict=True)) if key not in missing}
    order = [key for key in dict.fromkeys(keys) if key in spelling]
    if not ordered:
        order.sort(key=lambda key: (natural_order(key), key))
    position = {key: index for index, key in enumerate(order)}
    new_codes = np.array([*(position.get(key, -1) for key in keys), -1])
    return pd.Categorical.from_codes(new_codes[codes], pd.Index([spelling[key] for key in order], dtype="str"))


def as_numbers(column: pd.Series, rule: Rule = NO_RULE, notation: Notation = ANY_NOTATION) -> Floats:
    """The column's numbers, with NaN for the missing. Any other value is an error."""
    if is_numeric_dtype(column.dtype) and not rule.renames:
        numbers = column.to_numpy(dtype=float, na_value=np.nan)
    else:
        numbers, unread = notation.read(levels := as_levels(column, rule))
        if unread.size:
            raise DataError(
                f"Column '{column.name}' should hold numbers, but row {unread[0] + 1} holds '{levels[unread[0]]}'. "
                "Put a number in its place, or leave it empty."
            )
    if rule.missing:
        codes = np.setdiff1d(notation.parse(rule.missing), notation.parse(rule.keep))
        numbers = np.where(np.isin(numbers, codes), np.nan, numbers)
    infinite = np.flatnonzero(np.isinf(numbers))
    if infinite.size:
        raise DataError(
            f"Column '{column.name}' holds {numbers[infinite[0]]} in row {infinite[0] + 1}. "
            "Put a finite number in its place, or leave it empty."
        )
    return numbers


def find_column(wanted: str, names: Sequence[str]) -> str | None:
    """The name that `wanted` means: itself, or the only one that differs in case and spaces alone."""
    if wanted in names:
        return wanted
    matches = _by_key(tuple(names)).get(name_key(wanted), [])
    if len(matches) > 1:
        raise DataError(f"'{wanted}' could mean column '{matches[0]}' or '{matches[1]}'. Spell it exactly.")
    return matches[0] if matches else None


@lru_cache(maxsize=2)
def _by_key(names: tuple[str, ...]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for name in names:
        found.setdefault(name_key(name), []).append(name)
    return found


def require_column(wanted: str, names: Sequence[str], asker: str) -> str:
    """As `find_column`, but an absent column is an error that says who asked for it."""
    found = find_column(wanted, names)
    if found is None:
        shown = ", ".join(names[:40]) + (", ..." if len(names) > 40 else "")
        raise DataError(f"There is no column '{wanted}' ({asker}).{suggestion(wanted, names)} The columns are: {shown}")
    return found
