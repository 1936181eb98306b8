"""Limits, kills, full disks and edited models."""

import gzip
import json
import shutil
import socket
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from conftest import DATA, HEART, quick, simulate, timed, timed_cohort
from hypothesis import given, settings
from hypothesis import strategies as st

import soundrisk
from soundrisk import DataError, LinearSurvival, store

posix = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits and signals")
ROWS = 200_000
TOO_MUCH = {
    "20,000,000 rows": lambda path: path.write_bytes(gzip.compress(b"y,x\n" + b"0,1\n1,2\n" * 11_000_000, 1)),
    "100,000 columns": lambda path: path.write_bytes(gzip.compress(b"y" + b",x" * 2_000_000 + b"\n0,1\n")),
    "limit is 10,000": lambda path: table(site=np.arange(ROWS) // 10).to_csv(path, index=False),
    "limit is 1,000": lambda path: table(x=[f"note {it % 59_999}" for it in range(ROWS)]).to_csv(path, index=False),
    "5,000 terms": lambda path: table(**{it: codes(it) for it in "abcdef"}).to_csv(path, index=False),
}


def table(**columns):
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {"y": random.integers(2, size=ROWS), "site": np.arange(ROWS) % 3, "age": random.normal(size=ROWS).round(2)}
        | columns
    )


def codes(name):
    return np.char.add(f"{name} level ", np.random.default_rng(ord(name)).integers(950, size=ROWS).astype(str))


def limited(limits, *arguments, before=""):
    """The command in a process of its own, under these limits."""
    caps = "".join(f"resource.setrlimit(resource.RLIMIT_{name}, ({it}, {it}));" for name, it in limits.items())
    code = f"import resource; {caps}\n{before}\nfrom soundrisk.cli import main; main()"
    return subprocess.run([sys.executable, "-B", "-c", code, *map(str, arguments)], capture_output=True, text=True)


def contents(folder):
    return {it.relative_to(folder): it.read_bytes() for it in folder.rglob("*") if it.is_file()}


@posix
@pytest.mark.parametrize("limit", TOO_MUCH)
def test_input_past_a_limit_is_refused_in_little_time_and_memory(limit, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # each thread reserves memory
    TOO_MUCH[limit](path := tmp_path / "a.csv.gz")
    run = limited(
        {"DATA": 3 * 2**30, "CPU": 40}, "study", path, "--outcome", "y", "--site", "site", "--out", tmp_path / "out"
    )
    assert (run.returncode, run.stderr[:6]) == (1, "Error:")
    assert limit in run.stderr
    assert not (tmp_path / "out").exists()


def test_too_many_bins_are_refused():
    with pytest.raises(DataError, match="200"):
        LinearSurvival(bins=10**9).fit(np.eye(4), {"event": [1, 0, 1, 0], "time": [1, 2, 3, 4]})


@pytest.fixture
def earlier(tmp_path):
    """A folder of results, and the command that would replace them."""
    simulate(200, 3, seed=1).to_csv(tmp_path / "a.csv", index=False)
    out = quick(simulate(200, 3)).save(tmp_path / "out").parent
    return out, ["study", tmp_path / "a.csv", "--outcome", "death", "--bootstrap", 0, "--out", out]


@posix
def test_a_full_disk_changes_nothing(earlier):
    out, arguments = earlier
    before, run = contents(out), limited({"FSIZE": 50_000}, *arguments)
    assert run.stderr.endswith("Nothing was changed.\n")
    assert contents(out) == before


@posix
@pytest.mark.parametrize(
    ("signal", "moves", "replaced"), [("SIGTERM", 5, False), ("SIGKILL", 5, False), ("SIGKILL", -3, True)]
)
def test_a_kill_amid_the_renaming_leaves_one_whole_set_of_results(earlier, signal, moves, replaced):
    out, arguments = earlier
    before = contents(out)
    kill = f"""
import os, signal, sys
left = iter(range({moves if moves > 0 else len(before) - moves}, -999, -1))
sys.addaudithook(lambda event, _: event == "os.rename" and not next(left) and os.kill(os.getpid(), signal.{signal}))"""
    assert limited({}, *arguments, before=kill).returncode
    if signal == "SIGKILL":
        soundrisk.studies.check_folder(out)  # as the next study does
    listed = json.loads((out / "study.json").read_text())["files"]
    assert {str(it) for it in contents(out)} == {"study.json", *listed}
    assert (contents(out) != before) == replaced
    assert soundrisk.load(out).conventions_.site == (None if replaced else "site")


@pytest.mark.parametrize(
    "change",
    [
        lambda it: it.update(estimator="os.system"),
        lambda it: it.update(format="2"),
        lambda it: it.update(predictors=7),
        lambda it: it.update(conventions=[]),
        lambda it: it["settings"].update(surprise=1),
        lambda it: it["backbone"].update(model_type="../elsewhere"),
        lambda it: it["backbone"].update(model_type="timm_wrapper", architecture="hf-hub:someone/model"),
        lambda it: it["network"].update(width=10**12),
    ],
)
def test_an_edited_model_with_a_fresh_checksum_is_refused_without_the_network(change, tmp_path, monkeypatch):
    folder = shutil.copytree(DATA / "saved" / "format-2-images", tmp_path / "model")
    description = json.loads((folder / "model.json").read_text("utf-8"))
    del description["sha256"]
    change(description)
    description["sha256"] = store._digest(description, (folder / "weights.safetensors").read_bytes())
    (folder / "model.json").write_text(json.dumps(description))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: pytest.fail("it reached for the network"))
    with pytest.raises(DataError, match="damaged or has been edited"):
        soundrisk.load(folder)


@pytest.mark.filterwarnings("ignore::soundrisk.DataWarning")
@pytest.mark.parametrize("name", ["ridge", "updated", "images"])
def test_a_model_of_format_2_keeps_its_risks_and_intervals(name):
    folder = DATA / "saved" / f"format-2-{name}"
    data = {"ridge": HEART, "updated": DATA / "lung.csv", "images": folder / "manifest.csv"}[name]
    expected = pd.read_csv(folder / "risks.csv")
    found = soundrisk.predict(folder, data).iloc[expected.row - 1]
    assert found[list(expected)].to_numpy(float) == pytest.approx(expected.to_numpy(float), abs=1e-5, nan_ok=True)


@settings(max_examples=6)
@given(st.integers(0, 10_000), st.sampled_from([1e-3, 12.0, 1e4]), st.booleans())
def test_order_units_and_names_do_not_change_a_study(seed, factor, with_times):
    run, table = (timed, timed_cohort(300, 4, seed)) if with_times else (quick, simulate(300, 4, seed))
    sites = {"S1": "서울", "S2": "b", "S3": "007", "S4": "A"}
    other = table.assign(age=table.age * factor + 5, site=table.site.map(sites), stage=table.stage.str[::-1])
    other = other.sample(frac=1, random_state=seed)
    first, second = run(table), run(other[other.columns[::-1]])
    assert second.predictions.risk.to_numpy() == pytest.approx(first.predictions.risk[other.index].to_numpy(), abs=1e-5)
    pooled = [it.metrics.query("scope == 'pooled'").estimate.to_numpy() for it in (first, second)]
    assert pooled[1] == pytest.approx(pooled[0], abs=1e-4, nan_ok=True)
