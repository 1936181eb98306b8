"""Robust objectives and the report on which effects travel, against simulations with a known shortcut."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from conftest import figure, quick, shortcut_cohort, simulate
from imaging import blobs
from scipy.stats import ortho_group
from sklearn.metrics import roc_auc_score
from statsmodels.api import Logit, add_constant

import soundrisk
from soundrisk import DataError, FitError, NeuralRisk, NeuralSurvival
from soundrisk.analyses.travel import effects_by_site
from soundrisk.cohort import read_cohort
from soundrisk.nn.robust import choose
from soundrisk.reproduce import mnist, modules
from soundrisk.settings import Mends, Reading, Roles
from soundrisk.travel.telling import told_apart

X = [*"abcdef", "marker"]
NONE = (0.5, 0.5, 0.5)


def reversed_auc(timed, agreements=(0.95, 0.85, 0.7), turn=None, rows=4000, **settings):
    """Where the marker agrees with the outcome for one patient in ten. Also the truth's AUC, and the model."""
    known, new = shortcut_cohort(agreements, timed, rows), shortcut_cohort([0.1], timed, 10_000, seed=1)
    model = NeuralSurvival(horizon=0.6, **settings) if timed else NeuralRisk(**settings)
    x, later = (it[X] if turn is None else it[X].to_numpy() @ turn for it in (known, new))
    model.fit(x, known[["event", "time"]] if timed else known.y, site=known.site)
    return roc_auc_score(new.y, model.predict_proba(later)[:, 1]), roc_auc_score(new.y, new.truth), model


def travel(table, **roles):
    roles = Roles(**{"outcome": "y", "site": "site", "predictors": X} | roles)
    return effects_by_site(read_cohort(table, roles, Mends(), Reading()))


@pytest.mark.parametrize("rotated", [False, True])
@pytest.mark.parametrize(("timed", "share"), [(False, 0.9), (True, 0.75)])
def test_stable_wins_back_what_the_shortcut_cost(timed, share, rotated):
    turn = ortho_group.rvs(7, random_state=0) if rotated else None
    (plain, truth, _), (found, _, model) = (reversed_auc(timed, turn=turn, objective=it) for it in ("erm", "stable"))
    assert plain < 0.55
    assert found - plain > share * (truth - plain)
    assert model.robustness_.mixes if rotated else model.robustness_.columns == ["marker"]


@pytest.mark.parametrize("objective", ["irm", "vrex", "groupdro", "stable"])
def test_unequal_event_rates_alone_bring_no_penalty(objective):
    (plain, _, _), (found, _, model) = (reversed_auc(False, NONE, objective=it, members=2) for it in ("erm", objective))
    assert (found, model.robustness_.chosen) == (plain, 0)


@pytest.mark.parametrize(
    ("timed", "settings"),
    [
        (False, {"objective": "irm"}),
        (False, {"objective": "vrex", "modules": 3, "top_k": 2}),
        (False, {"objective": "irm", "training": "end_to_end"}),
        (True, {"objective": "vrex", "head": "drsa"}),
        (True, {"objective": "groupdro", "head": "cox"}),
        (True, {"objective": "vrex", "head": "deephit", "training": "end_to_end"}),
    ],
    ids=str,
)
def test_the_published_penalties_lean_less_on_the_shortcut(timed, settings, tmp_path):
    found, _, model = reversed_auc(timed, members=1, **settings)
    assert found > 0.55 + 0.05 * timed
    soundrisk.save(model, tmp_path)
    new = shortcut_cohort([0.5], timed, 20)
    assert np.array_equal(soundrisk.load(tmp_path).predict_proba(new), model.predict_proba(new))
    assert soundrisk.load(tmp_path).robustness_ == model.robustness_


@pytest.mark.parametrize("training", ["refit", "end_to_end"])
@pytest.mark.parametrize("head", ["hazard", "drsa", "deephit", "cox"])
def test_each_head_keeps_competing_risks_right_under_a_penalty(head, training):
    table = shortcut_cohort(timed=True, rows=300)
    y = table[["time"]].assign(event=table.event * (1 + (table.f > 0.5)))
    model = NeuralSurvival(head, objective="irm", penalty=10, training=training, members=2, epochs=8)
    model.fit(table[X], y, site=table.site)
    for cause in 1, 2:
        observed = soundrisk.metrics.aalen_johansen(y, [0.6], cause=cause)["risk"].item()
        assert model.predict_risk(table, 0.6, cause).mean() == pytest.approx(observed, abs=0.03)


@pytest.mark.parametrize("objective", ["vrex", "stable"])
def test_a_mark_in_the_corner_of_an_image_is_ignored(objective):
    (images, y, score), random = blobs(7000), np.random.default_rng(1)
    site = np.minimum(np.arange(7000) // 2000, 3)
    images[y ^ (random.random(7000) > np.array([0.95, 0.85, 0.7, 0.1])[site]) == 1, :3, :3] = 255
    known, truth = site < 3, roc_auc_score(y[site == 3], score[site == 3])
    models = (NeuralRisk(objective=it).fit(images[known], y[known], site=site[known]) for it in ("erm", objective))
    plain, found = (roc_auc_score(y[~known], model.predict_proba(images[~known])[:, 1]) for model in models)
    assert found - plain > 0.75 * (truth - plain) > 0.15


@pytest.mark.parametrize(
    ("settings", "site", "message"),
    [
        ({"objective": "irm"}, None, "was given none"),
        ({"objective": "groupdro"}, ["A"] * 60, "was given one"),
        ({"penalty": 10}, None, "would do nothing"),
        ({"objective": "stable", "training": "end_to_end"}, [0, 1] * 30, "would do nothing"),
        ({"top_k": 2}, None, "modules is 1"),
    ],
)
def test_a_setting_without_effect_is_refused_before_training(settings, site, message):
    table = shortcut_cohort(rows=20)
    with pytest.raises(DataError, match=message):
        NeuralRisk(**settings).fit(table[X], table.y, site=site)


def test_a_study_needs_a_third_site_to_hold_out():
    with pytest.raises(DataError, match="three sites or more"):
        quick(simulate(sites=2), model="neural:objective=irm")


def test_a_wild_learning_rate_is_an_error_and_no_model():
    table = shortcut_cohort(rows=100)
    with pytest.raises(FitError, match=r"diverged at step \d+"):
        NeuralRisk(objective="irm", training="end_to_end", learning_rate=1e6).fit(table[X], table.y, site=table.site)


def test_a_model_no_better_than_none_is_not_chosen_for_its_zero_penalty():
    assert choose(np.array([50, 20, 0.0]), np.array([0.7, 0.8, 0.999]), 2) == 1
    assert choose(np.array([50, 0.9, 0.1]), np.array([0.7, 0.8, 0.9]), 2) == 1
    assert choose(np.array([2, 0.9, 0.1]), np.array([0.7, 0.8, 0.9]), 2) == 0


def robust_study(table, model="neural:objective=vrex,members=1"):
    return quick(table, outcome="y", predictors=X, model=model)


@pytest.mark.parametrize("objective", ["vrex", "stable"])
def test_a_held_out_site_s_outcomes_change_no_choice_and_no_risk(objective):
    table = shortcut_cohort((0.95, 0.85, 0.7, 0.6), rows=500)
    held, model = table.site == 1, f"neural:objective={objective},members=1"
    shuffled = table.assign(y=table.y.mask(held, np.roll(table.y, 1)))
    first, second = (robust_study(it, model)._findings.first.held_out for it in (table, shuffled))
    assert first.robustness[1].chosen
    assert first.robustness[1] == second.robustness[1]
    assert np.array_equal(first.risk[held], second.risk[held])


def test_the_names_and_order_of_the_sites_do_not_matter():
    table = shortcut_cohort(rows=400)
    first, *others = (
        robust_study(table.assign(site=np.array(names)[table.site])).predictions.risk
        for names in ([0, 1, 2], [7, 2, 40], ["b", "c", "a"])
    )
    assert all(np.array_equal(first, it) for it in others)


def test_a_robust_study_stands_beside_plain_training_and_says_what_it_did(tmp_path):
    table = shortcut_cohort((0.95, 0.85, 0.8, 0.3), rows=800)
    found = robust_study(
        table, ["neural:objective=stable,members=1,modules=2", "neural:objective=irm,members=1,modules=2"]
    )
    names = list(found.predictions.model.unique())
    assert names[2:] == ["neural:members=1,modules=2"]
    worst = found.metrics.query("scope == 'worst' and metric == 'auc'").set_index("model")
    assert worst.group[names[2]] == "3"
    assert worst.estimate[names[0]] > worst.estimate[names[2]] + 0.1
    page = found.save(tmp_path).read_text()
    for words in (
        "Likely shortcut: &#39;marker&#39;",
        "The rule for its strength",
        "Use of the modules",
        "not used by the model",
    ):
        assert words in page
    assert not found._record["command"].endswith(names[2])
    assert not any("Constant or empty" in it for it in found.warnings)
    use = found.model.module_use(table)
    assert found._extras.module_use.shares["3"] == pytest.approx(use[table.site == 3].mean(axis=0))


def test_the_worst_figures_are_those_of_the_sites(heart_study):
    sites = heart_study.metrics.query("scope == 'site'").pivot(index="group", columns="metric", values="estimate")
    worst = heart_study.metrics.query("scope == 'worst'").set_index("metric")
    assert list(worst.group[["auc", "log_loss", "oe"]]) == [
        sites.auc.idxmin(),
        sites.log_loss.idxmax(),
        np.log(sites.oe).abs().idxmax(),
    ]
    rows = heart_study.predictions
    right = ((rows.risk > rows.disease.mean()) == rows.disease).groupby([rows.disease, rows.hospital]).mean()
    assert list(worst.estimate[["specificity", "sensitivity"]]) == pytest.approx([right[0].min(), right[1].min()])
    assert figure(heart_study, "overall", "sensitivity").estimate > right[1].min()
    assert f"({worst.group['auc']})" in repr(heart_study)


def test_each_site_s_effect_is_that_of_a_regression_there(tmp_path):
    table = shortcut_cohort()
    found = quick(table, outcome="y", predictors=X)
    found.save(tmp_path)
    terms = {it["name"]: it for it in json.loads((tmp_path / "study.json").read_text())["effects_by_site"]}
    assert [name for name, it in terms.items() if it["shortcut"]] == ["marker"]
    for site, own in table.groupby("site"):
        for name, column, used in ("marker", "marker", X), ("a, per SD", "a", X[:-1]):  # once the marker is left out
            fit = Logit(own.y, add_constant(own[used])).fit(disp=0)
            assert terms[name]["by_site"][str(site)][0] == pytest.approx(fit.params[column], rel=0.08)
            assert terms[name]["by_site"][str(site)][1] == pytest.approx(fit.bse[column], rel=0.25)
    assert not re.search(r"(are|is) invariant(?<!that an effect is invariant)", found._page.html)


def test_a_shortcut_is_named_with_times_and_as_a_mix():
    roles = {"outcome": "event", "time": "time", "horizon": [0.6]}
    assert travel(shortcut_cohort(timed=True), **roles).found.columns == ["marker"]
    table = shortcut_cohort()
    mixed = travel(table.assign(e=table.e + table.marker, marker=table.e - table.marker))
    assert sorted(mixed.found.mixes[0]) == ["e", "marker"]


@pytest.mark.parametrize("timed", [False, True])
def test_no_shortcut_is_named_where_only_event_rates_and_case_mix_differ(timed):
    roles = {"outcome": "event", "time": "time", "horizon": [0.6]} if timed else {}
    found = [travel(shortcut_cohort(NONE, timed, seed=seed, shift=0.5 * (seed % 2)), **roles) for seed in range(20)]
    assert sum(bool(it.found) for it in found) <= 1
    assert max(it.site_auc for it in found[::2]) < 0.53 < 0.6 < min(it.site_auc for it in found[1::2])


def same_everywhere(kind, seed):
    """Sites with other patients and other habits, but one law for the outcome."""
    random, site = np.random.default_rng(seed), np.repeat(np.arange(3), 3000)
    table = pd.DataFrame(random.normal(size=(len(site), 7)), columns=X).assign(site=site)
    table["b"] += site - 1
    score = table.a + 0.5 * table.b + (kind == "interaction") * 0.7 * table.a * table.b
    table["y"] = (random.logistic(size=len(site)) < score) * 1
    if kind == "gaps":
        table["b"] = table.b.mask(random.random(len(site)) < 0.4)
    if kind == "repeats":
        table = table[::10].reset_index(names="patient").iloc[np.arange(len(site)) // 10]
    rates = [np.full(len(site), 0.3), np.exp(score - 1), np.exp(0.8 * table.a + 1.5 * table.site - 2)]
    ends = random.exponential(1 / np.array(rates))
    return table.assign(event=ends.argmin(axis=0), time=ends.min(axis=0))


@pytest.mark.parametrize("kind", ["interaction", "gaps", "repeats", "competing"])
def test_no_shortcut_is_named_for_what_holds_at_every_site(kind):
    timed = {"outcome": "event", "time": "time", "horizon": [1.0], "competing": ["2"]}
    roles = {"competing": timed, "repeats": {"id": "patient"}}.get(kind, {})
    assert sum(bool(travel(same_everywhere(kind, seed), **roles).found) for seed in range(10)) <= 1


def test_telling_groups_apart_meets_the_closed_form_and_keeps_patients_together():
    random = np.random.default_rng(0)
    group = random.integers(2, size=6000)
    found = told_apart(random.normal(size=(6000, 5)) + np.outer(group, [1, 0, 0, 0, 0]), group)
    assert found.auc == pytest.approx(0.7602, abs=0.015)  # Φ(1 / √2)
    assert found.explained == pytest.approx([0.2, 0, 0, 0, 0], abs=0.02)
    patient = np.arange(2000) // 20
    noise = random.normal(size=(100, 60))[patient]
    assert told_apart(noise, patient % 2, patient).auc < 0.65 < 0.85 < told_apart(noise, patient % 2).auc


def test_likeness_ignores_rotation_and_scale():
    a, b = np.random.default_rng(0).normal(size=(2, 2000, 6))
    assert modules.likeness(a, 3 * a @ ortho_group.rvs(6, random_state=0) + 1) == pytest.approx(1)
    assert modules.likeness(a, b) < 0.01


@pytest.fixture
def digits(tmp_path):
    """In MNIST's form, with a bar whose place is the digit."""
    arrays, random = {}, np.random.default_rng(0)
    for part, rows in ("train", 360), ("test", 200):
        arrays[f"y_{part}"] = y = random.integers(10, size=rows, dtype=np.uint8)
        arrays[f"x_{part}"] = (
            np.uint8(255) * (np.arange(28)[:, None] // 3 == y[:, None, None] * 0.9 // 1) * np.ones(28, np.uint8)
        )
    np.savez(tmp_path / "mnist.npz", **arrays)
    return arrays


def test_mnist_is_read_from_idx_files_and_coloured_as_published(digits, tmp_path):
    for name, start in mnist._IDX.items():
        header = np.array([0x800 + digits[name].ndim, *digits[name].shape], ">u4").tobytes()
        (tmp_path / f"{start}-idx{digits[name].ndim}-ubyte").write_bytes(header + digits[name].tobytes())
    assert all(np.array_equal(digits[name], it) for name, it in mnist.read(tmp_path).items())
    many = {name: np.repeat(it, 50, axis=0) for name, it in digits.items()}
    training, validation, test = mnist.environments(many, 0)
    assert (len(training.y), len(validation.y)) == (15_000, 3_000)
    assert list(pd.Series(training.y != training.colour).groupby(training.site).mean()) == pytest.approx(
        [0.1, 0.2], abs=0.012
    )
    assert [np.mean(test.y != it) for it in (test.colour, many["y_test"] < 5)] == pytest.approx([0.9, 0.25], abs=0.012)


@pytest.mark.usefixtures("digits")
def test_the_colored_mnist_command(command, tmp_path):
    status, printed, _ = command(
        "reproduce", "colored-mnist", "--data", tmp_path / "mnist.npz", "--seeds", 1, "--out", tmp_path / "out"
    )
    assert status == 0
    assert "74.9 / 66.5" in printed
    alike, knocked = (pd.read_csv(tmp_path / "out" / f"{name}.csv") for name in ("sites-alike", "modules"))
    assert alike.test[0] < 40 < 70 < alike.validation[0]
    assert knocked.use.sum() == pytest.approx(100)
    assert list(knocked.test) == pytest.approx([alike.test.iloc[-1]] * 3)
