"""What was asked, of which data, with which software, and every decision made on the way."""

import platform
import shlex
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any, Self

from soundrisk.analyses.findings import Findings
from soundrisk.settings import Mends, Reading, Roles, as_options, as_pairs, given
from soundrisk.studies.keywords import as_mends, as_roles

PACKAGES = ("soundrisk", "numpy", "scipy", "pandas", "scikit-learn", "matplotlib")


@dataclass(frozen=True)
class Request:
    """The settings of one job. `more` holds its other keywords, where they differ from their defaults."""

    job: str
    data: Path | None
    roles: Roles
    mends: Mends
    reading: Reading
    more: dict[str, Any]

    @classmethod
    def of(cls, job: Callable[..., Any], keywords: dict[str, Any]) -> Self:
        """From the job's own arguments."""
        data, mends = keywords["data"], as_mends(*(keywords[it] for it in ("missing", "keep", "recode")))
        path = Path(data).expanduser().absolute() if isinstance(data, str | PathLike) else None
        return cls(
            job.__name__, path, as_roles(keywords), mends, Reading.of(keywords["reading"], job.__annotations__), {}
        )

    def adding(self, **more: Any) -> Self:
        return replace(self, more=self.more | {name: it for name, it in more.items() if it is not None})

    @property
    def keywords(self) -> dict[str, Any]:
        """Those that ask for the same again."""
        return ({"data": str(self.data)} if self.data else {}) | given(self.roles, self.mends, self.reading) | self.more

    @property
    def command(self) -> str:
        """The same as a command line, without the folders of this machine."""
        own = {name: Path(it).name if name in ("data", "saved") else it for name, it in self.keywords.items()}
        return f"soundrisk {self.job} {shlex.quote(own.pop('data', 'DATA'))} {as_options(as_pairs(own))}"


def record(views: list[Findings], request: Request, warnings: list[str]) -> dict[str, Any]:
    """The content of study.json, less the list of files."""
    findings = views[0]
    cohort, table = findings.cohort, findings.cohort.table
    return {
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "command": request.command,
        "settings": {
            **asdict(request.roles),
            **asdict(request.mends),
            **asdict(request.reading),
            "model": [model.name for model in findings.models],
            "bootstrap": {model.name: model.bootstrap.asked if model.bootstrap else 0 for model in findings.models},
        },
        "seed": request.more.get("seed", 0),
        "versions": {"python": platform.python_version(), **{name: version(name) for name in PACKAGES}}
        | ({"torch": version("torch")} if any(it.held_out.learning for it in findings.models) else {}),
        "data": {"name": table.name, "sha256": table.digest(), "rows": len(table.frame), "read_as": table.facts},
        "cohort": {
            "rows": len(cohort.y),
            "patients": cohort.people,
            "events": int(cohort.y.sum()),
            "dropped": cohort.dropped,
        },
        "columns": [asdict(use) for use in cohort.uses],
        "folds": {"by": findings.folds.kind, "counts": findings.fold_counts},
        "pooling": [view.first.scores.across.method for view in views],
        "warnings": warnings,
    }
