"""The same study from a config file, in several processes, on a cluster, and after an interruption."""

import subprocess
import sys

import pandas as pd
import pytest
from conftest import quick, simulate, timed, timed_cohort
from distributed import Client
from sklearn.linear_model import LogisticRegression

from soundrisk import DataError, journal
from soundrisk.validation import Refitted

RESULTS = "metrics.csv", "predictions.csv", "model/weights.safetensors"


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and two workers on loopback, as the manual starts them."""
    dask, file = [sys.executable, "-m", "dask"], tmp_path / "scheduler.json"
    shared = ["--host", "127.0.0.1", "--no-dashboard", "--scheduler-file", file]
    scheduler = [*dask, "scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0", *shared]
    worker = [*dask, "worker", "--nthreads", "1", "--no-nanny", "--local-directory", tmp_path, *shared]
    running = [subprocess.Popen(it, stderr=subprocess.DEVNULL) for it in (scheduler, worker, worker)]
    try:
        with Client(scheduler_file=file, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            address = client.scheduler.address
        yield address, running[1:]
    finally:
        for process in running:
            process.kill()
            process.wait()


def test_a_study_s_own_config_file_repeats_it_from_anywhere(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = timed_cohort().rename(columns={"age": 'age, "years"'}).replace({"stage": {"late": "-late"}})
    table.to_csv("a cohort.csv", sep=";", decimal=",", index=False)
    options = "--outcome status --time days --horizon 100 --horizon 365.25 --site site --bootstrap 3 --seed 4"
    more = "--missing=-9 --recode stage:-late=late --model linear:splines=false --model linear --out first"
    assert command("study", "a cohort.csv", *options.split(), *more.split())[0] == 0
    monkeypatch.chdir("first/model")
    assert command("study", "--config", "../study.toml", "--out", tmp_path / "again")[0] == 0
    for name in *RESULTS, "study.toml":
        assert (tmp_path / "first" / name).read_bytes() == (tmp_path / "again" / name).read_bytes()
    assert command("study", "--config", "../study.toml", "--horizon", 200, "--out", tmp_path / "other")[0] == 0
    assert set(pd.read_csv(tmp_path / "other" / "metrics.csv").horizon) == {200}
    table[:-1].to_csv(tmp_path / "a cohort.csv", sep=";", decimal=",", index=False)
    assert "has changed since" in command("study", "--config", "../study.toml", "--out", tmp_path / "again")[2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("outcome = death", "not valid TOML"),
        ('outcome = "y"', "Name the file"),
        ("[study]\nseed = 1", "top of the file"),
    ],
)
def test_a_faulty_config_file_is_explained(text, message, command, tmp_path):
    (tmp_path / "study.toml").write_text(text)
    assert message in command("study", "--config", tmp_path / "study.toml")[2]


@pytest.mark.parametrize(
    "run",
    [
        lambda **more: quick(simulate(), bootstrap=8, **more),
        lambda **more: quick(
            simulate(), model=["neural:members=2,width=8", LogisticRegression(solver="newton-cholesky")], **more
        ),
        lambda **more: timed(timed_cohort(competing=True), competing=2, bootstrap=4, **more),
    ],
    ids=["linear", "a network", "times"],
)
def test_two_jobs_give_the_figures_of_one(run):
    one, two = run(), run(jobs=2)
    assert one.metrics.equals(two.metrics)
    assert one.predictions.equals(two.predictions)


def test_a_cluster_gives_the_serial_figures_even_if_a_worker_is_killed(cluster, monkeypatch):
    address, (victim, _) = cluster
    table = simulate(2000, 12)
    serial, add = quick(table, bootstrap=60), journal.Journal.add
    assert quick(table, bootstrap=60, scheduler=address).metrics.equals(serial.metrics)

    def killing(self, number, result):
        victim.kill()
        add(self, number, result)

    monkeypatch.setattr(journal.Journal, "add", killing)
    assert quick(table, bootstrap=60, scheduler=address).metrics.equals(serial.metrics)
    assert victim.poll() is not None


def test_an_interrupted_study_resumes_unless_the_data_or_settings_changed(monkeypatch):
    table, fold, fitted = simulate(), Refitted.fold, []

    def interrupting(self, shared, number, times):
        if fitted == ["stop", 0, 1, 2]:
            fitted.clear()
            raise KeyboardInterrupt
        fitted.append(number)
        return fold(self, shared, number, times)

    def folds_fitted(*arguments, **options):
        fitted.clear()
        return quick(*arguments, **options).metrics, list(fitted)

    expected = quick(table).metrics
    monkeypatch.setattr(journal, "SECONDS", 0)
    monkeypatch.setattr(Refitted, "fold", interrupting)
    fitted.append("stop")
    with pytest.raises(KeyboardInterrupt):
        quick(table)
    assert len(folds_fitted(table.assign(age=table.age.mask(table.index == 7, 61)))[1]) == 5
    assert len(folds_fitted(table, model="linear:splines=false")[1]) == 5
    found, folds = folds_fitted(table)
    assert (folds, found.equals(expected)) == ([3, 4], True)
    assert len(folds_fitted(table)[1]) == 5  # a finished study leaves nothing behind


@pytest.mark.parametrize("options", [{"jobs": 0}, {"jobs": 2, "scheduler": "tcp://127.0.0.1:1"}])
def test_wrong_workers_are_refused(options):
    with pytest.raises(DataError, match="--jobs"):
        quick(simulate(), **options)
