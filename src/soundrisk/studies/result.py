"""A finished study, and its folder of results."""

import html
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from soundrisk import store
from soundrisk.analyses.extras import Extras
from soundrisk.analyses.findings import Findings
from soundrisk.analyses.notices import all_notices
from soundrisk.analyses.verdict import Verdict, verdict
from soundrisk.cohort import Notice
from soundrisk.estimators import RiskModel
from soundrisk.files import MANIFEST, csv_bytes, own_files, write_results
from soundrisk.report.summary import summary
from soundrisk.studies import config
from soundrisk.studies.prediction import risk_table
from soundrisk.studies.provenance import Request, record
from soundrisk.validation import metrics_table
lazy from soundrisk.report.gallery import Page
lazy from soundrisk.report.page import render  # matplotlib is slow to import

_ALWAYS = (
    "report.html",
    "metrics.csv",
    "predictions.csv",
    MANIFEST,
    config.NAME,
    f"model/{store.DESCRIPTION}",
    f"model/{store.WEIGHTS}",
)


def check_folder(folder: Path, job: str = "study") -> None:
    """Refuse now, before the work, a folder that `Study.save` would refuse."""
    own_files(folder, _ALWAYS if job == "study" else _ALWAYS[:-2], job)


class Study:
    """What `study` and `validate` return. It prints as a short summary, and shows as the report in a notebook."""

    def __init__(self, views: list[Findings], request: Request) -> None:
        self._views, self._findings, self._request = views, views[0], request

    @property
    def model(self) -> Any:
        """The first model, fitted on every row, or from `validate` any saved one. It takes raw columns."""
        return self._findings.fitted

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """A row for each figure, as in metrics.csv."""
        by_model = zip(*(view.models for view in self._views), strict=True)
        return metrics_table({own[0].name: [figure for it in own for figure in it.figures] for own in by_model})

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """Each row's risk from a model that did not see it, as in predictions.csv."""
        cohort = self._findings.cohort
        known: dict[str, Any] = {}
        for name in filter(None, (cohort.images.column if cohort.images else None, cohort.id_column)):
            known[name] = cohort.table.column(name).array[cohort.rows]
        if cohort.site is not None and cohort.site_column:
            known[cohort.site_column] = cohort.site.astype("str")
        known[cohort.outcome] = cohort.y.astype(int)
        if cohort.followup and cohort.time_column:
            known |= {cohort.outcome: cohort.followup.cause, cohort.time_column: cohort.followup.time}
        tables = [
            risk_table(cohort.rows, known, model.name, truth.horizon, model.held_out.at(truth))
            for model in self._findings.models
            for truth in cohort.endpoints
        ]
        return pd.concat(tables, ignore_index=True)

    @property
    def warnings(self) -> list[str]:
        """Every warning about the data, the folds and the pooling."""
        return list(map(str, self._notices))

    @cached_property
    def verdicts(self) -> list[Verdict]:
        """The report's opening, for each horizon in order. A yes/no outcome has one."""
        return list(map(verdict, self._views))

    @property
    def verdict(self) -> Verdict:
        """The least favourable of them: `headline`, `answers`, and the `faults` of each failing site."""
        return max(self.verdicts, key=lambda it: (["good", "mixed", "bad"].index(it.tone), len(it.faults)))

    def save(self, folder: str | PathLike[str]) -> Path:
        """Write the results, replacing an earlier study's in the same folder, and return the report's path."""
        folder = Path(folder).expanduser()
        contents = {
            "report.html": self._page.html.encode(),
            "metrics.csv": csv_bytes(self.metrics),
            "predictions.csv": csv_bytes(self.predictions),
            **{f"figures/{name}.svg": svg.encode() for name, svg in self._page.charts.items()},
        }
        request = self._request
        contents[config.NAME] = config.written(request.job, request.keywords, self._record["data"]["sha256"], folder)
        if isinstance(self.model, RiskModel) and not self._findings.external:
            contents |= {f"model/{name}": content for name, content in store.model_files(self.model).items()}
        write_results(folder, contents, self._record | self._extras.exact, request.job)
        return folder / "report.html"

    @cached_property
    def _notices(self) -> list[Notice]:
        return all_notices(self._views)

    @cached_property
    def _record(self) -> dict[str, Any]:
        return record(self._views, self._request, self.warnings)

    @cached_property
    def _extras(self) -> Extras:
        return Extras.of(self._views, self._request.more.get("saliency", 0))

    @cached_property
    def _page(self) -> Page:
        return render(self._views, self.verdicts, self._extras, self._notices, self._record)

    def __repr__(self) -> str:
        return summary(self._views, self.verdicts, self._notices)

    def _repr_html_(self) -> str:
        # In a frame, so that the report's styles and the notebook's leave each other alone.
        page = html.escape(self._page.html)
        return f'<iframe title="soundrisk report" srcdoc="{page}" style="width:100%;height:46rem;border:0"></iframe>'
