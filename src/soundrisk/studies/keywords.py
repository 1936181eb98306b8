"""Python keywords, in whatever shape is natural, as the text that the options hold."""

from collections.abc import Iterable, Mapping
from typing import Any

from soundrisk.errors import DataError
from soundrisk.settings import Mends, Roles
from soundrisk.text import tidy

type Names = str | Iterable[str] | None
type Values = str | float | Iterable[str | float] | Mapping[str, Any] | None
type Horizons = float | Iterable[float] | None


def as_horizons(given: Horizons) -> list[float]:
    """None, one time or several."""
    try:
        return [float(time) for time in texts(given)]
    except ValueError:
        raise DataError(f"horizon takes numbers in the unit of the follow-up times, not {given!r}.") from None


def texts(given: Any) -> list[str]:
    """None, one value or several, as a list of text."""
    if given is None:
        return []
    return (
        [tidy(item) for item in given] if isinstance(given, Iterable) and not isinstance(given, str) else [tidy(given)]
    )


def as_roles(keywords: Mapping[str, Any]) -> Roles:
    """From those of a job's keywords that name columns."""
    names = {
        name: tidy(it)
        for name in ("outcome", "event", "time", "start", "end", "site", "id", "image")
        if (it := keywords.get(name)) is not None
    }
    lists = {
        name: texts(keywords.get(name)) for name in ("competing", "predictors", "exclude", "categorical", "subgroup")
    }
    rest = {"horizon": as_horizons(keywords.get("horizon")), "ids_within_site": bool(keywords.get("ids_within_site"))}
    given: dict[str, Any] = {**names, **lists, **rest}
    return Roles(**given)


def as_mends(missing: Values, keep: Values, recode: Values) -> Mends:
    """The three keywords about particular values."""
    return Mends(missing=_column_values(missing), keep=_column_values(keep), recode=_recodings(recode))


def _column_values(given: Values) -> list[str]:
    """{'chol': 0} or {'chol': [0, 999]} as ['chol=0', ...]."""
    if isinstance(given, Mapping):
        return [f"{name}={value}" for name, values in given.items() for value in texts(values)]
    return texts(given)


def _recodings(given: Values) -> list[str]:
    """{'age': {'> 89': 90}} as ['age:> 89=90']."""
    if isinstance(given, Mapping):
        return [f"{name}:{tidy(old)}={tidy(new)}" for name, changes in given.items() for old, new in changes.items()]
    return texts(given)
