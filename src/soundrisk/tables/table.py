"""What every reader is asked for, and what it returns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd

from soundrisk.columns import Notation, require_column
from soundrisk.errors import DataError
from soundrisk.files import digest_of, sha256
from soundrisk.settings import Reading
from soundrisk.tables.footers import without_footer
from soundrisk.text import name_key, tidy

HEADER_SEARCH = 200  # rows
MAX_ROWS, MAX_COLUMNS, MAX_BYTES = 20_000_000, 100_000, 4 * 10**9


def check_size(name: str, *, rows: int = 0, columns: int = 0, size: int = 0) -> None:
    """As soon as any of these is known."""
    for found, most, noun in (rows, MAX_ROWS, "rows"), (columns, MAX_COLUMNS, "columns"), (size, MAX_BYTES, "bytes"):
        if found > most:
            raise DataError(
                f"There are over {most:,} {noun} in {name}, which is the limit. Keep only what the study needs."
            )


@dataclass(frozen=True)
class Request:
    """A file to read, the columns that mark its header, and those to read as text."""

    path: Path
    reading: Reading
    names: Sequence[str]
    text: Sequence[str]

    def find_header(self, rows: Iterable[Sequence[Any]]) -> tuple[tuple[int, int], int]:
        """How well the best row serves as the header, and its position.

        The best has the most named columns, then the most cells with a letter, so a title or a note never wins.
        """
        wanted = set(map(name_key, self.names))
        best, position = (0, 0), 0
        for index, row in enumerate(rows):
            if best[0] == len(wanted) > 1 and index > position + 10:
                break
            cells = {name_key(cell) for cell in row if not pd.isna(cell)}
            merit = len(cells & wanted), sum(any(map(str.isalpha, cell)) for cell in cells)
            # With no name found, a later row must be clearly wider: it may be a data row beside an unnamed column.
            if merit[0] > best[0] or (merit[0] == best[0] and merit[1] > 1.5 * best[1]):
                best, position = merit, index
        return best, position

    def text_columns(self, header: Sequence[Any]) -> list[int]:
        """The positions of the columns to read as text."""
        wanted = set(map(name_key, self.text))
        return [index for index, name in enumerate(header) if name_key(name) in wanted]

    def table(self, frame: pd.DataFrame, header: Sequence[Any], **details: Any) -> Table:
        """The table of a file's rows, less the empty ones."""
        filled = frame.notna().any(axis=1)
        rows = without_footer(frame if filled.all() else frame[filled], self.reading.skip_last, self.path.name)
        if skipped := filled.sum() - len(rows):
            details["facts"] = details.get("facts", {}) | {"rows skipped at the end": str(skipped)}
        digest = digest_of(self.path)
        return Table.of(
            rows, header, self.reading, name=self.path.name, folder=self.path.parent, file_digest=digest, **details
        )


@dataclass(frozen=True)
class Table:
    """Raw columns under tidy names. A row's position, from 1, is its number in every message and output."""

    frame: pd.DataFrame
    notation: Notation
    repeated: dict[str, list[int]]  # names that head several columns, of which the frame has the first
    name: str = "the table"
    folder: Path = field(default_factory=Path)  # where the paths in it start from
    file_digest: str | None = None
    labels: dict[str, dict[str, str]] = field(default_factory=dict)  # of the codes in Stata, SPSS and SAS files
    facts: dict[str, str] = field(default_factory=dict)  # how the file was understood
    guessed: str | None = None  # its code page, if neither the user nor the file named one

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        header: Sequence[Any],
        reading: Reading,
        decimal: str | None = None,
        all_text: bool = False,
        **details: Any,
    ) -> Self:
        """Name the frame's columns by the header. `decimal` is the mark that the file showed."""
        check_size(details.get("name", "the table"), rows=len(frame), columns=len(header))
        places: dict[str, list[int]] = {}
        for index, cell in enumerate(header):
            name = "" if cell is None or cell != cell else tidy(cell)
            if name or frame.iloc[:, index].notna().any():
                places.setdefault(name or f"column {index + 1}", []).append(index)
        if not len(frame):
            raise DataError(f"There are no rows below the header in {details.get('name', 'the table')}.")
        named = frame.iloc[:, [indexes[0] for indexes in places.values()]].set_axis(list(places), axis=1)
        repeated = {name: [index + 1 for index in indexes] for name, indexes in places.items() if len(indexes) > 1}
        notation = Notation(reading.decimal_mark(decimal), reading.thousands, all_text)
        return cls(named.reset_index(drop=True), notation, repeated, **details)

    @cached_property
    def names(self) -> list[str]:
        """The columns' names."""
        return list(self.frame.columns)

    def find(self, wanted: str, asker: str) -> str:
        """The name of the column that `wanted` means."""
        try:
            return require_column(wanted, self.names, asker)
        except DataError as error:
            if self.guessed:
                raise DataError(f"{error}\nIt was read as {self.guessed}; --encoding names another.") from None
            if "sheets" not in self.facts:
                raise
            raise DataError(
                f"{error}\nThis is sheet '{self.facts['sheet']}' of {self.facts['sheets']}; --sheet picks another."
            ) from None

    def column(self, name: str) -> pd.Series:
        """The column of exactly this name."""
        if name in self.repeated:
            first, second, *_ = self.repeated[name]
            raise DataError(f"Columns {first} and {second} are both named '{name}'. Rename one of them.")
        return self.frame[name]

    def digest(self) -> str:
        """The SHA-256 of the file, or of a DataFrame's names and values."""
        if self.file_digest:
            return self.file_digest
        hashes = pd.util.hash_pandas_object(self.frame, index=False).to_numpy()
        return sha256("\n".join(self.names).encode() + hashes.tobytes())
