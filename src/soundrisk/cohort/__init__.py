"""A checked table with roles: the outcome, the sites, the patients and clean predictors."""

from soundrisk.cohort.audit import read_cohort
from soundrisk.cohort.checked import SMALLEST_GROUP, Cohort, ColumnUse, Notice
from soundrisk.cohort.purpose import Purpose
from soundrisk.cohort.rules import with_labels

__all__ = ["SMALLEST_GROUP", "Cohort", "ColumnUse", "Notice", "Purpose", "read_cohort", "with_labels"]
