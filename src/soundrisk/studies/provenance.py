"""What was asked, of which data, with which software, and every decision made on the way."""

import platform
import shlex
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from soundrisk.analyses.findings import Findings, all_notices
from soundrisk.settings import Mends, Reading, Roles, as_options, given

PACKAGES = ("soundrisk", "numpy", "scipy", "pandas", "scikit-learn", "matplotlib")


@dataclass(frozen=True)
class Request:
    """The settings of one study."""

    roles: Roles
    mends: Mends
    reading: Reading
    models: list[str]
    bootstrap: int | None
    seed: int
    saliency: int

    def command(self, data: str) -> str:
        """The command line that asks for the same."""
        pairs = [*given(self.roles), *given(self.mends), *given(self.reading)]
        pairs += [("model", name) for name in self.models if self.models != [self.roles.default_model]]
        pairs += [("bootstrap", self.bootstrap)] * (self.bootstrap is not None)
        pairs += [(name, value) for name in ("saliency", "seed") if (value := getattr(self, name))]
        return f"soundrisk study {shlex.quote(data)} {as_options(pairs)}"


def record(views: list[Findings], request: Request) -> dict[str, Any]:
    """The content of study.json, less the list of files."""
    findings = views[0]
    cohort, table = findings.cohort, findings.cohort.table
    return {
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "command": request.command(table.name if table.file_digest else "DATA"),
        "settings": {
            **asdict(request.roles),
            **asdict(request.mends),
            **asdict(request.reading),
            "model": request.models,
            "saliency": request.saliency,
            "bootstrap": {model.name: model.bootstrap.asked if model.bootstrap else 0 for model in findings.models},
        },
        "seed": request.seed,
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
        "warnings": [str(notice) for notice in all_notices(views)],
    }
