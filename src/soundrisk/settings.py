"""The settings of a study, described once for Python and for the command line. Imports nothing heavy."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any

from soundrisk.text import suggestion, tidy


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read a file, where it does not show that by itself.

    Parameters
    ----------
    sheet
        The workbook's sheet. Default: the one that holds the named columns.
    sep
        The separator of a text file. Default: comma, semicolon, tab or bar, whichever sets the named columns apart.
    encoding
        The encoding of a text file, such as cp1252. Default: detected.
    decimal
        The decimal mark, where the numbers leave it open.
    thousands
        The mark between groups of three digits.
    skip_rows
        Rows to pass over before looking for the header.
    skip_last
        Rows at the end that are no patients, such as totals.
    dates
        The order of day, month and year, where the dates leave it open: dmy, mdy or ymd.
    """

    sheet: str | None = None
    sep: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    skip_rows: int = 0
    skip_last: int | None = None
    dates: str | None = None

    @classmethod
    def of(cls, keywords: dict[str, Any], others: Iterable[str]) -> Reading:
        """From the keywords that a function did not take itself. `others` are those that it does take."""
        known = [entry.name for entry in fields(cls)]
        for keyword in keywords.keys() - known:
            raise TypeError(f"There is no keyword '{keyword}'.{suggestion(keyword, [*known, *others])}")
        return cls(**keywords)

    def decimal_mark(self, shown: str | None) -> str | None:
        """The mark that the options give or imply, or else the one that the file showed."""
        return self.decimal or {",": ".", ".": ","}.get(self.thousands or "", shown)


@dataclass(frozen=True, kw_only=True)
class Roles:
    """What the columns of a cohort mean.

    Parameters
    ----------
    outcome
        The column with the yes/no outcome, or with --time each patient's status at that time.
    event
        The outcome's value for the event. Not needed for 0/1, true/false or yes/no.
    time
        The column with the time from the start to the event or to the end of follow-up.
    start
        In place of --time, the column with the date on which follow-up starts. Times are then in days.
    end
        With --start, the column with the date of the event or of the end of follow-up.
    horizon
        With --time, the time by which the risk is wanted, in that column's unit. Repeat it for several.
    competing
        With --time, a value of the outcome for an event that prevents this one. Repeat it for several.
    site
        The column with the hospital. Each is judged apart, and a study holds each out in turn.
    id
        The column that identifies a patient, whose rows then stay together in folds and resamples.
    ids_within_site
        The same ID at two sites means two different people.
    image
        The column with the path of each row's image, relative to the table's file: PNG, JPEG, TIFF or DICOM.
    predictors
        The columns to use, as A,B,C. They are trusted not to be IDs or leaks. Default: all others; with --image, none.
    exclude
        The columns to leave out, as A,B,C.
    categorical
        Columns whose numbers are codes for categories, as A,B,C.
    subgroup
        A column in whose groups the model is also judged. Repeat it for several. Sex and age are found by themselves.
    """

    outcome: str
    event: str | None = None
    time: str | None = None
    start: str | None = None
    end: str | None = None
    horizon: list[float] = field(default_factory=list)
    competing: list[str] = field(default_factory=list)
    site: str | None = None
    id: str | None = None
    ids_within_site: bool = False
    image: str | None = None
    predictors: list[str] = field(default_factory=list)
    exclude: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    subgroup: list[str] = field(default_factory=list)

    @property
    def timed(self) -> bool:
        return bool(self.time or self.start or self.end)

    @property
    def default_model(self) -> str:
        return "linear" if self.image is None else "neural"


@dataclass(frozen=True, kw_only=True)
class Mends:
    """What particular values mean.

    Parameters
    ----------
    missing
        A value that means missing, as COLUMN=VALUE, or as VALUE for all columns.
    keep
        A value that looks like a missing code but is real, as COLUMN=VALUE, or as VALUE for all columns.
    recode
        A value to replace, as COLUMN:OLD=NEW.
    """

    missing: list[str] = field(default_factory=list)
    keep: list[str] = field(default_factory=list)
    recode: list[str] = field(default_factory=list)

    @property
    def columns(self) -> list[str]:
        """The columns whose values must be read as they are written for these options to match."""
        return [entry.rpartition("=")[0] for entry in self.keep] + [entry.partition(":")[0] for entry in self.recode]


def as_options(pairs: Iterable[tuple[str, Any]]) -> str:
    """Keywords and their values as command-line options, quoted for a shell."""
    return shlex.join(as_words(pairs))


def as_words(pairs: Iterable[tuple[str, Any]]) -> list[str]:
    """The same, unquoted."""
    words = []
    for keyword, value in pairs:
        value = tidy(value) if isinstance(value, float) else value
        option = "--" + keyword.replace("_", "-")
        if value is True:
            words.append(option)
        elif str(value).startswith("-"):
            words.append(f"{option}={value}")
        else:
            words += [option, str(value)]
    return words


def given(*settings: Reading | Roles | Mends) -> dict[str, Any]:
    """The keywords that differ from their defaults."""
    values = ((entry, getattr(part, entry.name)) for part in settings for entry in fields(part))
    return {entry.name: value for entry, value in values if value not in (entry.default, [])}


def as_pairs(keywords: dict[str, Any]) -> list[tuple[str, Any]]:
    """A pair for each option that would be typed."""
    pairs: list[tuple[str, Any]] = []
    for name, value in keywords.items():
        if name in ("predictors", "exclude", "categorical") and not any("," in it for it in value):
            value = ",".join(value)
        pairs += [(name, item) for item in (value if isinstance(value, list) else [value])]
    return pairs
