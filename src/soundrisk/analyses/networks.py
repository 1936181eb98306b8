"""A look into the saved network: its modules' use by site, and what else than the outcome the images show."""

from dataclasses import dataclass, field
from functools import cached_property
from math import nan

import numpy as np
import pandas as pd

from soundrisk import metrics
from soundrisk.analyses.findings import Findings
from soundrisk.analyses.patients import common_levels, site_groups
from soundrisk.analyses.travel import sample_of, some_rows
from soundrisk.arrays import Floats, Ints
from soundrisk.cohort import screens
from soundrisk.travel import shortcuts
from soundrisk.travel.telling import MOST_ROWS, told_apart

IDLE = 0.01  # the share of the patients under which a module counts as unused
TELLS = 0.7  # the AUC from which a column counts as linked to the outcome, or as shown by the images


@dataclass(frozen=True)
class ModuleUse:
    """For all patients and for each site, the share who have each module among their top k."""

    shares: dict[str, list[float]]

    @property
    def idle(self) -> int:
        """How many modules are hardly ever chosen."""
        return sum(share < IDLE for share in next(iter(self.shares.values())))


@dataclass(frozen=True)
class Shown:
    """A column that the model was not given. Each AUC is NaN where it cannot be had."""

    name: str
    rates: dict[str, tuple[int, int]]  # each common level's events and rows
    outcome_auc: float  # of the column alone
    image_auc: float  # for telling its levels from the images
    within: float  # the model's held-out AUC among patients of the same level
    pure: list[str]  # the large levels at which all rows have one outcome

    @property
    def shortcut(self) -> bool:
        return self.outcome_auc >= TELLS and self.image_auc >= TELLS


@dataclass(frozen=True)
class Imaging:
    """`unstable` says whether some feature's link to the outcome differs by site; None if that was not tested."""

    shown: list[Shown] = field(default_factory=list)
    unstable: bool | None = None


class Inside:
    """The saved network on the cohort's own rows, or a sample of them."""

    def __init__(self, findings: Findings) -> None:
        self.findings, self.cohort, self.model = findings, findings.cohort, findings.fitted
        self.rows = some_rows(self.cohort, MOST_ROWS)

    @cached_property
    def _parts(self) -> list:
        return self.model.known_parts(self.cohort.inputs_for(self.model), self.rows)

    def module_use(self) -> ModuleUse | None:
        if not self.findings.learning or not self.model.trained_.network.modular:
            return None
        chosen = self.model.trained_.chosen_modules(self._parts, self.model.device)
        names, group = site_groups(self.cohort)
        own = {name: chosen[group[self.rows] == at] for at, name in enumerate(names[:40])}
        return ModuleUse({name: it.mean(axis=0).tolist() for name, it in ({"All": chosen} | own).items() if len(it)})

    def imaging(self) -> Imaging | None:
        cohort = self.cohort
        if not getattr(self.model, "image_column_", None):
            return None
        whole = self.model.trained_.image_features(self._parts, self.model.device)
        centre, axes = shortcuts.principal(whole)
        features, columns = (whole - centre) @ axes, dict(cohort.kinds)
        if cohort.site is not None and cohort.site_column and len(cohort.site.categories) > 1:
            columns[cohort.site_column] = cohort.site
        shown = [self._shown(name, levels, features) for name, levels in columns.items()]
        shown.sort(key=lambda it: (not it.shortcut, -np.nan_to_num(it.outcome_auc)))
        found = shortcuts.in_features(features.T, sample_of(cohort, self.rows))
        return Imaging([it for it in shown if len(it.rates) > 1], bool(found) if found.compared else None)

    def _shown(self, name: str, levels: pd.Categorical, features: Floats) -> Shown:
        cohort, truth, risk, common = (
            self.cohort,
            self.findings.truth,
            self.findings.risk,
            common_levels(self.cohort, levels),
        )
        levels = levels.set_categories(common)
        level: Ints = levels.codes.astype(np.intp)
        known = np.broadcast_to(truth.weight, len(level)) > 0
        tally = screens.Tally.of(levels[known], truth.y[known])
        rates = {
            it: (int(events), int(rows)) for it, events, rows in zip(common, tally.events, tally.rows, strict=True)
        }
        both, scored = (
            0 < tally.events.sum() < tally.rows.sum() and tally.rows.all(),
            known & (level >= 0) & ~np.isnan(risk),
        )
        within = (
            metrics.auc_within_site(truth.y[scored], risk[scored], level[scored], ci=False) if scored.any() else None
        )
        patient = None if cohort.patient is None else cohort.patient[self.rows]
        return Shown(
            name,
            rates,
            screens.level_auc(tally) if both else nan,
            told_apart(features, level[self.rows], patient).auc,
            within.estimate if within else nan,
            [it for it, (events, rows) in rates.items() if events in (0, rows) and rows >= len(level) / 20],
        )
