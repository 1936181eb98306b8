"""Adapting a saved model to a new hospital."""

import textwrap
from dataclasses import dataclass, replace
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from soundrisk import outcomes, store
from soundrisk.analyses.recalibration import IDEAL, USUAL, Recalibration, losses
from soundrisk.arrays import Floats
from soundrisk.cohort import SMALLEST_GROUP, Cohort, Notice, Purpose
from soundrisk.cohort.inheriting import event_free_in
from soundrisk.design.grid import Cells, some_cells
from soundrisk.errors import DataError
from soundrisk.estimate import Difference, standard_error
from soundrisk.estimators import RiskModel, SurvivalModel
from soundrisk.files import MANIFEST, csv_bytes, own_files, write_results
from soundrisk.studies.external import apply_saved
from soundrisk.studies.keywords import Values
from soundrisk.studies.provenance import Request
from soundrisk.tables import Data
from soundrisk.text import count, listing

FOLDS = 10
UNSHRUNK = {name: [mean, 30.0] for name, mean in IDEAL.items()}  # all but flat, so that separation ends somewhere
BEFORE, PLAIN, SHRUNK = "no update", "plain recalibration", "this update"


@dataclass(frozen=True)
class Update:
    """What `update` returns. `gain` has each method's cross-validated loss, and its difference from no update."""

    model: Any
    shift: float
    slope: float
    gain: pd.DataFrame
    warnings: list[str]
    _record: dict[str, Any]
    _origin: Path | None

    def save(self, folder: str | PathLike[str]) -> Path:
        """Write the new model and what it gained, and return the model's folder. The old model stays as it is."""
        folder = Path(folder).expanduser()
        check_folder(folder, self._origin)
        contents = {f"model/{name}": content for name, content in store.model_files(self.model).items()}
        write_results(folder, contents | {"gain.csv": csv_bytes(self.gain)}, self._record, "update")
        return folder / "model"

    def __repr__(self) -> str:
        record, scale = self._record, "log hazard" if isinstance(self.model, SurvivalModel) else "log-odds"
        lines = [
            f"{count(record['rows'], 'row')} with {count(record['events'], 'event')}.",
            f"The mean {scale} moves by {self.shift:+z.2f}, and the slope becomes {self.slope:.2f}.",
            f"Before these patients, {record['prior_from']} suggested "
            + " and ".join(f"a {name} of {mean:z.2f} (SD {sd:.2f})" for name, (mean, sd) in record["prior"].items())
            + ".",
            "",
            f"  {'Cross-validated':<22}{'loss':<9}less that of no update (95% CI)",
        ]
        for row in self.gain.itertuples():
            change = f"{row.difference:+.4f} ({row.low:+.4f} to {row.high:+.4f})" * (row.method != BEFORE)
            lines.append(f"  {row.method:<22}{row.loss:<9.4f}{change}".rstrip())
        own = self.gain.iloc[-1]
        clear = (
            "The update clearly helps."
            if own.high < 0
            else "In these patients the update does worse than none."
            if own.low > 0
            else "These patients are too few, or too like the training ones, to show a gain."
        )
        lines += ["", f"{clear} Lower is better."]
        notices = [textwrap.fill(f"- {it}", 100, initial_indent="  ", subsequent_indent="    ") for it in self.warnings]
        return "\n".join(lines + ["", "Warnings:", *notices] * bool(notices))


def check_folder(folder: Path, origin: Path | None) -> None:
    """Refuse now a folder that holds the old model, or files that an update did not write."""
    if origin and origin.resolve() in (folder.resolve(), folder.resolve() / "model"):
        raise DataError(f"'{folder}' holds the model that is being updated. Give --out a new folder.")
    own_files(folder, [MANIFEST, "gain.csv", f"model/{store.DESCRIPTION}", f"model/{store.WEIGHTS}"], "update")


def update(
    model: RiskModel | str | PathLike[str],
    data: Data,
    *,
    outcome: str,
    event: object = None,
    time: str | None = None,
    start: str | None = None,
    end: str | None = None,
    competing: Values = None,
    site: str | None = None,
    id: str | None = None,
    missing: Values = None,
    keep: Values = None,
    recode: Values = None,
    **reading: Any,
) -> Update:
    """Recalibrate a model's level and slope to one hospital's patients. The fewer they are, the less it moves.

    How far it may move is how far the sites of the model's study differed. The keywords are those of `study`.
    """
    request = Request.of(update, locals())
    old, origin = (model, None) if isinstance(model, RiskModel) else (store.load(model), Path(model).expanduser())
    if old.conventions_.update:
        raise DataError(
            "This model is already updated. Update the study's own model, with all of the hospital's patients."
        )
    cohort, outputs = apply_saved(old, data, request, Purpose(fitting=False, judging=False))
    _check(cohort, old)
    known, link, linked = (
        old.conventions_,
        old.hazards_.link if isinstance(old, SurvivalModel) else "logit",
        old.linked(outputs),
    )
    prior = {name: known.between_sites.get(name, [IDEAL[name], USUAL[name]]) for name in IDEAL}
    last = _last_cells(cohort, old)
    found = Recalibration.fit(link, linked, last, prior, cohort.inflation(slice(None)))
    if found.slope.min() <= 0:
        raise DataError("Here the model ranks patients the wrong way round. Check --event, and the predictors' units.")
    if abs(found.shift[0] - prior["shift"][0]) > 3 * prior["shift"][1]:
        cohort.notices.append(
            Notice("This hospital is far from all the training sites. Check the outcome and the units.")
        )
    if not cohort.y.any():
        cohort.notices.append(Notice("No row has the event, so the update can only lower the risks."))
    step = {"rows": len(cohort.y), "events": int(cohort.y.sum())}
    fitted: dict[str, Any] = {
        "shift": float(found.shift[0]),
        "slope": float(found.slope[0]),
        "covariance": found.covariance.tolist(),
    }
    new = old.adjusted(found.shifts, found.slope)
    times = old.cuts_[old.cuts_ > 0].tolist() if isinstance(old, SurvivalModel) else []
    # Where the shift is measured: the log-odds of the mean patient's old risk by each time, and so after the shift.
    centres = outcomes.log_odds(old.risks(outputs.mean(axis=-1, keepdims=True), times)[0]) + fitted["shift"]
    own = {"sha256": cohort.table.digest(), "times": times, "centres": centres.tolist()}
    new.conventions_ = replace(known, model=f"{known.model}, updated", update=step | fitted | own)
    notices = list(map(str, cohort.notices))
    record: dict[str, Any] = (
        step | fitted | {"prior": prior, "prior_from": "the study’s sites" if known.between_sites else "a default"}
    )
    record |= {"command": request.command, "data": {"name": cohort.table.name, "sha256": cohort.table.digest()}}
    record |= {"versions": {"soundrisk": version("soundrisk")}, "warnings": notices}
    return Update(
        new, fitted["shift"], fitted["slope"], _gain(cohort, link, linked, last, prior), notices, record, origin
    )


def _check(cohort: Cohort, model: RiskModel) -> None:
    if cohort.site is not None and len(cohort.site.categories) > 1:
        raise DataError(
            f"An update is for one hospital, but the rows are from {listing(cohort.site.categories)}. Keep one."
        )
    if cohort.people < SMALLEST_GROUP:
        raise DataError(f"An update needs {SMALLEST_GROUP} patients or more, and there are {cohort.people}.")
    free = (event_free_in(model.conventions_, value) for value in cohort.non_event.split(" or ") if value)
    if not cohort.y.any() and not all(free):
        raise DataError(f"No row has the event, and '{cohort.outcome}' holds '{cohort.non_event}'. Check --event.")
    if isinstance(model, SurvivalModel) and cohort.competing and model.hazards_.causes == 1:
        raise DataError("The model knows no competing cause, and an update cannot add one. Run a new study.")


def _last_cells(cohort: Cohort, model: RiskModel) -> list[Cells]:
    if cohort.followup and isinstance(model, SurvivalModel):
        causes = range(1, model.hazards_.causes + 1)
        return [model.hazards_.grid.last_cells(cohort.followup, cause, "fraction") for cause in causes]
    return [(np.zeros(len(cohort.y), np.intp), np.ones(len(cohort.y)), cohort.y == 1)]


def _gain(cohort: Cohort, link: str, linked: Floats, last: list[Cells], prior: dict[str, list[float]]) -> pd.DataFrame:
    """Each patient's loss under a recalibration that did not see them."""
    patient = cohort.person
    fold, before = (np.random.default_rng(0).permutation(cohort.people) % FOLDS)[patient], losses(link, linked, last)
    rows = [{"method": BEFORE, "loss": before.mean(), "difference": 0.0, "low": np.nan, "high": np.nan}]
    for method, own in (PLAIN, UNSHRUNK), (SHRUNK, prior):
        after = np.empty(linked.shape)
        for held in (fold == at for at in range(FOLDS)):
            rest = np.flatnonzero(~held)
            fit = Recalibration.fit(
                link, linked[..., rest], [some_cells(it, rest) for it in last], own, cohort.inflation(rest)
            )
            after[..., held] = fit(linked[..., held])
        change = losses(link, after, last) - before
        by_patient = np.bincount(patient, change - change.mean()) * cohort.people / len(change)
        found = Difference.wald(change.mean(), standard_error(by_patient))
        rows.append(
            {
                "method": method,
                "loss": before.mean() + found.estimate,
                "difference": found.estimate,
                "low": found.low,
                "high": found.high,
            }
        )
    return pd.DataFrame(rows)
