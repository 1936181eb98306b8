"""Networks in a study, in a saved model, and in the published experiment."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from conftest import DATA, HEART, figure, quick, simulate, timed, timed_cohort, warned
from sklearn.model_selection import StratifiedKFold

import soundrisk
from soundrisk import NeuralRisk, NeuralSurvival, metrics
from soundrisk.reproduce import constant_hazard, survival_bias

pytestmark = pytest.mark.filterwarnings("ignore:Missing values were filled", "ignore:Outside the training range")


def test_the_command_validates_saves_and_predicts(command, tmp_path):
    timed_cohort(competing=True).to_csv(data := tmp_path / "cohort.csv", index=False)
    options = "--outcome status --event 1 --competing 2 --time days --horizon 365 --horizon 730 --site site"
    models = "--model", "neural:head=deephit,members=2", "--model", "linear", "--bootstrap", 2
    assert command("study", data, *options.split(), *models, "--out", tmp_path / "out")[::2] == (0, "")
    page = (tmp_path / "out" / "report.html").read_text()
    assert "One softmax (DeepHit)" in page
    assert page.count('aria-label="Learning curves of') == 1
    assert "torch" in json.loads((tmp_path / "out" / "study.json").read_text())["versions"]
    assert command("predict", tmp_path / "out", data, "--out", tmp_path / "risks.csv")[0] == 0
    saved, held_out = pd.read_csv(tmp_path / "risks.csv"), pd.read_csv(tmp_path / "out" / "predictions.csv")
    assert list(saved.horizon.unique()) == [365, 730]
    assert np.corrcoef(saved.risk, held_out.risk[: len(saved)])[0, 1] > 0.9


def test_a_fold_is_the_estimator_fitted_without_that_site(cohort):
    found, held = quick(cohort, model="neural:members=2", seed=3), cohort.site == "S2"
    X = cohort.drop(columns=["site", "death"])
    alone = NeuralRisk(members=2, random_state=3).fit(X[~held], cohort.death[~held]).predict_proba(X[held])[:, 1]
    assert found.predictions.risk[held].to_numpy() == pytest.approx(alone, abs=1e-6)


def test_nothing_about_a_held_out_site_reaches_its_model():
    table = timed_cohort()
    held, changed = table.site == "S1", table.copy()
    changed.loc[held, ["days", "status"]] = table.loc[held, ["days", "status"]].to_numpy()[::-1] * [2, 1]
    changed.loc[0, "age"] = 99
    first, second = (timed(it, model="neural:members=2").predictions.risk[held][1:] for it in (table, changed))
    assert np.array_equal(first, second)


def test_networks_get_ten_folds_of_whole_sites_and_no_bootstrap():
    found = soundrisk.study(simulate(sites=14), outcome="death", site="site", model=["neural:members=1", "linear"])
    assert len(found._record["folds"]["counts"]) == 10
    assert found._record["settings"]["bootstrap"] == {"neural:members=1": 0, "linear": 200}
    assert figure(found, "overall", "auc").estimate > 0.65


def test_the_report_draws_the_network_s_own_risks(cohort, tmp_path):
    from soundrisk.analyses.effects import explain

    found = quick(cohort, model="neural:members=2")
    explained = explain(found._findings)
    patient = {entry.predictor.name: entry.value for entry in explained.entries}
    age = next(effect for effect in explained.effects if effect.name == "age")
    assert age.risk[0] == pytest.approx(
        found.model.predict_proba(pd.DataFrame(patient | {"age": age.values}))[:, 1], abs=1e-6
    )


def test_a_network_that_learns_nothing_is_reported(cohort):
    found = quick(cohort, model="neural:learning_rate=1e-9")
    assert warned(found, "saved network never did clearly better")
    assert found.verdict.beats.short == "No"
    assert "Training never did clearly better" in found._page.html


def test_a_spec_takes_lists_and_says_which_outcome_a_setting_is_for(cohort):
    found = timed(timed_cohort(), model="Neural:bins=[0, 200,400, 2000],Members=1,head=Cox")
    assert found.model.cuts_[:3].tolist() == [0, 200, 400]
    with pytest.raises(soundrisk.DataError, match=r"'head' here.*with --time"):
        quick(cohort, model="neural:head=deephit")


@pytest.mark.parametrize("head", ["hazard", "drsa", "deephit", "cox"])
def test_a_saved_network_is_whole(head, tmp_path):
    table = timed_cohort(competing=True)
    model = NeuralSurvival(head, members=2, epochs=5).fit(
        table[["age", "stage"]], {"event": table.status, "time": table.days}
    )
    soundrisk.save(model, tmp_path)
    again = soundrisk.load(tmp_path)
    assert np.array_equal(again.predict_risk(table, [0, 99, 999], 2), model.predict_risk(table, [0, 99, 999], 2))
    assert (again.get_params(), again.horizon_) == (model.get_params(), model.horizon_)
    assert again.history_.equals(model.history_)


@pytest.mark.parametrize("name", ["risk", "hazard", "drsa", "deephit", "cox"])
def test_a_network_of_format_2_still_opens(name):
    folder = DATA / "saved" / f"format-2-{name}"
    expected, table = (
        pd.read_csv(folder / "risks.csv"),
        pd.read_csv(HEART if "risk" in folder.name else DATA / "lung.csv"),
    )
    found = soundrisk.predict(folder, table.iloc[expected.row - 1])
    assert found.risk.to_numpy() == pytest.approx(expected.risk.to_numpy(), abs=1e-6)


@pytest.mark.parametrize(
    "arguments",
    [
        ["study", HEART, "--outcome", "disease", "--model", "neural"],
        ["predict", DATA / "saved" / "format-2-risk", HEART, "--out", "risks.csv"],
        ["reproduce", "survival-bias"],
    ],
)
def test_without_torch_a_command_says_in_one_line_how_to_get_it(arguments, tmp_path):
    code = "import sys, sklearn.model_selection; sys.modules['torch'] = None; from soundrisk.cli import main; main()"
    run = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, cwd=tmp_path)
    assert run.stderr == "Error: Networks need torch. In soundrisk's folder, run: pip install '.[deep]'\n"


def test_the_exact_curves_of_the_bias():
    shares = [0.05, 0.1, 0.3, 0.5, 0.7, 0.9]
    exact, limit = (list(map(curve, shares)) for curve in (constant_hazard.exact, constant_hazard.limit))
    assert exact == pytest.approx([0.2210, 0.1586, 0.0904, 0.0692, 0.0582, 0.0513], abs=1e-4)
    assert limit == pytest.approx([5.153, 3.521, 1.909, 1.439, 1.201, 1.055], abs=1e-3)


def test_the_experiment_shows_the_bias(command, tmp_path):
    pd.read_csv(DATA / "survival-gbsg.csv")[["time", "event", "score"]].to_csv(
        data := tmp_path / "gbsg.csv", index=False
    )
    status, printed, _ = command("reproduce", "survival-bias", "--data", data, "--out", tmp_path / "out")
    assert status == 0
    assert "gbsg.csv: 686 patients" in printed
    simulated, real = (pd.read_csv(tmp_path / "out" / name) for name in ("constant-hazard.csv", "cohort-1.csv"))
    assert simulated.nll.to_numpy() == pytest.approx(0.05, abs=0.001)
    assert simulated.ce.to_numpy() == pytest.approx(simulated.ce_exact.to_numpy(), rel=0.02)
    early = real.groupby(["loss", "alpha"]).oe_early.mean()
    assert early["cross-entropy", 0] < 0.5
    assert early["likelihood", 0.7] < 0.75 < 0.9 < early["likelihood", 0] < 1.1


@pytest.mark.filterwarnings("ignore:numpy.core")
@pytest.mark.parametrize(
    ("name", "year", "concordance", "brier"),  # the better of pycox and Cox, from benchmarks/networks.py
    [("support2", 365, 0.7029, 0.1863), ("flchain", 365, 0.7966, 0.0932), ("rott2", 12, 0.6999, 0.1489)],
)
def test_the_default_beats_its_peers_on_public_cohorts(name, year, concordance, brier):
    X, y = survival_bias.public(name)
    even = np.linspace(0, np.quantile(y.time, 0.9), 51)[1:]
    times = np.unique([0, year, *even, *np.quantile(y.time[y.cause > 0], np.linspace(0, 0.99, 100))])
    risk = np.empty((len(X), len(times)))
    for train, held in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y.cause):
        risk[held] = NeuralSurvival().refitter(X, y)(train, np.ones(len(train)), held, times=times).risk
    assert metrics.concordance(y, risk, kind="antolini", times=times, ci=False).estimate > concordance
    assert metrics.integrated_brier(y, risk[:, np.isin(times, even)], even).estimate < brier
    assert 0.94 < metrics.oe(y, risk[:, times == year][:, 0], horizon=year).estimate < 1.06
