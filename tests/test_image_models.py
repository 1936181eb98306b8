"""Networks on images: the encoders, saving, several processes, and resuming."""

import copy
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from imaging import backbone, blobs, manifest
from scipy.special import expit

import soundrisk
from soundrisk import DataError, NeuralRisk, NeuralSurvival, cache, metrics
from soundrisk.images import Stack
from soundrisk.nn import backbones, checkpoints
from soundrisk.nn.frozen import Embedder
from soundrisk.nn.images import STAINS, Pixels, Prepare
from soundrisk.nn.splitting import Split
from soundrisk.nn.trainer import Trainer

pytestmark = pytest.mark.filterwarnings(
    "ignore:The network never did clearly better", "ignore:Outside the training range"
)
gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("images")


@pytest.fixture(scope="module")
def table(folder):
    return manifest(folder, 300)


def own():
    torch.manual_seed(0)
    layers = torch.nn.LazyConv2d(6, 5, 4), torch.nn.BatchNorm2d(6), torch.nn.ReLU(), torch.nn.AdaptiveAvgPool2d(2)
    return torch.nn.Sequential(*layers)


ENCODERS = {
    "cnn": lambda _: {"encoder": "cnn", "members": 2},
    "fine-tuned": lambda folder: {"encoder": backbone(folder), "learning_rate": 0.01},
    "modules": lambda folder: {"encoder": backbone(folder, "dinov2"), "modules": 2, "learning_rate": 0.01},
    "frozen": lambda folder: {"encoder": backbone(folder, "vit"), "freeze": True},
    "own": lambda _: {"encoder": own(), "learning_rate": 0.01},
}


@pytest.mark.parametrize("name", ENCODERS)
def test_an_encoder_learns_from_files_and_columns_and_is_saved_whole(name, folder, table, tmp_path):
    settings = ENCODERS[name](tmp_path)
    model = NeuralRisk(epochs=12, **settings).fit(table[["path", "age"]][:200], table.death[:200])
    risk = model.predict_proba(table)[:, 1]
    assert (
        metrics.auc(table.death[200:], risk[200:]).estimate > metrics.auc(table.death[200:], table.age[200:]).estimate
    )
    soundrisk.save(model, tmp_path / "model")
    for path in tmp_path.glob("*/config.json"):
        path.unlink()
    if name == "own":
        with pytest.raises(DataError, match="Sequential of your own"):
            soundrisk.load(tmp_path / "model")
    again = soundrisk.load(tmp_path / "model", encoder=own() if name == "own" else None)
    assert again.predict_proba(table)[:, 1] == pytest.approx(risk, abs=1e-6)
    assert soundrisk.predict(again, folder / "manifest.csv").risk.to_numpy() == pytest.approx(risk, abs=1e-6)


def test_pretrained_modules_take_a_grey_array_as_they_take_three_equal_channels(tmp_path):
    (images, y, _), settings = blobs(80, 28), ENCODERS["modules"](tmp_path)
    grey, colour = (
        NeuralRisk(epochs=4, **settings).fit(it, y).predict_proba(it) for it in (images, images[:, None].repeat(3, 1))
    )
    assert grey == pytest.approx(colour, abs=1e-5)
    assert np.ptp(grey[:, 1]) > 0


@pytest.mark.parametrize("name", ["fine-tuned", "frozen"])
def test_a_new_process_gives_an_image_the_same_risk_in_any_batch(name, table, tmp_path):
    model = NeuralRisk(epochs=8, **ENCODERS[name](tmp_path)).fit(table.path, table.death)
    soundrisk.save(model, tmp_path / "model")
    code = """if True:
        import json, sys, soundrisk
        model = soundrisk.load("model")
        print(json.dumps([model.predict_proba(paths)[:, 1].tolist() for paths in json.load(sys.stdin)]))"""
    batches = [
        table.path[:1],
        table.path[70:71],
        table.path[:64],
        table.sort_values("death").path,
        table.path.sample(64),
    ]
    given = json.dumps([it.tolist() for it in batches])
    run = subprocess.run([sys.executable, "-c", code], input=given, capture_output=True, text=True, cwd=tmp_path)
    risk = model.predict_proba(table.path)[:, 1]
    assert risk.std() > 0.05
    for batch, found in zip(batches, json.loads(run.stdout), strict=True):
        assert found == pytest.approx(risk[batch.index], abs=1e-6)


@pytest.mark.parametrize(("name", "features"), [("facebook/dinov2-small", 384), ("microsoft/resnet-50", 2048)])
def test_a_published_encoder_gives_the_features_of_its_own_library(name, features, table):
    transformers = pytest.importorskip("transformers")
    try:
        library = transformers.AutoModel.from_pretrained(name)
    except OSError:
        pytest.skip(f"{name} cannot be fetched")
    images = np.random.default_rng(0).integers(256, size=(12, 3, 56, 56), dtype=np.uint8)
    model = NeuralRisk(encoder=name, freeze=False, epochs=1, learning_rate=1e-9, batch_size=8).fit(images, [0, 1] * 6)
    network, mean, sd = model.trained_.network, torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
    with torch.no_grad():
        expected = library(
            (torch.tensor(images) / 255 - mean[:, None, None]) / sd[:, None, None]
        ).pooler_output.flatten(1)
        found = network.encoder.members[0].body(network.prepare(torch.tensor(images)[None])[0])
    assert found.shape == (12, features)
    assert found.numpy() == pytest.approx(expected.numpy(), abs=2e-3)


def test_the_resnets_have_their_usual_sizes():
    with torch.device("meta"):
        sizes = [
            sum(it.numel() for it in backbones.Backbone.resnet(name, 3).parameters()) for name in backbones.RESNETS
        ]
    assert sizes == [11_176_512, 21_284_672, 23_508_032, 42_500_160]  # torchvision's, less its classifier


@pytest.mark.parametrize("head", ["hazard", "cox"])
def test_images_give_risks_over_time(head):
    (images, _, score), random = blobs(1500), np.random.default_rng(1)
    time, end = random.exponential(np.exp(-score / 2)), random.exponential(2, 1500)
    model = NeuralSurvival(head).fit(
        images[:1000], {"event": (time <= end)[:1000], "time": np.minimum(time, end)[:1000]}
    )
    assert (
        np.abs(model.predict_risk(images[1000:], 0.5)[:, 0] + np.expm1(-0.5 * np.exp(score[1000:] / 2))).mean() < 0.05
    )


def test_frozen_features_are_worked_out_once_for_all_folds_and_models(folder, table, tmp_path, monkeypatch):
    monkeypatch.setenv("SOUNDRISK_CACHE", str(tmp_path))
    monkeypatch.setattr(backbones, "DEFAULT", backbone(tmp_path, "dinov2"))
    seen, embed = [], Embedder.__call__
    monkeypatch.setattr(
        Embedder, "__call__", lambda self, images, *more: seen.append(len(images)) or embed(self, images, *more)
    )
    found = soundrisk.study(table, image="path", outcome="death", site="site", model="neural:objective=vrex")
    found.save(tmp_path / "results")
    assert seen == [300]


def test_only_stained_slides_are_flipped_or_recoloured():
    random = np.random.default_rng(0)
    slides, skin = (
        (colour + random.normal(0, 10, (200, 3, 28, 28))).astype(np.uint8)
        for colour in np.array([[200, 130, 190], [200, 140, 110]])[..., None, None]
    )
    assert [Pixels.learn(Stack.of(it)).stained for it in (slides, skin, slides[:, [0, 0, 0]])] == [True, False, False]
    x = torch.tensor(skin)[None]
    moved = Prepare(Pixels([3, 28, 28], [0.0], [1.0], 255)).train()(x)[..., 1:-1, 1:-1]
    assert any(torch.equal(moved, x[..., a : a + 26, b : b + 26]) for a in range(3) for b in range(3))
    before = torch.tensor(slides).float()
    after = Prepare(Pixels.learn(Stack.of(slides))).jittered(before)
    old, new = (-np.log(it.flatten(2).mT.double().numpy()) @ np.linalg.inv(STAINS) for it in (before, after))
    lines = np.array(
        [np.polyfit(a[:, 0], b[:, 0], 1) for a, b, it in zip(old, new, after, strict=True) if it.max() < 255]
    )
    assert np.abs(lines - [1, 0]).max() == pytest.approx(0.095, abs=0.006)
    assert np.mean((after - before).abs().amax((1, 2, 3)).numpy() > 0.1) == pytest.approx(0.57, abs=0.1)


def test_batch_norm_sees_all_sites_together():
    (images, y, _), site, mixes = blobs(600), np.arange(600) % 3, []
    images[:, 0, 0] = images[:, 0, 1] = images[:, 1, 0] = site

    class Watching(torch.nn.BatchNorm2d):
        def forward(self, x):
            mixes.extend([len(x[:, 0, 0, 0].unique())] * self.training)
            return super().forward(x)

    encoder = torch.nn.Sequential(Watching(1), torch.nn.AdaptiveAvgPool2d(4))
    NeuralRisk(encoder=encoder, objective="irm", training="end_to_end", epochs=3).fit(images, y, site=site)
    assert set(mixes) == {3}


@pytest.mark.parametrize("freeze", [True, False])
def test_the_user_s_module_may_use_view_and_may_be_edited_between_fits(freeze):
    images, y, score = blobs(300)

    class Mine(torch.nn.Conv2d):
        def forward(self, x):
            return super().forward(sign * x).view(len(x), -1)

    encoder = Mine(1, 3, 4, 4)
    for sign in 1, -1:  # noqa: B007
        risk = NeuralRisk(encoder=encoder, freeze=freeze, epochs=20).fit(images, y).predict_proba(images)[:, 1]
        assert np.corrcoef(risk, score)[0, 1] > 0.8


def test_the_user_s_module_is_left_as_it_was():
    (images, y, _), encoder = blobs(100), torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(256, 4))
    before = copy.deepcopy(encoder.state_dict())
    NeuralRisk(encoder=encoder, epochs=2).fit(images, y)
    assert all(torch.equal(before[name], it) for name, it in encoder.state_dict().items())


def test_two_processes_give_the_gradient_of_one(tmp_path):
    script = Path(__file__).with_name("team_gradients.py")
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node", "2", "--rdzv-backend", "c10d"]
    launcher += ["--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]
    for name, start in ("one", []), ("two", launcher):
        subprocess.run([sys.executable, *start, script, tmp_path / name], check=True, timeout=300)
    one, first, second = (np.load(tmp_path / f"{name}.npz") for name in ("one-0", "two-0", "two-1"))
    for name in one:
        assert np.array_equal(first[name], second[name])
        assert np.linalg.norm(first[name] - one[name]) < (1e-2 if name == "risks" else 1e-4) * np.linalg.norm(one[name])
    assert np.linalg.norm(one["hazard vrex"] - one["hazard erm"]) > 0.1 * np.linalg.norm(one["hazard erm"])


def test_a_killed_fit_resumes_and_ends_as_it_would_have(tmp_path, monkeypatch):
    monkeypatch.setenv("SOUNDRISK_CACHE", str(tmp_path))
    monkeypatch.setattr(checkpoints, "SECONDS", 0)
    (images, y, _), run, starts = blobs(300), Trainer.run, []
    model = NeuralRisk(encoder=own(), epochs=8, learning_rate=0.01, device="cpu")
    whole = model.fit(images, y).predict_proba(images)

    def interrupted(self, steps):
        starts.append(self.steps)
        if len(starts) == 3:
            raise KeyboardInterrupt
        return run(self, steps)

    monkeypatch.setattr(Trainer, "run", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.fit(images, y)
    model.fit(images, 1 - y)  # other outcomes start afresh
    assert starts[:4] == [0, 8, 16, 0]
    del starts[4:]
    assert np.array_equal(model.fit(images, y).predict_proba(images), whole)
    assert starts[4] == 16
    assert not list(tmp_path.rglob("*.pt"))


def test_a_job_shares_plain_training_between_objectives(tmp_path, monkeypatch):
    monkeypatch.setenv("SOUNDRISK_CACHE", str(tmp_path))
    monkeypatch.setattr(checkpoints, "WORTH_KEEPING", 0)
    (images, y, _), site, model = blobs(300), np.arange(300) % 2, NeuralRisk(epochs=4, objective="irm", penalty=10)
    alone = model.fit(images, y, site=site).predict_proba(images)
    with cache.job():
        NeuralRisk(epochs=4).fit(images, y)
        monkeypatch.setattr(Trainer, "run", None)
        assert np.array_equal(model.fit(images, y, site=site).predict_proba(images), alone)
    assert not list(tmp_path.rglob("*.pt"))


def test_a_check_on_very_many_tiles_takes_a_weighted_sample():
    event = (np.arange(100_000) % 50 == 0) * 1
    weight = Split.draw(event, np.arange(100_000) // 5000, 1, 0).thinned(event)
    assert np.count_nonzero(weight) < 13_000
    assert [weight[event == it].sum() for it in (0, 1)] == pytest.approx([98_000, 2_000], rel=1e-3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"encoder": "mlp"}, "takes a table"),
        ({"freeze": True}, "freeze is for a pretrained"),
        ({"image_size": 64}, "image_size is for image files"),
        ({"stain": True}, "takes colour images"),
        ({"encoder": torch.nn.Linear(3, 3)}, r"batch of shape \(2, 1, 16, 16\)"),
        ({"encoder": "./no/such/folder"}, "could not be loaded"),
    ],
)
def test_a_setting_that_cannot_work_is_named(settings, message):
    with pytest.raises(DataError, match=message):
        NeuralRisk(**settings).fit(*blobs(40)[:2])


@gpu
@pytest.mark.parametrize("name", [*ENCODERS, "resnet18"])
def test_a_gpu_learns_repeatably_and_predicts_as_the_cpu_does(name, tmp_path):
    (images, y, score), site = blobs(2000, 32), np.arange(1500) % 3
    settings = ENCODERS[name](tmp_path) if name in ENCODERS else {"encoder": name, "modules": 2}
    model = NeuralRisk(objective="irm", training="end_to_end", **settings)
    first, again = (model.fit(images[:1500], y[:1500], site=site).predict_proba(images[1500:])[:, 1] for _ in range(2))
    assert np.abs(first - expit(score[1500:])).mean() < 0.07
    assert again == pytest.approx(first, abs=0.05 if name in ("own", "modules") else 1e-6)
    assert model.predict_proba(images[-1:])[0, 1] == pytest.approx(again[-1], abs=1e-6)
    assert model.set_params(device="cpu").predict_proba(images[1500:])[:, 1] == pytest.approx(again, abs=1e-4)
