"""CSV and its kin, plain or compressed."""

import csv
import io
import re
import warnings
from collections.abc import Iterable
from functools import partial
from itertools import islice
from typing import Any

import pandas as pd
from pandas.io.common import get_handle
lazy from bs4 import UnicodeDammit

from soundrisk.columns import MISSING_WORDS, could_be_thousands, shows_decimal_comma
from soundrisk.errors import DataError
from soundrisk.tables.table import HEADER_SEARCH, MAX_BYTES, Request, Table, check_size

SEPARATORS = {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar"}
# A cohort's few words are too little for statistics, so a file has the first of these that fits all its bytes. EUC-KR
# is the usual part of cp949. The whole of that also fits Western text such as "µg" and "King’s".
ENCODINGS = ["utf-8", "euc-kr", "cp1252", "cp949", "latin-1"]
_BLOCK = 2**24
_POINT_NUMBER = re.compile(r"[-+]?\d*\.\d+")


def read_delimited(request: Request) -> Table:
    """Read a text file. Its separator is the one that sets the named columns apart."""
    reading = request.reading
    with get_handle(request.path, "rb", compression="infer", is_text=False) as opened:
        content = b"".join(islice(iter(partial(opened.handle.read, _BLOCK), b""), MAX_BYTES // _BLOCK + 1))
    check_size(request.path.name, rows=content.count(b"\n") - HEADER_SEARCH, size=len(content))
    encoding = reading.encoding or str(UnicodeDammit(content, user_encodings=ENCODINGS).original_encoding)
    stream = io.TextIOWrapper(io.BytesIO(content), encoding)
    lines = [it.lstrip("\ufeff") for it in islice(stream, reading.skip_rows, reading.skip_rows + HEADER_SEARCH)]
    if not any(map(str.strip, lines)):
        raise DataError(f"'{request.path.name}' is empty. Export the table again.")
    if lines[0].count("\0") > len(lines[0]) / 3:
        raise DataError(f"'{request.path.name}' may be UTF-16 without its mark. If so, add --encoding utf-16-le.")
    check_size(request.path.name, columns=max(line.count(sep) for line in lines for sep in SEPARATORS))
    heads = {sep: _head(lines, sep) for sep in ([reading.sep.replace("\\t", "\t")] if reading.sep else SEPARATORS)}
    found = {sep: request.find_header(rows.values()) for sep, rows in heads.items()}
    sep = max(found, key=lambda sep: found[sep][0])
    starts, position = [reading.skip_rows + start for start in (*heads[sep], len(lines))], found[sep][1]
    header, *sample = list(heads[sep].values())[position:]
    above = starts[position]

    shown = _decimal_mark({cell.strip() for row in sample for cell in row}, sep)
    decimal = reading.decimal_mark(shown) or "."
    as_text = request.text_columns(header)
    columns = range(max(map(len, [header, *sample])))  # rows may end in more separators than the header
    stream.seek(0)
    for _ in range(starts[position + 1]):
        stream.readline()
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            frame = pd.read_csv(
                stream,
                sep=sep,
                names=columns,
                index_col=False,
                skipinitialspace=True,
                low_memory=False,
                decimal=decimal,
                dtype=dict.fromkeys(as_text, "str"),
                keep_default_na=False,
                na_values={index: [""] if index in as_text else MISSING_WORDS for index in columns},
            )
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        raise _ragged(request, stream, sep, above, len(header)) from error
    if frame.iloc[:, len(header) :].notna().any(axis=None):
        raise _ragged(request, stream, sep, above, len(header))
    guessed = None if reading.encoding or encoding.startswith("utf") else encoding
    facts = {"encoding": encoding, "separator": SEPARATORS.get(sep, sep), "decimal mark": decimal}
    facts |= {"header line": str(above + 1)} if above else {}
    return request.table(frame, header, decimal=shown, all_text=True, facts=facts, guessed=guessed)


def _records(lines: Iterable[str], sep: str, *, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=sep, skipinitialspace=True, strict=strict)


def _head(lines: list[str], sep: str) -> dict[int, list[str]]:
    """The cells of each record, by the line that it starts on. A quoted cell may run over several lines."""
    records, head, start = _records(lines, sep), {}, 0
    for record in records:
        head[start], start = record, records.line_num
    return head


def _decimal_mark(cells: set[str], sep: str) -> str | None:
    """The mark that the first rows prove, if any."""
    doubtful = {cell for cell in cells if could_be_thousands(cell)}
    if any(map(_POINT_NUMBER.fullmatch, cells - doubtful)):
        return "."
    # In a file with semicolons, 1.234 is as likely a thousand: taking the comma leaves it for the audit to ask about.
    if shows_decimal_comma(cells) or (sep == ";" and any("." in cell for cell in doubtful)):
        return ","
    return None


def _ragged(request: Request, stream: io.TextIOWrapper, sep: str, above: int, width: int) -> DataError:
    """Name the line that does not fit the header."""
    stream.seek(0)
    records, name = _records(islice(stream, above, None), sep, strict=True), request.path.name
    line = above + 1
    try:
        for record in records:
            if any(record[width:]):
                return DataError(
                    f"Line {line} of '{name}' has {len(record)} cells, but the header on line {above + 1} has {width}. "
                    f"Put quotes around any value that holds a {SEPARATORS.get(sep, sep)}, and name every column."
                )
            line = above + records.line_num + 1
    except csv.Error:
        return DataError(f"Line {line} of '{name}' opens a quote that is not closed. Close or remove it.")
    return DataError(f"The lines of '{name}' end in differing numbers of separators. Export it again.")
