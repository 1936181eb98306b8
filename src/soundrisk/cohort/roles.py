"""Which of a table's columns has which role."""

from dataclasses import dataclass
from typing import Self

from soundrisk.cohort.purpose import Purpose
from soundrisk.cohort.rules import named_columns
from soundrisk.errors import DataError
from soundrisk.settings import Mends, Reading, Roles
from soundrisk.tables import Data, Table, read_table
from soundrisk.text import distinct


def table_for(data: Data, roles: Roles, mends: Mends, reading: Reading, purpose: Purpose) -> Table:
    """The table whose header holds the columns that the options name."""

    def parts(*lists: str) -> list[str]:
        return [name for entry in lists for name in entry.split(",")]

    labels = list(filter(None, (roles.site, roles.id, roles.image)))
    outcome = filter(None, (roles.outcome, roles.time, roles.start, roles.end))
    listed = parts(*roles.predictors, *roles.exclude, *roles.subgroup, *purpose.risks)
    text = [*labels, *roles.categorical, *parts(*roles.categorical), *mends.columns, *purpose.text]
    return read_table(data, reading, names=[*outcome, *labels, *listed, *purpose.needed], text=text)


@dataclass(frozen=True)
class Columns:
    """Under the table's own names. With `dates`, `time` is a free name for the days between them."""

    outcome: str
    time: str | None
    dates: list[str]
    site: str | None
    id: str | None
    image: str | None
    risks: list[str]
    predictors: list[str]  # those that the user named

    @classmethod
    def find(cls, table: Table, roles: Roles, purpose: Purpose) -> Self:
        """No column may have two roles."""

        def named(role: str) -> str | None:
            name, study = getattr(roles, role), purpose.study
            if name and study and role in ("time", "start", "end") and name in (study.time, *study.dates):
                return table.find(name, "the follow-up in the model's study; --time, or --start and --end, name others")
            return table.find(name, f"named in --{role}") if name else None

        outcome = table.find(roles.outcome, "named in --outcome")
        time, site, id, image, *ends = map(named, ("time", "site", "id", "image", "start", "end"))
        dates = list(filter(None, ends))
        risks = named_columns(table, purpose.risks, "--risk")
        predictors = named_columns(table, roles.predictors, "--predictors")
        time = distinct([*table.names, "days"])[-1] if dates else time
        found = cls(outcome, time, dates, site, id, image, risks, predictors)
        for name in (taken := found.taken):
            if taken.count(name) > 1 or name in predictors:
                raise DataError(
                    f"Column '{name}' has two roles. Name it once: as outcome, time, site, ID, image, risk or "
                    "predictor."
                )
        return found

    @property
    def taken(self) -> list[str]:
        """Those that cannot be predictors."""
        return list(filter(None, (self.outcome, self.time, *self.dates, self.site, self.id, self.image, *self.risks)))
