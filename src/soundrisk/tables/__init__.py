"""A file or a DataFrame as a table of raw columns."""

import codecs
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import pandas as pd

from soundrisk.errors import DataError, MissingExtra
from soundrisk.settings import Reading
from soundrisk.tables.delimited import read_delimited
from soundrisk.tables.foreign import READERS
from soundrisk.tables.table import Request, Table, check_size

__all__ = ["READERS", "Data", "Table", "read_table"]

type Data = pd.DataFrame | str | PathLike[str]


def read_table(data: Data, reading: Reading, *, names: Sequence[str], text: Sequence[str] = ()) -> Table:
    """Read a table whose header is the row that holds `names`. The `text` columns keep their leading zeros."""
    if reading.decimal not in (None, ".", ",") or (reading.decimal and reading.decimal == reading.thousands):
        raise DataError("--decimal takes '.' or ',', and --thousands must differ from it.")
    if reading.skip_rows < 0 or (reading.skip_last or 0) < 0:
        raise DataError("--skip-rows and --skip-last take a number of rows, from 0 up.")
    try:
        codecs.lookup(reading.encoding or "utf-8")
    except LookupError:
        raise DataError(f"There is no encoding '{reading.encoding}'. Give --encoding one such as cp1252.") from None
    if isinstance(data, pd.DataFrame):
        return Table.of(data, list(data.columns), reading)
    if not isinstance(data, str | PathLike):
        raise DataError(f"The data should be a pandas DataFrame or the path of a file, not {type(data).__name__}.")
    path = Path(data).expanduser()
    if not path.is_file():
        raise DataError(f"There is no file '{path}'. Check the name and the folder.")
    if not path.stat().st_size:
        raise DataError(f"'{path.name}' is empty. Export the table again.")
    check_size(path.name, size=path.stat().st_size)
    reader = READERS.get(path.suffix.lower(), read_delimited)
    try:
        return reader(Request(path, reading, names, text))
    except DataError, MissingExtra, MemoryError:
        raise
    except UnicodeError as error:
        raise DataError(
            f"'{path.name}' is not text in the encoding tried. Export it as CSV, or give --encoding."
        ) from error
    except Exception as error:  # each format's library has its own errors for a damaged file
        raise DataError(
            f"'{path.name}' could not be read: {error}. Check that it is what its name says, or export it again."
        ) from error
