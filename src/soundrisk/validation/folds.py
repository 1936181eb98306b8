"""Which rows are held out together. No outcome plays any part in it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from soundrisk.arrays import Ints
from soundrisk.cohort import Cohort

PATIENT_FOLDS = 10


@dataclass(frozen=True)
class Folds:
    """Each row's fold. A fold is a site, a group of whole sites, or (internal validation) a share of the patients."""

    kind: Literal["site", "sites", "patients", "none"]
    names: list[str]
    of_row: Ints
    patient: Ints | None

    def split(self, fold: int) -> tuple[Ints, Ints]:
        """The training and held-out rows. A held-out patient's rows at other sites are in neither."""
        held = self.of_row == fold
        barred = held if self.patient is None else np.isin(self.patient, self.patient[held])
        return np.flatnonzero(~barred), np.flatnonzero(held)


def no_folds(cohort: Cohort) -> Folds:
    """For a model that was made elsewhere, to which every row is new."""
    return Folds("none", [], np.zeros(len(cohort.y), np.intp), cohort.patient)


def make_folds(cohort: Cohort, *, most: int, seed: int) -> Folds:
    """Hold out each site alone, or whole sites in `most` groups if there are more. With under two sites, patients."""
    random = np.random.default_rng([seed, 0])
    sites = [] if cohort.site is None else list(cohort.site.categories)
    if cohort.site is None or len(sites) < 2:
        folds = min(PATIENT_FOLDS, cohort.people)
        of_row = (random.permutation(cohort.people) % folds)[cohort.person]
        return Folds("patients", _numbered(folds), of_row, cohort.patient)
    if len(sites) <= most:
        return Folds("site", sites, cohort.site.codes.astype(np.intp), cohort.patient)
    return Folds("sites", _numbered(most), (random.permutation(len(sites)) % most)[cohort.site.codes], cohort.patient)


def _numbered(folds: int) -> list[str]:
    return [f"fold {number + 1}" for number in range(folds)]
