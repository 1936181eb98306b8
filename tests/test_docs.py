"""The manual's Python examples run as they stand."""

import re
import shutil
from pathlib import Path

import pytest
from conftest import DATA, HEART, simulate

ROOT = Path(__file__).parents[1]
PAGES = [
    page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```python" in page.read_text("utf-8")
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
