"""Choosing and reading the predictors of a cohort."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from soundrisk.arrays import Flags, Floats
from soundrisk.cohort import screens
from soundrisk.cohort.checked import ColumnUse, Notice
from soundrisk.cohort.codes import extreme_values, missing_codes
from soundrisk.cohort.questions import Question
from soundrisk.cohort.rules import with_labels
from soundrisk.cohort.values import holds_dates, read_predictor, spells_dates
from soundrisk.columns import Rule, holds_numbers
from soundrisk.errors import DataError
from soundrisk.followup import Followup
from soundrisk.images import names_images
from soundrisk.tables import Table
from soundrisk.text import count, level_key, listing, tidy


class Predictors:
    """Gathers the predictors, and the uses, notices and questions that reading them gives rise to."""

    def __init__(
        self,
        table: Table,
        rules: dict[str, Rule],
        kept: Flags,
        y: Floats,
        site: pd.Categorical | None,
        followup: Followup | None,
    ) -> None:
        self.followup = followup
        self.table, self.rules, self.kept, self.y, self.site = table, rules, kept, y, site
        self.site_codes = None if site is None else site.codes.astype(np.intp)
        self.columns: dict[str, Floats | pd.Categorical] = {}  # as long as the table, so that rows keep their numbers
        self.uses: list[ColumnUse] = []
        self.notices: list[Notice] = []
        self.questions: list[Question] = []

    def read(
        self,
        available: Sequence[str],
        *,
        named: Sequence[str],
        excluded: Sequence[str],
        categorical: Sequence[str],
        has_id: bool,
        named_only: bool,
    ) -> None:
        """Read the `named` columns, or else, unless `named_only`, all that are not excluded and pass the screens."""
        chosen = named or [name for name in available if name not in excluded and not named_only]
        screened = {}
        for name in chosen:
            if reason := self._read(name, trusted=bool(named), categorical=name in categorical, has_id=has_id):
                screened[name] = reason
        self._check_numbers()
        self._check_sites()
        for name in available:
            if name not in self.columns:
                reason = screened.get(name, "not among --predictors" if named or named_only else "named in --exclude")
                self.uses.append(ColumnUse(name, "left out", note=reason))
        for reason in dict.fromkeys(screened.values()):
            names = [name for name in screened if screened[name] == reason]
            repeats = reason in (screens.MOSTLY_UNIQUE, screens.NAMED_ID)
            advice = " If one identifies patients, name it with --id." if repeats and not has_id else ""
            if any(names_images(self.table.column(name)) for name in names):
                advice = " To predict from the images that it names, give it as --image."
            self.notices.append(Notice(f"Left out {listing(names, 12)}: {reason}.{advice}"))

    def frame(self, *, named_only: bool) -> pd.DataFrame:
        """The predictors of the kept rows."""
        if not self.columns and not named_only:
            raise DataError(
                " ".join(
                    ["No column is left to predict from.", *map(str, self.notices), "Name some with --predictors."]
                )
            )
        everyone = self.kept.all()
        return pd.DataFrame(
            {name: values if everyone else values[self.kept] for name, values in self.columns.items()},
            pd.RangeIndex(self.kept.sum()),
            copy=False,
        )

    def _read(self, name: str, *, trusted: bool, categorical: bool, has_id: bool) -> str | None:
        """Take the column as a predictor, or say why not."""
        raw = self.table.column(name)
        raw = raw if self.kept.all() else raw.where(self.kept)
        if holds_dates(raw) and not categorical:
            if trusted:
                raise DataError(f"Predictor '{name}' holds dates. Turn it into a number, such as an age or a year.")
            return "dates are not used as predictors"
        rule = self.rules[name] = with_labels(self.table, name, self.rules[name])
        declared = categorical or isinstance(raw.dtype, pd.CategoricalDtype)
        values, question = read_predictor(raw, rule, self.table.notation, categorical=declared)
        tally = screens.Tally.of(values[self.kept], self.y)
        if not len(tally.values) and not question:
            return "it is empty"
        if len(tally.values) == 1 and tally.present.all():
            return "it has the same value in every row"
        if not trusted and not tally.text and not question and spells_dates(tally.values):
            return "dates are not used as predictors"
        if not trusted and not has_id and screens.repeated_patients(name, tally):
            self.questions.append(repeats_question(name, tally))
            return "a likely patient ID"
        if reason := screens.identifier(name, tally) or screens.site_code(tally, self.site_codes):
            if not trusted:
                return reason
            self.notices.append(Notice(f"Predictor '{name}' was used as asked, but {reason}."))
        if reason := screens.leak(tally, self.y) or screens.time_leak(tally, self.followup):
            if not trusted:
                self.questions.append(_leak_question(name, reason))
                return "a likely leak"
            self.notices.append(Notice(f"Predictor '{name}' was used as asked, but {reason}. Is it known in time?"))
        elif notice := screens.pure_level(name, tally, self.y):
            self.notices.append(notice)
        self.questions += [question] if question else []
        self.columns[name] = values
        kind = count(len(tally.values), "level") if tally.text else "number"
        self.uses.append(ColumnUse(name, "predictor", kind, _changes(raw, values, rule)))
        return None

    def _check_numbers(self) -> None:
        numbers = {name: values for name, values in self.columns.items() if isinstance(values, np.ndarray)}
        questions, notices = missing_codes(numbers, self.rules)
        self.questions += questions
        self.notices += notices + [notice for name in numbers if (notice := extreme_values(name, numbers[name]))]

    def _check_sites(self) -> None:
        """Warn of columns that a whole site lacks: the model's term for a gap then stands in for that site."""
        if self.site is None or self.site_codes is None:
            return
        rows = np.bincount(self.site_codes)
        lacking: dict[str, list[str]] = {}
        for name, values in self.columns.items():
            empty = (np.bincount(self.site_codes, pd.isna(values)[self.kept]) == rows) & (rows >= 10)
            if empty.any():
                lacking[name] = list(self.site.categories[empty])
        if lacking:
            places = [
                f"'{name}' at {listing(sites) if len(sites) <= 3 else count(len(sites), 'site')}"
                for name, sites in lacking.items()
            ]
            self.notices.append(
                Notice(
                    f"Wholly missing at some sites: {listing(places, 8, quote=False)}. Such gaps are filled from the "
                    "training rows and flagged, and the flag can stand in for the site."
                )
            )


def repeats_question(name: str, tally: screens.Tally) -> Question:
    return Question(
        f"Column '{name}' looks like a patient ID, with {count(len(tally.values), 'value')} in "
        f"{count(len(tally.codes), 'row')}. A patient's rows must stay together, or the validation flatters the model.",
        {
            "If it identifies patients": [("id", name)],
            "If it does within each site only": [("id", name), ("ids_within_site", True)],
            "If it does not": [("exclude", name)],
        },
    )


def _leak_question(name: str, reason: str) -> Question:
    return Question(
        f"Column '{name}' looks like a leak: {reason}.",
        {
            "If it is only known with or after the outcome": [("exclude", name)],
            "If it is known in time, list it with the other columns in --predictors.": [],
        },
    )


def _changes(raw: pd.Series, values: Floats | pd.Categorical, rule: Rule) -> str:
    """What reading did to the column, in words."""
    changes = []
    if emptied := int((raw.notna() & pd.isna(values)).sum()):
        blanks = raw[raw.notna() & pd.isna(values)].unique()
        changes.append(f"{listing(dict.fromkeys(map(tidy, blanks)), 4)} read as missing in {count(emptied, 'row')}")
    if rule.renames or rule.keep:
        present = set(map(level_key, raw.dropna().unique()))
        present |= {level_key(label) for code, label in rule.labels.items() if level_key(code) in present}
        changes += ["codes read as their labels"] * bool(rule.labels)
        changes += [f"'{old}' read as '{new}'" for old, new in rule.recode.items() if level_key(old) in present]
        changes += [f"{value} kept as real" for value in rule.keep if level_key(value) in present]
    if not holds_numbers(raw) and not rule.renames:
        spellings = {tidy(value) for value in raw[~pd.isna(values)].unique()}
        if isinstance(values, pd.Categorical) and len(spellings) > len(values.categories):
            changes.append("levels that differ only in letter case, or as 1 and 1.0 do, were merged")
        elif isinstance(values, np.ndarray) and any("," in spelling for spelling in spellings):
            changes.append("numbers written with commas")
    return "; ".join(changes).replace("''", "blanks")
