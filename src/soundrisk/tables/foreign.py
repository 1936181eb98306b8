"""Workbooks, Parquet, and the files of Stata, SPSS and SAS."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
lazy import pyreadstat
lazy from pyarrow import parquet
lazy from python_calamine import CalamineWorkbook

from soundrisk.errors import DataError, MissingExtra
from soundrisk.tables.table import HEADER_SEARCH, Request, Table, check_size
from soundrisk.text import listing, name_key, tidy


def read_workbook(request: Request) -> Table:
    """Read the sheet that holds the named columns."""
    reading = request.reading
    with pd.ExcelFile(request.path, engine="calamine") as book:
        names = [name for name in book.sheet_names if not reading.sheet or name_key(name) == name_key(reading.sheet)]
        if not names:
            raise DataError(f"There is no sheet '{reading.sheet}'. The sheets are {listing(book.sheet_names, 30)}.")
        sheets = pd.read_excel(
            book, names, header=None, dtype=object, skiprows=reading.skip_rows, keep_default_na=False, na_values=[""]
        )
        every_sheet = listing(book.sheet_names, 30)
    found = {name: request.find_header(cells[:HEADER_SEARCH].to_numpy()) for name, cells in sheets.items()}
    best, *others = sorted(found, key=lambda name: found[name][0], reverse=True)
    (named, _), position = found[best]
    rivals = [name for name in others if named > 0 and found[name][0][0] == named and found[name][0][1] > 3]
    if rivals:
        raise DataError(f"Sheets {listing([best, *rivals])} each hold the named columns. Choose one with --sheet.")
    cells = sheets[best]
    if cells.empty:
        raise DataError(f"'{request.path.name}' is empty. Export the table again.")
    for (top, column), (bottom, _) in _merged(request.path, best):
        if position < (top := top - reading.skip_rows) < len(cells) and column < cells.shape[1]:
            cells.iloc[top : bottom + 1 - reading.skip_rows, column] = cells.iloc[top, column]
    facts = {"sheet": best} | ({"sheets": every_sheet} if len(book.sheet_names) > 1 else {})
    return request.table(cells.iloc[position + 1 :].infer_objects(), list(cells.iloc[position]), facts=facts)


def _merged(path: Path, sheet: str) -> list[tuple[tuple[int, int], tuple[int, int]]]:
    """The corners of each range of merged cells. The library knows none in an .ods file."""
    with CalamineWorkbook.from_path(path) as book:
        return book.get_sheet_by_name(sheet, load_merged_cells=path.suffix.lower() != ".ods").merged_cell_ranges or []


def read_parquet(request: Request) -> Table:
    """Read a Parquet file. A named index is a column like the others."""
    if find_spec("pyarrow") is None:
        raise MissingExtra.of("Parquet files need", "pyarrow", "parquet")
    about = parquet.read_metadata(request.path)
    check_size(request.path.name, rows=about.num_rows, columns=about.num_columns)
    frame = pd.read_parquet(request.path)
    frame = frame.reset_index(drop=not all(frame.index.names) or frame.index.names[0] in frame.columns)
    return request.table(frame, list(frame.columns))


def read_labelled(function: str, request: Request) -> Table:
    """Read codes and their labels apart. Values that the file declares missing are missing."""
    encoding = {"encoding": request.reading.encoding} if request.reading.encoding else {}
    read = partial(getattr(pyreadstat, function), str(request.path), **encoding)
    about = read(metadataonly=True)[1]
    check_size(request.path.name, rows=about.number_rows or 0, columns=about.number_columns)
    frame, about = read()
    labels = {
        tidy(name): {tidy(code): tidy(label) for code, label in pairs.items()}
        for name, pairs in about.variable_value_labels.items()
    }
    return request.table(frame, list(frame.columns), labels=labels)


READERS: dict[str, Callable[[Request], Table]] = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], read_workbook),
    **dict.fromkeys([".parquet", ".pq"], read_parquet),
    **dict.fromkeys([".sav", ".zsav"], partial(read_labelled, "read_sav")),
    ".dta": partial(read_labelled, "read_dta"),
    ".sas7bdat": partial(read_labelled, "read_sas7bdat"),
    ".xpt": partial(read_labelled, "read_xport"),
}
