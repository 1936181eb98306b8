"""Which decimal mark a file's first rows show."""

import re
from collections.abc import Iterable, Sequence
from itertools import zip_longest

from soundrisk.columns import could_be_thousands, shows_decimal_comma

_POINT_NUMBER, _HUNDREDS = re.compile(r"[-+]?\d*\.\d+"), re.compile(r"[1-9]\d\d")


def decimal_mark(rows: Iterable[Sequence[object]], *, semicolons: bool = False) -> str | None:
    """From the cells that are text. Under the comma, 1.234 stays unread, and the audit asks about it.

    So the comma is also taken where that is as likely a thousand: among semicolons, or in a column with 987.
    """
    columns = [{it.strip() for it in column if isinstance(it, str)} for column in zip_longest(*rows)]
    cells = set[str]().union(*columns)
    points = set(filter(_POINT_NUMBER.fullmatch, cells))
    if not all(map(could_be_thousands, points)):
        return "."
    doubtful = any(semicolons or any(map(_HUNDREDS.fullmatch, own)) for own in columns if own & points)
    return "," if doubtful or shows_decimal_comma(cells) else None
