import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from playwright.sync_api import sync_playwright
from scipy.special import expit

import soundrisk
from soundrisk.cli import main

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

DATA = Path(__file__).parent / "data"
HEART = Path(soundrisk.__file__).parent / "demo" / "heart4.csv"
HEART_OPTIONS = {"outcome": "disease", "site": "hospital", "exclude": "num", "missing": {"chol": 0, "trestbps": 0}}
LUNG_OPTIONS = {"outcome": "status", "event": 2, "time": "time", "horizon": 365, "site": "inst"}


def outside(name):
    """A file that the repository may not hold."""
    path = Path(__file__).parents[2] / "shared" / name
    if not path.exists():
        pytest.skip(f"{path.name} is not redistributable")
    return path


def simulate(rows=600, sites=5, seed=0, shifts=0.0):
    """A cohort whose true log-odds are linear, plus each site's shift."""
    random = np.random.default_rng(seed)
    site = np.arange(rows) % sites
    table = pd.DataFrame(
        {
            "site": [f"S{index + 1}" for index in site],
            "age": random.normal(60, 10, rows).round(1),
            "marker": random.lognormal(0, 0.5, rows).round(2),
            "sex": random.choice(["Female", "Male"], rows, p=[0.4, 0.6]),
            "stage": random.choice(["None", "early", "late"], rows, p=[0.5, 0.3, 0.2]),
        }
    )
    log_odds = 0.08 * (table.age - 60) + 0.8 * table.marker + 1.0 * (table.stage == "late") - 1.8
    table["death"] = (random.random(rows) < expit(log_odds + np.resize(shifts, sites)[site])).astype(int)
    table.loc[random.random(rows) < 0.1, "marker"] = np.nan
    return table


def quick(data, **options):
    return soundrisk.study(data, **{"outcome": "death", "site": "site", "bootstrap": 0} | options)


def timed_cohort(rows=600, sites=5, seed=0, shifts=0.0, competing=False):
    """A cohort with constant hazards, in whole days. Status 2 is a competing event."""
    random = np.random.default_rng(seed)
    site = np.arange(rows) % sites
    age, stage = random.normal(60, 10, rows).round(1), random.choice(["early", "late"], rows, p=[0.6, 0.4])
    hazard = np.exp(0.06 * (age - 60) + 0.8 * (stage == "late") + np.resize(shifts, sites)[site]) / 1500
    ends = [
        random.uniform(0, 2000, rows),
        random.exponential(1 / hazard),
        random.exponential(1500 * np.exp(2 - age / 30)),
    ]
    ends = np.ceil(ends[: 2 + competing])
    columns = {"age": age, "stage": stage, "days": ends.min(axis=0), "status": ends.argmin(axis=0)}
    return pd.DataFrame({"site": [f"S{index + 1}" for index in site], **columns})


def shortcut_cohort(agreements=(0.95, 0.85, 0.7), timed=False, rows=4000, seed=0, shift=0.0):
    """Sites of unequal event rates, and a marker that copies the outcome so often at each."""
    random, site = np.random.default_rng(seed), np.repeat(np.arange(len(agreements)), rows)
    X = random.normal(size=(len(site), 6)) + shift * random.normal(size=(len(agreements), 6))[site]
    truth = X @ [1, -0.8, 0.6, 0.4, 0, 0] + np.resize([0, 0.7, -1], len(agreements))[site]
    time, end = random.exponential(np.exp(-truth)), random.exponential(2, len(site))
    y = time <= 0.6 if timed else random.random(len(site)) < expit(truth)
    marker = y ^ (random.random(len(site)) > np.array(agreements)[site])
    columns = {"marker": marker * 1, "y": y * 1, "event": (time <= end) * 1, "time": np.minimum(time, end)}
    return pd.DataFrame(X, columns=list("abcdef")).assign(site=site, truth=truth, **columns)


def timed(data, **options):
    return quick(data, **{"outcome": "status", "time": "days", "horizon": 365} | options)


def figure(study, scope, metric, group=""):
    table = study.metrics
    return table[(table.scope == scope) & (table.metric == metric) & (table.group == group)].iloc[0]


def warned(study, *words):
    return any(all(word in warning for word in words) for warning in study.warnings)


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SOUNDRISK_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def reference():
    return json.loads((DATA / "validation.json").read_text())


@pytest.fixture(scope="session")
def heart_study():
    return soundrisk.study(HEART, **HEART_OPTIONS, id="id", bootstrap=50)


@pytest.fixture
def cohort():
    return simulate()


@pytest.fixture
def command(capsys):
    """Run the command line, and return its status with what it printed to standard output and error."""

    def run(*arguments):
        try:
            main([str(argument) for argument in arguments])
            code = 0
        except SystemExit as stop:
            code = stop.code
        printed = capsys.readouterr()
        return (1, printed.out, printed.err + code) if isinstance(code, str) else (code, printed.out, printed.err)

    return run


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)
