"""The manual's examples run as they stand, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
from conftest import DATA, HEART, simulate

from soundrisk.cli.commands import app

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [page for page in MANUAL if "```python" in page.read_text("utf-8")]
COMMANDS = [
    command
    for page in MANUAL
    for block in re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    for command in re.findall(r"(?:^|&& |-m )soundrisk (.*)", block.replace("\\\n", ""), re.MULTILINE)
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(HEART, tmp_path)
    shutil.copy(DATA / "lung.csv", tmp_path)
    simulate().rename(columns={"site": "hospital"}).to_csv("cohort.csv", index=False)
    code = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
    exec(code, {})
    assert (tmp_path / "results" / "report.html").exists() == ('save("results")' in code)


@pytest.mark.parametrize("line", COMMANDS)
def test_commands_on_the_readers_own_files_are_well_formed(line):
    words = shlex.split(line, comments=True)
    if "--config" not in words:  # which stands for options that the command needs
        _, arguments, _ = app.parse_args(words, exit_on_error=False)
        assert arguments.arguments or words == ["demo"]


def test_the_walk_through(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tests/data").mkdir(parents=True)
    shutil.copy(DATA / "lung.csv", "tests/data")
    for kind, code in re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/walkthrough.md").read_text("utf-8"), re.DOTALL):
        if kind == "python":
            exec(code, {})
        for line in code.splitlines() if kind == "sh" else ():
            status, _, error = command(*shlex.split(line, comments=True)[1:])
            assert status == ("stops" in line), error
    assert "Switzerland: risks too low" in re.sub("<.*?>", "", Path("heart/report.html").read_text("utf-8"))
    assert pd.read_csv("scans-results/metrics.csv").query("metric == 'auc_within_site'").estimate.item() > 0.9


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (file or page.name)
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in titles]
