"""From a file to a checked cohort: settle the roles, drop rows without an outcome or site, then read the predictors."""

from dataclasses import replace

import numpy as np
import pandas as pd

from soundrisk.arrays import Floats, Ints
from soundrisk.cohort import dates, grouping, imaging, inheriting, timing
from soundrisk.cohort.checked import Cohort, ColumnUse, Notice
from soundrisk.cohort.coding import ABSENT, COMPETING, EVENT, NO_EVENT, Coding
from soundrisk.cohort.membership import Rows, number_patients
from soundrisk.cohort.predictors import Predictors
from soundrisk.cohort.purpose import FITTING, Purpose
from soundrisk.cohort.questions import Question, unanswered
from soundrisk.cohort.risks import read_risks
from soundrisk.cohort.roles import Columns, table_for
from soundrisk.cohort.rules import column_rules, named_columns, with_labels
from soundrisk.errors import DataError
from soundrisk.followup import Followup
from soundrisk.images import ImageFiles
from soundrisk.settings import Mends, Reading, Roles
from soundrisk.tables import Data, Table
from soundrisk.text import count


def read_cohort(data: Data, roles: Roles, mends: Mends, reading: Reading, purpose: Purpose = FITTING) -> Cohort:
    """Read and audit a cohort. Whatever only the user can settle is asked in one `DataError`."""
    if roles.predictors and roles.exclude and not roles.image:
        raise DataError("Give --predictors or --exclude, not both. To drop a predictor, take it out of --predictors.")
    timing.check_roles(roles)
    if purpose.risks and len(roles.horizon) > 1:
        raise DataError("A column of risks is for one time. Give that one as --horizon.")
    return _Audit(table_for(data, roles, mends, reading, purpose), roles, mends, purpose).cohort(reading.dates)


class _Audit:
    """The table with its roles and rules, and the rows, notices and questions so far."""

    def __init__(self, table: Table, roles: Roles, mends: Mends, purpose: Purpose) -> None:
        roles = inheriting.roles_as_in(purpose.study, roles, table) if purpose.study else roles
        own = Columns.find(table, roles, purpose)
        if own.dates and own.time:
            table = replace(table, frame=table.frame.assign(**{own.time: np.nan}), file_digest=table.digest())
        rules = column_rules(table, mends, [own.outcome, *own.risks], [own.time, own.site, own.id])
        self.notices: list[Notice] = []
        if study := purpose.study:
            rules |= inheriting.rules_as_in(study, own, rules)
            roles, rules[own.outcome], self.notices = inheriting.outcome_as_in(
                study, roles, table, own.outcome, rules[own.outcome]
            )
        self.table, self.roles, self.purpose, self.columns, self.rules = table, roles, purpose, own, rules
        self.rows, self.questions = Rows(len(table.frame)), list[Question]()
        self.available = [name for name in table.names if name not in own.taken]

    def cohort(self, date_order: str | None) -> Cohort:
        table, roles, own, rules, judging = self.table, self.roles, self.columns, self.rules, self.purpose.judging
        coding = Coding.read(table, own.outcome, rules[own.outcome], roles, self.questions, both=judging)
        self.rows.drop((causes := coding.of_rows) == ABSENT, f"no outcome in '{own.outcome}'")
        times, risks, site = self._times(date_order), self._risks(), self._sites()
        kept, cause = self.rows.kept, causes[self.rows.kept]
        y, followup = (cause == EVENT).astype(float), None if times is None else Followup(times[kept], cause)
        if not y.size or (judging and (not y.any() or (y.all() and not followup))):
            raise DataError(f"All rows that are left have the same outcome in '{own.outcome}'. A model needs both.")
        predictors = Predictors(table, rules, kept, y, site, followup)
        X, others, kinds = self._predictors(predictors)
        horizons = list(roles.horizon)
        if followup and own.time and judging:
            horizons = timing.check_horizons(horizons, followup, own.time)
        self.notices += self.rows.notices
        patient, images = self._patients(site)
        rules[own.outcome] = coding.for_new_patients(rules[own.outcome])
        grouped = named_columns(table, roles.subgroup, "--subgroup")
        return Cohort(
            table=table,
            rows=np.flatnonzero(kept),
            X=X,
            y=y,
            site=site,
            patient=patient,
            outcome=own.outcome,
            event=coding.words(EVENT),
            non_event=coding.words(NO_EVENT),
            site_column=own.site,
            id_column=own.id,
            rules={name: rules[name] for name in (*own.taken, *X.columns)},
            dropped=self.rows.dropped,
            uses=[coding.use(timed=roles.timed), *self._uses(site), *predictors.uses],
            notices=self.notices + predictors.notices,
            followup=followup,
            time_column=own.time,
            date_columns=own.dates,
            horizons=horizons,
            competing=coding.words(COMPETING),
            images=images,
            kinds=kinds,
            subgroups=grouping.subgroups(table, grouped, others, rules, kept),
            risks={name: values[kept] for name, values in risks.items()},
        )

    def _times(self, date_order: str | None) -> Floats | None:
        if not (name := self.columns.time):
            return None
        if ends := self.columns.dates:
            self.table.frame[name] = dates.days_between(self.table, self.rules, ends, self.rows.kept, date_order)
        times = timing.read_times(self.table, name, self.rules[name], self.rows.kept, self.questions)
        self.rows.drop(~(times >= 0), f"no time in '{name}'")
        return times

    def _risks(self) -> dict[str, Floats]:
        risks = {
            name: read_risks(self.table, name, self.rules[name], self.rows.kept, self.purpose.percent, self.questions)
            for name in self.columns.risks
        }
        for name, values in risks.items():
            self.rows.drop(np.isnan(values), f"no risk in '{name}'")
        return risks

    def _sites(self) -> pd.Categorical | None:
        if not (name := self.columns.site):
            return None
        self.rules[name] = with_labels(self.table, name, self.rules[name])
        return self.rows.sites(self.table.column(name), self.rules[name])

    def _predictors(self, predictors: Predictors) -> tuple[pd.DataFrame, list[str], dict[str, pd.Categorical]]:
        """Their values, the columns that are not excluded, and a manifest's `kinds`. Any questions are asked here."""
        table, own, has_id = self.table, self.columns, self.columns.id is not None
        excluded = named_columns(table, self.roles.exclude, "--exclude")
        named_only = own.image is not None or not self.purpose.fitting
        predictors.read(
            self.available,
            named=own.predictors,
            excluded=excluded,
            categorical=named_columns(table, self.roles.categorical, "--categorical"),
            has_id=has_id,
            named_only=named_only,
        )
        others = [name for name in self.available if name not in excluded and name not in table.repeated]
        unused = [name for name in others if own.image and name not in own.predictors]
        kinds, asked = imaging.other_columns(table, unused, self.rules, self.rows.kept, predictors.y, has_id=has_id)
        if questions := self.questions + asked + predictors.questions:
            raise unanswered(questions, table.name)
        return predictors.frame(named_only=named_only), others, kinds

    def _patients(self, site: pd.Categorical | None) -> tuple[Ints | None, ImageFiles | None]:
        """With any images, since rows with the same pixels are one patient."""
        own, kept, patient, images = self.columns, self.rows.kept, None, None
        if own.id:
            ids = self.table.column(own.id)[kept]
            patient = number_patients(ids, self.rules[own.id], site, self.roles.ids_within_site, self.notices)
        if own.image:
            images, patient, repeats = imaging.read_images(self.table, own.image, kept, patient, self.purpose)
            self.notices += repeats
        return patient, images

    def _uses(self, site: pd.Categorical | None) -> list[ColumnUse]:
        """Of the columns with a role, but for the outcome."""
        own = self.columns
        uses = [
            (own.time, "time", "number", f"from {' to '.join(own.dates)}" * bool(own.dates)),
            (own.site, "site", "" if site is None else count(len(site.categories), "site"), ""),
            (own.id, "patient ID", "", "numbered within each site" * self.roles.ids_within_site),
            *((name, "risk", "number", "") for name in own.risks),
            (own.image, "image", "path", ""),
        ]
        return [ColumnUse(name, role, kind, note) for name, role, kind, note in uses if name]
