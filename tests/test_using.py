"""After the first study: `validate`, `update`, each risk's interval, and decision curves."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from conftest import figure, quick, simulate, timed, timed_cohort, warned
from scipy.special import expit, logit
from sklearn.metrics import log_loss, roc_auc_score
from statsmodels.api import GLM, add_constant, families

import soundrisk
from soundrisk import DataError, LinearSurvival, LogisticRisk, metrics

pytestmark = pytest.mark.filterwarnings("ignore::soundrisk.DataWarning")
ROLES = {"outcome": "death", "site": "site"}
NETWORK = "neural:members=2,width=16"


@pytest.fixture
def scored():
    table = simulate()
    return table.assign(
        old=expit(0.05 * (table.age - 60) - 0.5).round(3),
        new=expit(0.08 * (table.age - 60) + (table.stage == "late") - 1),
    )


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return quick(simulate(3000, 10, shifts=[-0.6, 0, 0.6])).save(tmp_path_factory.mktemp("saved")).parent


def test_columns_of_risks_are_judged_as_they_are_and_compared(scored, tmp_path):
    found = soundrisk.validate(scored, **ROLES, risk=["old", "new"])
    for site, own in scored.groupby("site"):
        assert figure(found, "site", "auc", site).estimate == pytest.approx(roc_auc_score(own.death, own.old))
    paired = metrics.compare(scored.death, scored.new, scored.old)
    assert list(figure(found, "difference", "auc", "old")[["estimate", "low"]]) == pytest.approx(
        [paired.estimate, paired.low]
    )
    women = scored[scored.sex == "Female"]
    assert figure(found, "subgroup", "oe", "sex=Female").estimate == pytest.approx(women.death.sum() / women.old.sum())
    page = found.save(tmp_path).read_text().lower()
    assert "held-out" not in page
    assert not (tmp_path / "model").exists()


def test_percentages_are_asked_about_unless_they_have_their_sign(scored):
    signed = soundrisk.validate(scored.assign(old=scored.old.map("{:.1%}".format)), **ROLES, risk=["old", "new"])
    assert signed.predictions.risk.to_numpy() == pytest.approx([*scored.old, *scored.new])
    table = scored.assign(old=scored.old * 100)
    with pytest.raises(DataError, match="'new' never passes 1"):
        soundrisk.validate(table.assign(new=table.new / 10), **ROLES, risk=["old", "new"], percent=True)
    with pytest.raises(DataError, match=r"(?s)row 1\b.*--percent"):
        soundrisk.validate(table, **ROLES, risk="old")
    found = soundrisk.validate(table, **ROLES, risk="old", percent=True)
    assert found.predictions.risk.to_numpy() == pytest.approx(scored.old.to_numpy())


def test_a_score_or_a_code_is_no_risk_and_0_and_1_keep_their_rows(scored):
    with pytest.raises(DataError, match="turn it into a probability"):
        soundrisk.validate(scored.assign(old=logit(scored.old)), **ROLES, risk="old")
    scored.loc[:2, "old"] = -1, 0, 1
    with pytest.raises(DataError, match="--missing old=-1"):
        soundrisk.validate(scored, **ROLES, risk="old")
    found = soundrisk.validate(scored, **ROLES, risk="old", missing=[-1, 0])
    assert figure(found, "overall", "log_loss").rows == 599
    assert np.isfinite(figure(found, "overall", "slope").estimate)
    assert warned(found, "0 or 1 in 2 rows")


def test_true_risks_by_a_horizon_are_calibrated(tmp_path):
    table = timed_cohort(6000)
    table["risk"] = 1 - np.exp(-365 * np.exp(0.06 * (table.age - 60) + 0.8 * (table.stage == "late")) / 1500)
    found = soundrisk.validate(table, outcome="status", time="days", horizon=365, site="site", risk="risk")
    assert [figure(found, "pooled", it).estimate for it in ("oe", "slope")] == pytest.approx([1, 1], abs=0.07)
    assert found.save(tmp_path).exists()


def test_a_saved_model_is_validated_on_a_new_cohort_that_is_described(saved, command, tmp_path):
    new = simulate(seed=1).assign(age=lambda it: it.age + 10)
    new.to_csv(tmp_path / "new.csv", index=False)
    options = "--saved", saved, "--outcome", "death", "--site", "site", "--out", tmp_path / "out"
    assert command("validate", tmp_path / "new.csv", *options)[0] == 0
    written = pd.read_csv(tmp_path / "out" / "predictions.csv")
    assert written.risk.to_numpy() == pytest.approx(soundrisk.predict(saved, new).risk.to_numpy())
    assert "training patients" in (tmp_path / "out" / "report.html").read_text()


def test_an_update_lies_between_none_and_plain_recalibration_and_nears_the_second(saved):
    old, local, gaps = soundrisk.load(saved), simulate(20_000, 1, seed=1, shifts=1.0), []
    for size in 50, 20_000:
        own, found = local[:size], soundrisk.update(saved, local[:size], outcome="death")
        before, after = old.predict_proba(own)[:, 1], found.model.predict_proba(own)[:, 1]
        plain = GLM(own.death, add_constant(logit(before)), families.Binomial()).fit().predict()
        assert before.mean() < after.mean() < plain.mean() + 1e-4
        assert found.gain.loss[0] == pytest.approx(log_loss(own.death, before))
        gaps.append(np.abs(after - plain).max())
    assert gaps[1] < 0.002 < 0.02 < gaps[0]
    assert found.gain.high[2] < 0


def test_fifty_patients_do_no_harm_on_average(saved):
    old, losses = soundrisk.load(saved), []
    for seed, shift in enumerate(np.random.default_rng(0).normal(0, 0.5, 25)):
        local = simulate(3000, 1, seed + 1, shift)
        new = soundrisk.update(old, local[:50], outcome="death").model
        losses.append([log_loss(local.death[50:], it.predict_proba(local[50:])) for it in (old, new)])
    assert np.diff(np.mean(losses, axis=0)) < -0.005


@pytest.mark.parametrize("model", ["linear", NETWORK, f"{NETWORK},head=deephit"])
@pytest.mark.parametrize("competing", [None, 2])
def test_an_update_with_times_finds_the_new_hazard_and_is_saved_whole(model, competing, tmp_path):
    table, local = (timed_cohort(3000, *it, competing=bool(competing)) for it in ((3, 0, [-0.3, 0, 0.3]), (1, 1, 0.7)))
    old = timed(table, model=model, competing=competing).model
    found = soundrisk.update(old, local, outcome="status", competing=competing)
    y = local[["status", "days"]].set_axis(["event", "time"], axis=1)
    before, after = (it.predict_risk(local, [365])[:, 0] for it in (old, found.model))
    assert metrics.oe(y, before, horizon=365).estimate > 1.4
    assert metrics.oe(y, after, horizon=365).estimate == pytest.approx(1, abs=0.06)
    assert soundrisk.predict(found.save(tmp_path), local).risk.to_numpy() == pytest.approx(after, abs=1e-6)


def test_the_command_keeps_the_old_model_and_takes_a_hospital_without_events(saved, command, tmp_path):
    local, before = simulate(40, 1, seed=2).assign(death=0), (saved / "model" / "model.json").read_bytes()
    local.to_csv(tmp_path / "local.csv", index=False)
    arguments = "update", saved, tmp_path / "local.csv", "--outcome", "death", "--out"
    assert "is being updated" in command(*arguments, saved)[2]
    assert command(*arguments, tmp_path / "new")[0] == 0
    assert (saved / "model" / "model.json").read_bytes() == before
    old, new = (soundrisk.predict(it, local).risk for it in (saved, tmp_path / "new"))
    assert ((new > 0.005) & (new < old)).all()
    assert json.loads((tmp_path / "new" / "study.json").read_text())["events"] == 0
    with pytest.raises(DataError, match="one hospital"):
        soundrisk.update(saved, simulate(), **ROLES)


def test_a_saved_model_brings_its_study_s_event_site_and_id():
    def coded(table):
        return table.assign(alive=1 - table.death, patient=table.index).drop(columns="death")

    model = quick(coded(simulate(2000)), outcome="alive", event=0, id="patient").model
    local = coded(simulate(100, 1, seed=1)).assign(site="New")
    found = soundrisk.validate(local, outcome="alive", saved=model)
    assert figure(found, "overall", "auc").estimate > 0.65
    assert warned(soundrisk.validate(local, outcome="alive", event=1, saved=model), "was '0' in the model's study")
    assert warned(soundrisk.validate(local.assign(site="S2"), outcome="alive", saved=model), "also had 'S2'")
    once, repeated = (soundrisk.update(model, pd.concat([local] * times), outcome="alive") for times in (1, 5))
    assert [repeated.shift, repeated.slope] == pytest.approx([once.shift, once.slope])
    assert abs(once.shift) < 0.3
    assert warned(soundrisk.validate(local, outcome="alive", saved=once.model), "these very data")
    with pytest.raises(DataError, match="already updated"):
        soundrisk.update(once.model, local, outcome="alive")
    with pytest.raises(DataError, match="one hospital"):
        soundrisk.update(model, coded(simulate()), outcome="alive")


def test_a_mistyped_event_is_not_taken_for_a_hospital_without_any():
    table = simulate().replace({"death": {0: "Alive", 1: "Dead"}})
    model, dead = quick(table, event="Dead").model, table[table.death == "Dead"][:30].drop(columns="site")
    with pytest.raises(DataError, match="Check --event"):
        soundrisk.update(model, dead, outcome="death", event="Died")
    assert soundrisk.update(model, dead, outcome="death").shift > 0.3
    assert soundrisk.update(model, dead.assign(death="alive"), outcome="death").shift < -0.3


def test_a_competing_cause_that_the_new_data_lack_stays_as_it_is():
    old = timed(timed_cohort(2000, competing=True), competing=2).model
    local = timed_cohort(1000, 1, seed=1, competing=True).drop(columns="site")
    whole, lacking = (soundrisk.update(old, it, outcome="status") for it in (local, local.replace({"status": {2: 0}})))
    assert warned(lacking, "no row has one")
    risks = [it.predict_risk(local, [1000], cause=2).mean() for it in (old, whole.model, lacking.model)]
    assert risks[1:] == pytest.approx([risks[0]] * 2, rel=0.1)


def test_an_updated_model_s_intervals_cover_patients_far_from_the_mean(saved):
    old, random, covered = soundrisk.load(saved), np.random.default_rng(0), []
    (_, shift), (_, slope) = old.conventions_.between_sites.values()
    local = simulate(200, 1, seed=1).drop(columns="site")
    x = old.decision_function(local)
    far = np.abs(x - x.mean()) > 1.5
    for _ in range(60):
        truth = expit(x + random.normal(0, shift) + random.normal(0, slope) * (x - x.mean()))
        new = soundrisk.update(old, local.assign(death=random.random(200) < truth), outcome="death").model
        low, high = new.predict_interval(local).T
        covered.append(((low < truth) & (truth < high))[far])
    assert np.mean(covered) > 0.93


def test_the_interval_under_maximum_likelihood_is_that_of_statsmodels():
    table = simulate().dropna()
    X = table[["age", "marker"]]
    peer = GLM(table.death, add_constant(X), families.Binomial()).fit().get_prediction().conf_int()
    assert LogisticRisk(method="ml").fit(X, table.death).predict_interval(X) == pytest.approx(peer, abs=1e-6)


@pytest.mark.parametrize("kind", ["yes/no", "times", "competing"])
def test_intervals_cover_the_true_risk(kind):
    new, covered = timed_cohort(40, seed=999), []
    rate = np.exp(0.06 * (new.age - 60) + 0.8 * (new.stage == "late")).to_numpy() / 1500
    total = rate + (kind == "competing") * np.exp(new.age.to_numpy() / 30 - 2) / 1500
    truth = rate / total * (1 - np.exp(-365 * total))
    for seed in range(60):
        table = timed_cohort(800, seed=seed, competing=kind == "competing")
        X = table[["age", "stage"]]
        if kind == "yes/no":
            truth = expit(0.05 * new.age - 4 + (new.stage == "late"))
            y = np.random.default_rng(seed + 100).logistic(size=800) < 0.05 * X.age - 4 + (X.stage == "late")
            low, high = LogisticRisk().fit(X, y).predict_interval(new).T
        else:
            y = pd.DataFrame({"event": table.status, "time": table.days})
            low, high = LinearSurvival(horizon=365).fit(X, y).predict_interval(new, [365])[:, 0].T
        covered.append((low < truth) & (truth < high))
    assert 0.92 < np.mean(covered) < 0.99


def test_predict_flags_patients_outside_the_training_range(saved):
    new = simulate(4, seed=1).assign(
        age=[60, 130, 60, 60], marker=[1, 1, np.nan, 1], stage=["late", "late", "late", "odd"]
    )
    found = soundrisk.predict(saved, new)
    assert list(found.outside_range) == [0, 1, 0, 1]
    assert ((found.low < found.risk) & (found.risk < found.high)).all()


def test_net_benefit_under_censoring_is_that_of_the_uncensored_patients():
    random = np.random.default_rng(0)
    rate = random.lognormal(-1, 1, 50_000)
    time, end, risk = random.exponential(1 / rate), random.exponential(1.5, 50_000), 1 - np.exp(-rate)
    y, at = {"event": time <= end, "time": np.minimum(time, end)}, [0.4, 0.1, 0.7]
    found, whole = metrics.net_benefit(y, risk, at, horizon=1), metrics.net_benefit(time <= 1, risk, at)
    assert found.to_numpy() == pytest.approx(whole.to_numpy(), abs=0.012)


def test_the_sample_size_command(command):
    assert "662 patients" in command("sample-size", "--parameters", 24, "--prevalence", 0.174, "--r2", 0.288)[1]
    assert "--prevalence should be" in command("sample-size", "--parameters", 24, "--prevalence", 17.4)[2]


def test_a_row_without_any_predictor_is_flagged(saved):
    table = simulate(3).assign(marker=1.0, age=60.0)
    table.loc[1, ["age", "marker", "sex", "stage"]] = None
    table.loc[2, ["age", "marker", "sex"]] = None
    with pytest.warns(soundrisk.DataWarning) as caught:
        assert list(soundrisk.predict(saved, table).outside_range) == [0, 1, 0]
    assert any("No predictor has a value in 1 row" in str(it.message) for it in caught)


def test_absent_dates_are_put_down_to_the_study_that_had_them():
    table = timed_cohort().assign(began=pd.Timestamp("2020-01-01"))
    table = table.assign(ended=table.began + pd.to_timedelta(table.pop("days"), "D"))
    model = soundrisk.study(table, outcome="status", start="began", end="ended", horizon=365, bootstrap=0).model
    with pytest.raises(DataError, match=r"no column 'began' \(the follow-up in the model's study"):
        soundrisk.validate(table.drop(columns="began"), outcome="status", saved=model)


def test_an_outcome_in_another_coding_is_asked_about_and_never_inverted(saved):
    table = simulate(sites=1).assign(site="new")
    shifted = table.assign(death=table.death + 1)
    for job in partial(soundrisk.validate, saved=saved), partial(soundrisk.update, saved):
        with pytest.raises(DataError, match="Which is the event"):
            job(shifted, outcome="death")
    expected = soundrisk.update(saved, table, outcome="death").shift
    assert soundrisk.update(saved, shifted, outcome="death", event=2).shift == pytest.approx(expected)
    with pytest.warns(soundrisk.DataWarning) as caught:
        assert soundrisk.predict(saved, shifted).death.isna().all()
    assert any("holds '1' and '2', which is not as in" in str(it.message) for it in caught)
    assert list(soundrisk.predict(saved, shifted, recode={"death": {1: 0, 2: 1}}).death) == list(table.death)
    assert soundrisk.predict(saved, table.assign(death=[9, *table.death[1:]])).death.count() == len(table) - 1


CODINGS = [  # the values for no event and for the event, and any labels of theirs
    ((0, 1), None),
    ((1, 2), None),
    (("No", "Yes"), None),
    (("alive", "dead"), None),
    ((1, 2), ("No", "Yes")),
    ((0, 1), ("Alive", "Dead")),
    ((1, 2), ("Alive", "Dead")),
    ((2, 1), ("Alive", "Dead")),
    ((1, 0), ("Survived", "Died")),
]


@pytest.mark.parametrize("old", [it for it in CODINGS if it[0] not in ((2, 1), (1, 0))], ids=str)
def test_no_pair_of_codings_turns_the_outcome_round(old, tmp_path):
    table = simulate(200).assign(site="one")

    def file(values, labels):
        named = {"death": dict(zip(values, labels, strict=True))} if labels else None
        coded = table.assign(death=[values[it] for it in table.death])
        pyreadstat.write_dta(coded, tmp_path / "cohort.dta", variable_value_labels=named)
        return tmp_path / "cohort.dta"

    model = quick(file(*old), event=old[0][1]).model
    worded = old[1] or isinstance(old[0][0], str)
    for new in CODINGS if worded else CODINGS[:-2]:  # bare numbers say nothing about labels
        carried = soundrisk.predict(model, file(*new)).death
        assert carried.isna().all() or list(carried) == list(table.death), new
        if carried.count():
            assert list(soundrisk.validate(file(*new), outcome="death", saved=model).predictions.death) == list(carried)
        elif new[1] or new[0] not in ((0, 1), ("No", "Yes")):
            assert new != old
            with pytest.raises(DataError, match="Which is the event"):
                soundrisk.validate(file(*new), outcome="death", saved=model)


def test_one_and_two_are_not_taken_for_an_event_and_a_competing_one():
    model = timed(timed_cohort(competing=True), competing=2).model
    new = timed_cohort(seed=1)
    with pytest.raises(DataError, match="Which is the event"):
        soundrisk.validate(new.assign(status=new.status + 1), outcome="status", saved=model)
    found = soundrisk.validate(new.assign(status=new.status + 1), outcome="status", saved=model, event=2)
    assert list(found.predictions.status) == list(new.status)


def test_naming_the_event_again_keeps_the_studys_merges():
    table = simulate()
    worded = table.assign(death=np.where(table.death, np.resize(["dead", "died"], len(table)), "alive"))
    model = quick(worded, event="dead", recode="death:died=dead").model
    found = soundrisk.validate(worded, outcome="death", saved=model, event="dead")
    assert list(found.predictions.death) == list(table.death)


def test_a_level_that_a_guessed_code_page_may_have_garbled_is_asked_about(tmp_path):
    table = simulate().replace({"late": "Infecção"})
    model = quick(table).model
    table.to_csv(path := tmp_path / "new.csv", index=False, encoding="cp1252")
    with pytest.raises(DataError, match=r"Read as euc-kr, column 'stage' holds .* in row \d+.*--encoding"):
        soundrisk.predict(model, path)
    assert soundrisk.predict(model, path, encoding="cp1252").risk.tolist() == pytest.approx(
        model.predict_proba(table)[:, 1]
    )


def test_words_for_a_number_are_answered_with_recode(saved):
    with pytest.raises(DataError, match=r"needs numbers in 'age'.*--recode age:OLD=NEW"):
        soundrisk.predict(saved, simulate().assign(age="old"))


def test_true_and_false_serve_for_a_column_that_was_0_and_1():
    table = simulate().assign(smoker=np.resize([0, 0, 1], 600))
    model = quick(table).model
    assert soundrisk.predict(model, table.astype({"smoker": bool})).equals(soundrisk.predict(model, table))
