"""What an experiment gives: paragraphs, tables and charts, for the terminal and for a folder."""

import textwrap
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from soundrisk.files import MANIFEST, csv_bytes, own_files, write_results
from soundrisk.report.experiment import Part, render


def check_folder(folder: Path) -> None:
    """Refuse now, before the work, a folder that holds a study or someone else's report."""
    own_files(folder, ["report.html", MANIFEST], kind="experiment")


@dataclass(frozen=True)
class Reproduction:
    """A finished experiment, and the command that repeats it."""

    title: str
    command: str
    parts: list[Part]

    def save(self, folder: Path) -> Path:
        """Write the page, each table with all its digits, and each chart. Returns the page's path."""
        page = render(self.title, self.command, self.parts)
        contents = {
            "report.html": page.html.encode(),
            **{f"{part.name}.csv": csv_bytes(part.numbers) for part in self.parts},
            **{f"figures/{name}.svg": svg.encode() for name, svg in page.charts.items()},
        }
        record = {"command": self.command, "versions": {"soundrisk": version("soundrisk")}}
        write_results(folder, contents, record, kind="experiment")
        return folder / "report.html"

    def __str__(self) -> str:
        blocks = (
            f"{part.heading}\n\n{textwrap.fill(part.text, 110)}\n\n{part.shown.to_string(index=False)}"
            for part in self.parts
        )
        return "\n\n\n".join(blocks)
