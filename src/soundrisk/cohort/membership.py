"""Which rows are in the cohort, and each one's site and patient."""

import numpy as np
import pandas as pd

from soundrisk.arrays import Flags, Ints
from soundrisk.cohort.checked import Notice
from soundrisk.columns import Rule, as_levels, holds_numbers
from soundrisk.errors import DataError
from soundrisk.text import count, listing

MAX_SITES = 10_000


class Rows:
    """The rows that are `kept` so far, with the others' number by reason."""

    def __init__(self, rows: int) -> None:
        self.kept: Flags = np.ones(rows, bool)
        self.dropped: dict[str, int] = {}
        self.notices: list[Notice] = []

    def drop(self, lacking: Flags, reason: str) -> None:
        if rows := np.count_nonzero(self.kept & lacking):
            self.kept, self.dropped[reason] = self.kept & ~lacking, int(rows)
            self.notices.append(Notice(f"Left out {count(rows, 'row')} with {reason}."))

    def sites(self, column: pd.Series, rule: Rule) -> pd.Categorical:
        """Drop the rows without one, and give those of the rest."""
        name, site = column.name, as_levels(column, rule)
        self.drop(site.codes < 0, f"no site in '{name}'")
        if (column == "NA").any() and "NA" not in rule.keep:
            self.notices.append(Notice(f"'NA' in '{name}' was read as missing. If it is a site, add --keep {name}=NA."))
        lost = site.categories[np.bincount(site.codes[self.kept], minlength=len(site.categories)) == 0]
        if len(lost):
            self.notices.append(Notice(f"No row is left at {listing(lost)}, so the study says nothing about that."))
        site = site[self.kept].remove_categories(lost)
        if not (sites := len(site.categories)):
            raise DataError(f"No row has both an outcome and a site in '{name}'. Check --site.")
        if sites > MAX_SITES or (sites == len(site) and sites > 2):
            raise DataError(
                f"Column '{name}' would make {sites:,} sites of {len(site):,} rows (the limit is {MAX_SITES:,}). "
                "If it identifies patients, name it with --id."
            )
        return site


def number_patients(
    ids: pd.Series, rule: Rule, site: pd.Categorical | None, within_site: bool, notices: list[Notice]
) -> Ints:
    """A number for each row's patient. A row without an ID is a patient of its own."""
    if holds_numbers(ids) and not (rule.missing or rule.renames):
        codes = pd.factorize(ids, sort=True)[0]
    else:
        codes = as_levels(ids, rule).codes.astype(np.intp)
    gaps: Flags = codes < 0
    if gaps.any():
        codes[gaps] = codes.max() + 1 + np.arange(gaps.sum())
        notices.append(Notice(f"{count(gaps.sum(), 'row')} without an ID in '{ids.name}' each count as a new patient."))
    if site is None:
        return codes
    pairs, by_site = np.unique(codes * len(site.categories) + site.codes, return_inverse=True)
    if within_site:
        return by_site
    moved = np.count_nonzero(np.bincount(pairs // len(site.categories)) > 1)
    if moved:
        notices.append(
            Notice(
                f"IDs in '{ids.name}' at more than one site: {moved:,}. Each was taken for one person. "
                "If each site numbers its own patients, add --ids-within-site."
            )
        )
    return codes
