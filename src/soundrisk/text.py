"""When two spellings mean the same name or level, and how to put values into a sentence."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import SupportsFloat

_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]00?")  # not 1,000 or 1.000, which may be a thousand
_GENOTYPE = re.compile(r"([a-z])\1")
_INVISIBLE = dict.fromkeys(map(ord, "\0\xad\u200b\u200e\u200f\ufeff"))
_POWER = re.compile(r"(?<=\d)(?=[⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻])")  # where normalising would turn 10³ into 103
_TRUTH = {"true": "1", "false": "0"}


def tidy(value: object) -> str:
    """The value as it is shown: Unicode normalised, spaces trimmed, and 3.0 as 3."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    text = str(value).translate(_INVISIBLE)
    return " ".join((text if text.isascii() else unicodedata.normalize("NFKC", _POWER.sub("^", text))).split())


def name_key(name: object) -> str:
    """Column names match without regard to letter case and stray spaces."""
    return tidy(name).casefold()


def level_key(value: object) -> str:
    """Levels match as names do; also 1, 1.0 and TRUE. The genotypes AA, Aa and aa stay apart."""
    shown = tidy(value)
    folded = shown.casefold()
    if _GENOTYPE.fullmatch(folded):
        return shown
    if whole := _WHOLE_NUMBER.fullmatch(folded):
        return whole[1]
    return _TRUTH.get(folded, folded)


def natural_order(label: str) -> list[str | int]:
    """A sort key that puts 'site 2' before 'site 10'."""
    parts = re.split(r"([0-9]{1,18})", label.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def distinct(names: Iterable[str]) -> list[str]:
    """The names, with a mark on any that an earlier one has taken."""
    found: dict[str, None] = {}
    for name in names:
        while name in found:
            name += "*"
        found[name] = None
    return list(found)


def count(number: SupportsFloat, noun: str) -> str:
    """'1 row' or '1,200 rows'."""
    return f"{float(number):,.0f} {noun}{'' if number == 1 else 's'}"


def number(value: float, digits: int = 3) -> str:
    """A number to so many significant digits, but with all its whole digits, and a true minus sign."""
    size = abs(value)
    shown = f"{size:.0f}" if 10 ** (digits - 1) <= size < 1e12 else f"{size:.{digits}g}"
    return f"−{shown}" if value < 0 else shown


def percent(share: float) -> str:
    """A share as 46%, or as 4.6% near either end."""
    return f"{share:.1%}" if 0 < share < 0.0995 or 0.99 < share < 1 else f"{share:.0%}"


def listing(items: Iterable[object], most: int = 6, *, quote: bool = True) -> str:
    """'a', 'b' and 3 more."""
    words = [f"'{item}'" if quote else str(item) for item in items]
    if len(words) > most:
        words = [*words[:most], f"{len(words) - most:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def tallies(counts: Mapping[str, SupportsFloat], noun: str = "row") -> str:
    """'age' (3 rows) and 'sex' (1 row). A count of 0 is left out."""
    return listing((f"'{name}' ({count(size, noun)})" for name, size in counts.items() if size), 12, quote=False)


def suggestion(wanted: str, names: Iterable[str]) -> str:
    """' Did you mean ...?' if one of the names is close, else nothing."""
    by_key = {name_key(name): name for name in names}
    close = get_close_matches(name_key(wanted), by_key, n=1)
    return f" Did you mean '{by_key[close[0]]}'?" if close else ""
