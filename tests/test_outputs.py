"""The command line, the folder of results, saved models and prediction."""

import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from conftest import DATA, HEART, quick, simulate

import soundrisk
from soundrisk import DataError, DataWarning, LogisticRisk


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def results(heart_study, tmp_path_factory):
    return heart_study.save(tmp_path_factory.mktemp("heart") / "results").parent


@pytest.mark.parametrize("arguments", [["--help"], ["study", "--help"]])
def test_help_imports_nothing_heavy(arguments):
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "soundrisk", *arguments], capture_output=True, text=True
    )
    assert "Usage" in run.stdout
    assert not {"pandas", "numpy", "sklearn"} & {line.split()[-1] for line in run.stderr.splitlines()}


def test_demo_prints_a_command_that_gives_the_same_results(command, tmp_path):
    status, printed, errors = command("demo", "--out", tmp_path / "my demo")
    assert (status, errors) == (0, "")
    assert "Switzerland: risks too low" in printed
    assert "CC BY 4.0" in (tmp_path / "my demo" / "heart4-credit.txt").read_text()
    first = contents(tmp_path / "my demo")
    assert command(*shlex.split(printed.splitlines()[0])[1:])[0] == 0
    again = contents(tmp_path / "my demo")
    assert again.keys() == first.keys()
    assert {path.name for path in first if first[path] != again[path]} <= {"study.json", "report.html"}  # the time


def test_the_files_hold_what_the_study_holds(results, heart_study):
    metrics, predictions = pd.read_csv(results / "metrics.csv"), pd.read_csv(results / "predictions.csv")
    assert ",".join(metrics) == (
        "model,scope,group,horizon,metric,estimate,low,high,prediction_low,prediction_high,rows,events,note"
    )
    assert metrics.estimate.to_numpy() == pytest.approx(heart_study.metrics.estimate.to_numpy(), nan_ok=True)
    assert list(predictions) == ["row", "id", "hospital", "disease", "model", "horizon", "risk"]
    assert predictions[["id", "hospital", "disease"]].equals(pd.read_csv(HEART)[["id", "hospital", "disease"]])
    record = json.loads((results / "study.json").read_text(), parse_constant=pytest.fail)
    assert record["settings"]["missing"] == ["chol=0", "trestbps=0"]
    assert {"name": "num", "role": "left out", "kind": "", "note": "named in --exclude"} in record["columns"]
    assert (results / "figures" / "forest-auc.svg").read_text().startswith("<svg")


def test_saving_again_replaces_only_its_own_files(cohort, tmp_path):
    quick(cohort).save(tmp_path)
    (tmp_path / "figures" / "mine.svg").write_text("mine")
    quick(cohort, exclude="age").save(tmp_path)
    assert not (tmp_path / "figures" / "effect-age.svg").exists()
    assert (tmp_path / "figures" / "mine.svg").read_text() == "mine"
    (tmp_path / "metrics.csv").write_text("edited by hand")
    before = contents(tmp_path)
    with pytest.raises(DataError, match=r"metrics\.csv.*will not be replaced"):
        quick(cohort).save(tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("step", ["write_bytes", "replace"])
@pytest.mark.parametrize("fault", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_an_interrupted_save_leaves_the_earlier_results_whole(results, heart_study, tmp_path, monkeypatch, step, fault):
    folder = shutil.copytree(results, tmp_path / "results")
    before, real, calls = contents(folder), getattr(Path, step), iter(range(10**6))

    def failing(*arguments):
        if next(calls) == (len(before) + 3 if step == "replace" else 3):
            raise fault
        return real(*arguments)

    monkeypatch.setattr(Path, step, failing)
    with pytest.raises(type(fault)):
        heart_study.save(folder)
    assert contents(folder) == before


def test_text_is_never_a_formula(cohort, tmp_path):
    quick(cohort.assign(site=cohort.site.replace({"S1": "=1+1", "S2": "@A1", "S3": "-3"}))).save(tmp_path)
    assert list(pd.read_csv(tmp_path / "predictions.csv").site[:3]) == ["'=1+1", "'@A1", "-3"]
    assert "'=1+1" in set(pd.read_csv(tmp_path / "metrics.csv").group)


def test_a_column_may_share_a_name_with_an_output_column(cohort):
    found = quick(cohort.rename(columns={"death": "risk"}), outcome="risk").predictions
    assert found["risk (data)"].equals(cohort.death)


def test_a_saved_model_reads_raw_columns_as_the_study_did(results, heart_study, command, tmp_path):
    raw = pd.read_csv(HEART)
    cleaned = raw.replace({"chol": 0, "trestbps": 0}, np.nan)[heart_study.model.feature_names_in_]
    expected = LogisticRisk().fit(cleaned, raw.disease).predict_proba(cleaned)[:, 1]
    for model in heart_study.model, soundrisk.load(results / "model"), soundrisk.load(results):
        assert model.predict_proba(raw)[:, 1] == pytest.approx(expected, abs=1e-9)
    assert command("predict", results / "model", HEART, "--out", tmp_path / "risks.csv")[0] == 0
    written = pd.read_csv(tmp_path / "risks.csv")
    assert written.risk.to_numpy() == pytest.approx(expected, abs=1e-9)
    assert written.loc[:, :"horizon"].equals(pd.read_csv(results / "predictions.csv").drop(columns="risk"))


def test_predict_takes_one_patient_in_another_spelling_and_order(results, tmp_path):
    patient = pd.read_csv(HEART).drop(columns=["id", "hospital", "num", "disease"])[:1]
    (tmp_path / "new.csv").write_text(patient[patient.columns[::-1]].to_csv(sep=";", decimal=",", index=False).upper())
    found = soundrisk.predict(results, tmp_path / "new.csv")
    assert list(found) == ["row", "model", "horizon", "risk", "low", "high", "outside_range"]
    assert found.risk[0] == pytest.approx(soundrisk.load(results).predict_proba(patient)[0, 1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.drop(columns="age"), "no column 'age' \\(the model needs it"),
        (lambda t: t.assign(thalach=[150, 999, 120]), "'thalach' holds 999 in 1 row \\(the first is row 2"),
        (lambda t: t.assign(age=["50", "old", "old"]), "'age'.*row 2 holds 'old'"),
        (lambda t: t.assign(sex=["M", "F", "M"]), "the model knows 'Female' and 'Male'.*--recode"),
    ],
)
def test_predict_refuses_what_it_would_misread(results, change, message):
    with pytest.raises(DataError, match=message):
        soundrisk.predict(results, change(pd.read_csv(HEART)[:3]))


def test_predict_takes_mends_and_warns_of_the_rest(results):
    patients = pd.read_csv(HEART)[:3]
    coded = patients.assign(sex="M", thalach=[999, 150, 160])
    mended = soundrisk.predict(results, coded, recode="sex:M=Male", missing=999)
    assert mended.risk.equals(soundrisk.predict(results, patients.assign(thalach=[np.nan, 150, 160])).risk)
    with pytest.warns(DataWarning, match=r"Outside the training range.*'chol' \(3 rows\)"):
        soundrisk.predict(results, patients.assign(chol=5.2))


def test_predict_never_replaces_another_file(results, command, tmp_path):
    data = shutil.copy(HEART, tmp_path)
    status, _, message = command("predict", results, data, "--out", data)
    assert (status, Path(data).read_bytes()) == (1, HEART.read_bytes())
    assert "will not be replaced" in message
    assert [command("predict", results, data, "--out", tmp_path / "risks.csv")[0] for _ in range(2)] == [0, 0]


def test_any_fitted_estimator_can_be_saved(tmp_path):
    table = simulate()
    X, y = table[["age", "marker"]].to_numpy(), table.death.map({0: "alive", 1: "dead"})
    model = LogisticRisk(splines=False).fit(X, y)
    soundrisk.save(model, tmp_path / "model")
    loaded = soundrisk.load(tmp_path / "model")
    assert (loaded.predict_proba(X) == model.predict_proba(X)).all()
    assert (list(loaded.classes_), loaded.get_params()) == (["alive", "dead"], model.get_params())


@pytest.mark.filterwarnings("ignore:Missing values were filled")
@pytest.mark.parametrize("name", ["format-1", "format-1-firth"])
def test_a_model_of_format_1_still_opens(name):
    expected = pd.read_csv(DATA / "saved" / name / "risks.csv")
    found = soundrisk.predict(DATA / "saved" / name, pd.read_csv(HEART).iloc[expected.row - 1])
    assert found.risk.to_numpy() == pytest.approx(expected.risk.to_numpy(), abs=1e-12)
    assert ("low" in soundrisk.load(DATA / "saved" / name).summary()) == ("firth" in name)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("model.json", lambda it: it.replace(b'"format": 2', b'"format": 99'), "Upgrade soundrisk"),
        ("model.json", lambda it: it.replace(b"Male", b"Mole"), "damaged or has been edited"),
        ("model.json", lambda it: it[:100], "damaged"),
        ("weights.safetensors", lambda it: it[:-1] + b"\0", "damaged"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(results, tmp_path, name, change, message):
    folder = shutil.copytree(results / "model", tmp_path / "model")
    (folder / name).write_bytes(change((folder / name).read_bytes()))
    with pytest.raises(DataError, match=message):
        soundrisk.load(folder)


def test_predict_reads_a_file_by_its_own_labels(cohort, tmp_path):
    for name, codes in ("old.sav", {"Female": 1, "Male": 2}), ("new.sav", {"Female": 2, "Male": 1}):
        labels = {"sex": {code: label for label, code in codes.items()}}
        pyreadstat.write_sav(cohort.assign(sex=cohort.sex.map(codes)), tmp_path / name, variable_value_labels=labels)
    model = quick(tmp_path / "old.sav").model
    expected = soundrisk.predict(model, cohort).risk
    for data in (
        tmp_path / "old.sav",
        tmp_path / "new.sav",
        cohort.assign(sex=cohort.sex.map({"Female": 1, "Male": 2})),
    ):
        assert soundrisk.predict(model, data).risk.equals(expected)


def test_predict_warns_of_an_empty_column(cohort):
    with pytest.warns(soundrisk.DataWarning, match="Empty in every row: 'marker'"):
        soundrisk.predict(quick(cohort).model, cohort.assign(marker=np.nan))


@pytest.mark.parametrize(("name", "message"), [("predictions.csv", "belongs to a study"), ("risks.xlsx", "as CSV")])
def test_predict_keeps_off_a_study_s_files_and_other_formats(results, command, name, message):
    before = (results / "predictions.csv").read_bytes()
    assert message in command("predict", results, HEART, "--out", results / name)[2]
    assert (results / "predictions.csv").read_bytes() == before


def test_predict_asks_about_a_point_that_set_thousands_apart_in_training(cohort, tmp_path):
    path = tmp_path / "cohort.tsv"
    cohort.assign(age=cohort.age.map("{:.3f}".format)).drop(columns="marker").to_csv(path, sep="\t", index=False)
    model = quick(path, thousands=".").model
    with pytest.raises(soundrisk.DataError, match=r"--thousands \."):
        soundrisk.predict(model, path)
    expected = model.predict_proba(cohort.assign(age=(cohort.age * 1000).round()))[:, 1]
    assert soundrisk.predict(model, path, thousands=".").risk.to_numpy() == pytest.approx(expected)
