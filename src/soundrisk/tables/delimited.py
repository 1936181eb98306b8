"""CSV and its kin, plain or compressed."""

import csv
import io
import re
import warnings
from itertools import islice

import charset_normalizer
import pandas as pd
from pandas.io.common import get_handle

from soundrisk.columns import MISSING_WORDS, could_be_thousands, shows_decimal_comma
from soundrisk.errors import DataError
from soundrisk.tables.table import HEADER_SEARCH, Request, Table

SEPARATORS = {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar"}
_POINT_NUMBER = re.compile(r"[-+]?\d*\.\d+")


def read_delimited(request: Request) -> Table:
    """Read a text file. Its separator is the one that sets the named columns apart."""
    reading = request.reading
    with get_handle(request.path, "rb", compression="infer", is_text=False) as opened:
        content = opened.handle.read()
    encoding = reading.encoding or charset_normalizer.detect(content)["encoding"]
    if encoding is None:
        raise DataError(f"'{request.path.name}' is not a text file. Export it as CSV, or give its --encoding.")
    stream = io.TextIOWrapper(io.BytesIO(content), encoding)
    lines = list(islice(stream, reading.skip_rows, reading.skip_rows + HEADER_SEARCH))
    separators = [reading.sep.replace("\\t", "\t")] if reading.sep else list(SEPARATORS)
    splits = {
        sep: [next(csv.reader([line], delimiter=sep, skipinitialspace=True)) for line in lines] for sep in separators
    }
    if not any(any(row) for row in splits[separators[0]]):
        raise DataError(f"'{request.path.name}' is empty. Export the table again.")
    found = {sep: request.find_header(rows) for sep, rows in splits.items()}
    sep = max(found, key=lambda sep: found[sep][0])
    above = reading.skip_rows + found[sep][1]
    decimal = _decimal_mark({cell.strip() for row in splits[sep][found[sep][1] + 1 :] for cell in row}, sep)

    stream.seek(0)
    records = csv.reader(islice(iter(stream.readline, ""), above, None), delimiter=sep, skipinitialspace=True)
    header = next(records)
    as_text = request.text_columns(header)
    mark = reading.decimal or ("," if reading.thousands == "." else decimal or ".")
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            frame = pd.read_csv(
                stream,
                sep=sep,
                names=range(len(header)),
                index_col=False,  # or a trailing separator would move every column one place left
                skipinitialspace=True,
                low_memory=False,
                decimal=mark,
                dtype=dict.fromkeys(as_text, "str"),
                keep_default_na=False,
                na_values={index: [""] if index in as_text else MISSING_WORDS for index in range(len(header))},
            )
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        raise _ragged(request, stream, sep, above, len(header)) from error
    facts = {"encoding": encoding, "separator": SEPARATORS.get(sep, sep), "decimal mark": mark}
    return request.table(
        frame, header, decimal=decimal, facts=facts | ({"header line": str(above + 1)} if above else {})
    )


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
    records = csv.reader(islice(stream, above, None), delimiter=sep, skipinitialspace=True, strict=True)
    line = above + 1
    try:
        for record in records:
            if any(record[width:]):
                return DataError(
                    f"Line {line} of '{request.path.name}' has {len(record)} cells, but the header on line "
                    f"{above + 1} has {width}. Put quotes around any value that holds a "
                    f"{SEPARATORS.get(sep, sep)}, and give every column a name."
                )
            line = above + records.line_num + 1
    except csv.Error:
        return DataError(f"Line {line} of '{request.path.name}' opens a quote that is not closed. Close or remove it.")
    return DataError(f"The lines of '{request.path.name}' end in differing numbers of separators. Export it again.")
