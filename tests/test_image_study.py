"""A study from a manifest, and the experiments on medical images in their own layouts."""

import shutil

import numpy as np
import pandas as pd
import pytest
from conftest import figure, outside, warned
from imaging import backbone, blobs, manifest
from PIL import Image

import soundrisk
from soundrisk import DataError
from soundrisk.analyses.saliency import saliency
from soundrisk.nn import backbones
from soundrisk.reproduce import camelyon17, chexpert

CNN = "neural:encoder=cnn,epochs=12"


def study(data, **options):
    return soundrisk.study(data, **{"image": "path", "outcome": "death", "site": "site", "model": CNN} | options)


def test_the_command_studies_saves_and_predicts_from_another_folder(command, tmp_path, monkeypatch):
    manifest(tmp_path / "cohort", 240)
    monkeypatch.setattr(backbones, "DEFAULT", backbone(tmp_path))
    monkeypatch.chdir(tmp_path)
    options = "--image PATH --outcome status --time years --horizon 1 --site site --predictors age --out out"
    status, printed, _ = command("study", "cohort/manifest.csv", *options.split())
    assert (status, "Does it beat the event rate? Yes" in printed) == (0, True)
    page = (tmp_path / "out" / "report.html").read_text()
    assert "frozen" in page
    assert "<image" not in page
    assert "scans/" not in page
    shutil.move("cohort", "elsewhere")
    shutil.rmtree("resnet")
    assert command("predict", "out", "elsewhere/manifest.csv", "--out", "risks.csv")[0] == 0
    saved, held_out = pd.read_csv("risks.csv"), pd.read_csv("out/predictions.csv")
    assert list(saved.path) == list(held_out.path)
    assert np.corrcoef(saved.risk, held_out.risk)[0, 1] > 0.9


def test_images_add_to_a_linear_model_of_the_columns_and_saliency_finds_the_square(tmp_path):
    found = study(manifest(tmp_path, 450), predictors="age", model=[CNN, "linear"], bootstrap=0, saliency=2)
    assert figure(found, "difference", "auc", CNN).high < 0
    highest, lowest = saliency(found._findings, 2)
    assert highest.risk > 0.8 > 0.2 > lowest.risk
    assert highest.falls[3:5, 3:5].min() > highest.falls[0].max()
    page = found.save(tmp_path / "out").read_text()
    assert "holds <b>patients’ images</b>" in page
    assert "data:image/png" in page


def test_nothing_about_a_held_out_site_s_images_reaches_its_model(tmp_path):
    table = manifest(tmp_path)
    held, before = table.index[table.site == "north"], study(table).predictions.risk
    for row in held[1:]:
        Image.new("RGB", (200, 200), (220, row, 200)).save(table.path[row])
    assert study(table).predictions.risk[held[0]] == before[held[0]]


def test_the_same_image_is_never_on_both_sides_of_a_fold(tmp_path):
    table = manifest(tmp_path, 90)
    Image.open(table.path[0]).convert("RGB").save(copy := tmp_path / "copy.tif")
    table.loc[[4, 8], "path"] = [str(copy), table.path[3]]
    found = study(table.assign(patient=[*range(89), 4]), id="patient")
    assert warned(found, "2 rows had the same pixels", "row 5, which repeats row 1")
    for train, held in map(found._findings.folds.split, range(3)):
        assert not any(set(train) & same and set(held) & same for same in ({0, 4, 89}, {3, 8}))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda it: it.assign(patient_id=it.index // 2), {}, "looks like a patient ID"),
        (lambda it: it.assign(path=it.path.str.replace("/7.png", "/seven.png")), {}, "row 8: .*seven.png: there is no"),
        (lambda it: it[["path", "site", "death"]], {"image": None, "model": None}, "give it as --image"),
        (lambda it: it, {"model": "linear"}, "cannot read images"),
        (lambda it: it, {"predictors": "path"}, "two roles"),
        (lambda it: it, {"image": None, "saliency": 2}, "--saliency needs --image"),
    ],
)
def test_a_faulty_manifest_is_refused_before_training(change, options, message, tmp_path):
    with pytest.raises(DataError, match=message):
        study(change(manifest(tmp_path, 30)), **options)


def test_the_report_exposes_that_the_source_of_a_radiograph_nearly_determines_the_outcome(tmp_path):
    data = outside("shift/data/hannover_cxr/manifest.csv")
    found = study(
        data, outcome="in_icu", site=None, id="patient_id", model="neural:encoder=cnn,image_size=32,epochs=30"
    )
    assert "&#39;source&#39; nearly determines the outcome" in found.save(tmp_path).read_text()
    shown = {it.name: it for it in found._extras.imaging.shown}
    assert shown["source"].rates == {"CR_ap": (150, 194), "CR_pa": (0, 18), "DX_pa": (0, 31)}
    assert shown["source"].within < figure(found, "overall", "auc").estimate
    assert not shown["sex"].shortcut


@pytest.fixture
def small_encoders(tmp_path, monkeypatch):
    for name in backbones.RESNETS:
        monkeypatch.setitem(backbones.RESNETS, name, {"embedding_size": 8, "hidden_sizes": [16], "depths": [1]})
    monkeypatch.setattr(backbones, "DEFAULT", backbone(tmp_path))
    for settings, _ in list(chexpert.METHODS.values())[:3]:
        monkeypatch.setitem(settings, "encoder", backbones.DEFAULT)


def write(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path)


@pytest.mark.usefixtures("small_encoders")
def test_camelyon17_as_distributed(command, tmp_path):
    (images, y, _), row, folder = blobs(500, 32), np.arange(500), tmp_path / "camelyon17_v1.0"
    table = pd.DataFrame(
        {"patient": [f"{it // 10:03}" for it in row], "node": row % 2, "x_coord": 32 * row, "y_coord": 64}
    )
    table = table.assign(tumor=y, slide=row // 10, center=row // 100, split=(row % 10 == 0) * 1)
    for image, it in zip(images, table.itertuples(), strict=True):
        slide = f"patient_{it.patient}_node_{it.node}"
        write(
            np.dstack([image] * 3 + [image * 0 + 255]),
            folder / "patches" / slide / f"patch_{slide}_x_{it.x_coord}_y_64.png",
        )
    table.to_csv(folder / "metadata.csv")
    parts = camelyon17.read(folder).groupby("part").site.agg(lambda it: (sorted(set(it)), len(it))).to_dict()
    assert parts == {
        "train": ([0, 3, 4], 270),
        "id_validation": ([0, 3, 4], 30),
        "validation": ([1], 100),
        "test": ([2], 100),
    }
    status, printed, _ = command(
        "reproduce", "camelyon17", "--data", tmp_path, "--epochs", 4, "--out", tmp_path / "out"
    )
    assert (status, "91.5 / 83.5 (45.6M)" in printed) == (0, True)
    found = pd.read_csv(tmp_path / "out" / "accuracy.csv")
    assert list(found.method) == list(camelyon17.METHODS)
    assert found.low.iloc[-1] < found.test.iloc[-1] < found.high.iloc[-1]
    assert found.auc.iloc[-1] > 0.75


@pytest.mark.usefixtures("small_encoders")
def test_chexpert_as_distributed(command, tmp_path):
    (images, y, _), person, folder = blobs(480, 32), np.arange(480) // 2, tmp_path / "CheXpert-v1.0-small"
    part = np.where(person < 230, "train", "valid")
    paths = [
        f"{folder.name}/{part[at]}/patient{it:05}/study{1 + at % 2}/view1_frontal.jpg" for at, it in enumerate(person)
    ]
    for image, path in zip(images, paths, strict=True):
        write(image, tmp_path / path)
    sex = np.where(person == 0, "Unknown", np.array(["Male", "Female"])[person % 2])
    table = pd.DataFrame({"Path": paths, "Sex": sex, "Age": 60, "No Finding": np.where(y, 1, np.nan)})
    for name, own in table.groupby(part):
        own.to_csv(folder / f"{name}.csv", index=False)
    races = np.resize(["White, non-Hispanic", "Black or African American", "Asian", "White", None], 239)
    people = pd.DataFrame({"PATIENT": [f"patient{it:05}" for it in range(239)], "PRIMARY_RACE": races})
    people.to_excel(folder / "CHEXPERT DEMO.xlsx", index=False)
    read, loosely = (chexpert.read(folder, by_image=it) for it in (False, True))
    assert (len(read), list(read.site[:10:2]), list(read.y)) == (476, [3, 4, 1, 4, 1], list(y[2:-2]))
    assert [it.groupby("patient").part.nunique().max() for it in (read, loosely)] == [1, 2]
    assert list(read.part.value_counts(normalize=True)) == pytest.approx([0.75, 0.15, 0.1], abs=0.01)
    status, printed, _ = command("reproduce", "chexpert", "--data", folder, "--epochs", 3, "--out", tmp_path / "out")
    assert (status, "80.3 / 59.6" in printed) == (0, True)
    overall, groups = (pd.read_csv(tmp_path / "out" / f"{name}.csv") for name in ("accuracy", "groups"))
    assert list(overall.worst) == list(
        groups.groupby("method", sort=False)[["finding", "no_finding"]].min().min(axis=1)
    )
    assert len(groups) == 4 * 6
