"""A study of a time-to-event outcome, from the file to the report and to new patients."""

import json

import numpy as np
import pandas as pd
import pytest
from conftest import DATA, LUNG_OPTIONS, outside, timed, timed_cohort, warned
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

import soundrisk
from soundrisk import DataError, LinearSurvival, metrics

COLUMNS = ["age", "stage"]


def figures(study, scope, metric):
    return study.metrics.query("scope == @scope and metric == @metric").set_index(["horizon", "group"])


def outcome(table):
    return table[["status", "days"]].set_axis(["event", "time"], axis=1)


@pytest.fixture
def cohort():
    return timed_cohort()


def test_each_site_s_risks_and_figures_are_those_of_a_fit_without_it():
    table = timed_cohort(competing=True)
    study, held = timed(table, horizon=[730, 365], competing=2), table.site == "S2"
    model = LinearSurvival(horizon=[365, 730]).fit(table[~held][COLUMNS], outcome(table[~held]))
    for horizon, risk in zip([365, 730], model.predict_risk(table[held], [365, 730]).T, strict=True):
        written = study.predictions.query("site == 'S2' and horizon == @horizon")
        assert written.risk.to_numpy() == pytest.approx(risk, abs=1e-7)
        assert written[["status", "days"]].to_numpy().tolist() == outcome(table[held]).to_numpy().tolist()
        for name in "auc", "brier", "oe", "concordance":
            expected = getattr(metrics, name)(outcome(table[held]), risk, horizon=horizon)
            found = figures(study, "site", name).loc[horizon, "S2"]
            assert [found.estimate, found.low] == pytest.approx([expected.estimate, expected.low], abs=1e-6)


@pytest.mark.parametrize("rows", [600, 7000])
def test_a_held_out_site_s_times_and_outcomes_never_reach_its_risks(rows):
    table = timed_cohort(rows)
    held = table.site == "S1"
    changed = table.assign(
        days=table.days.mask(held, table.days * 7 + 1), status=table.status.mask(held, 1 - table.status)
    )
    before, after = (timed(it).predictions.risk[held] for it in (table, changed))
    assert (before == after).all()


def test_a_sound_model_holds_and_a_site_with_twice_the_hazard_is_named():
    sound, shifted = (timed(timed_cohort(12_000, sites=8, shifts=shifts)) for shifts in (0, [0] * 7 + [0.7]))
    assert sound.verdict.holds.short == "Yes"
    assert (list(shifted.verdict.faults), "too low" in shifted.verdict.faults["S8"]) == (["S8"], True)


def test_a_site_with_short_follow_up_is_not_estimable_and_the_others_go_on(cohort):
    short = (cohort.site == "S3") & (cohort.days > 300)
    study = timed(
        cohort.assign(days=cohort.days.mask(short, 300), status=cohort.status.mask(short, 0)), horizon=[180, 365]
    )
    brier = figures(study, "site", "brier")
    assert brier.note[365, "S3"] == "not estimable: follow-up ends before 365"
    assert list(brier.index[brier.estimate.isna()]) == [(365, "S3")]
    assert figures(study, "pooled", "oe").estimate.notna().all()
    assert warned(study, "horizon 365", "'S3'")


def test_a_short_site_is_not_estimable_even_if_its_last_patient_has_the_event(cohort):
    short = (cohort.site == "S3") & (cohort.days > 100)
    table = cohort.assign(days=cohort.days.mask(short, 100), status=cohort.status.mask(short, 0))
    table.loc[short.idxmax(), ["days", "status"]] = 101, 1
    study = timed(table)
    assert "not estimable" in figures(study, "site", "oe").note[365, "S3"]
    assert (study.verdict.faults, figures(study, "overall", "oe").rows.item()) == ({}, 480)


def test_a_few_patients_past_an_administrative_end_change_nothing():
    table = timed_cohort(2000)
    table = table.assign(days=table.days.clip(upper=365), status=table.status * (table.days <= 365))
    late = table.index.isin(table.index[table.days == 365][:4])
    clipped, ragged = (figures(timed(it), "site", "auc") for it in (table, table.assign(days=table.days + late)))
    assert ragged[["estimate", "low"]].to_numpy() == pytest.approx(clipped[["estimate", "low"]].to_numpy(), abs=1e-3)


@pytest.mark.parametrize("horizon", [1, 2.5])
def test_whole_years_and_events_at_time_0_leave_the_pooled_risk_unbiased(horizon):
    table = timed_cohort(1500, sites=125, shifts=0.7)
    at_once = table.index % 7 == 0
    study = timed(
        table.assign(days=np.ceil(table.days / 365) * ~at_once, status=table.status | at_once), horizon=horizon
    )
    overall, pooled = (figures(study, scope, "oe").iloc[0] for scope in ("overall", "pooled"))
    assert "one-stage" in pooled.note
    assert [overall.estimate, pooled.estimate] == pytest.approx([1, 1], abs=0.02)


def test_censoring_that_goes_with_risk_is_told(cohort):
    early = (cohort.age > 63) & (cohort.days > 50) & (cohort.index % 3 > 0)
    table = cohort.assign(days=cohort.days.mask(early, 50), status=cohort.status.mask(early, 0))
    assert (warned(timed(table), "higher risks were censored earlier"), warned(timed(cohort), "censored earlier")) == (
        True,
        False,
    )


def test_a_site_that_outlasts_all_others_has_no_risk_past_their_follow_up():
    table = timed_cohort(sites=3)
    short = (table.site != "S1") & (table.days > 300)
    table = table.assign(days=table.days.mask(short, 300), status=table.status.mask(short, 0))
    with pytest.raises(DataError, match="Nothing can be validated at --horizon 365"):
        timed(table)


@pytest.mark.parametrize("competing", [False, True])
def test_tiny_sites_with_unequal_follow_up_are_pooled_without_bias(competing):
    table = timed_cohort(6000, sites=90, competing=competing, shifts=np.tile([-2.2, -1.4], 45))
    end = np.where(table.index % 90 < 45, 150, np.inf)
    table = table.assign(status=table.status * (table.days <= end), days=np.minimum(table.days, end))
    study = timed(table, **{"competing": 2} if competing else {})
    oe, slope = (figures(study, "pooled", name).iloc[0] for name in ("oe", "slope"))
    assert ("one-stage" in oe.note, oe.low < 0.95 < oe.high, slope.low < 1 < slope.high) == (True, True, True)
    assert float(oe.note.rpartition("tau ")[2]) == pytest.approx(0.4, abs=0.2)


def test_the_bootstrap_agrees_with_one_written_out():
    table, model = timed_cohort(120), LinearSurvival(horizon=365)
    study, gains = timed(table, bootstrap=6), []
    for resample in range(6):
        drawn = table.iloc[np.random.default_rng([0, 1, resample]).integers(120, size=120)]
        model.fit(drawn[COLUMNS], outcome(drawn))
        scores = [
            [
                getattr(metrics, name)(outcome(rows), model.predict(rows), horizon=365).estimate
                for rows in (drawn, table)
            ]
            for name in ("concordance", "brier")
        ]
        gains.append(np.subtract(*np.transpose(scores)))
    found = [figures(study, "optimism", name).estimate.item() for name in ("concordance", "brier")]
    assert found == pytest.approx(np.mean(gains, axis=0), abs=1e-6)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda it: it.assign(days=it.days.mask(it.index == 4, -3)), {}, r"row 5 holds -3.*--missing days=-3"),
        (lambda it: it.assign(days=it.days.mask(it.index == 4)), {}, r"'days' is missing.*row 5.*--missing days=NA"),
        (lambda it: it.assign(days=it.days.mask(it.index < 9, 99999)), {}, "--missing days=99999"),
        (lambda it: it.assign(days=it.days.astype(str).mask(it.index == 4, ">365")), {}, "row 5 holds '>365'"),
        (lambda it: it.assign(days="2020-03-04"), {}, "holds dates"),
        (lambda it: it.assign(status=it.status + 1), {}, "Which is the event"),
        (lambda it: it.assign(status=it.status.mask(it.index < 30, 2)), {}, "--event 1 --competing 2"),
        (lambda it: it.assign(status=it.status.mask(it.index < 30, 2)), {"event": 1}, "--event 1 --competing 2"),
        (lambda it: it.rename(columns={"status": "censored"}), {"outcome": "censored"}, "may mark censoring"),
        (lambda it: it.assign(CNSR=it.index % 3), {"outcome": "CNSR"}, "--event 0 --recode CNSR:2=1"),
        (lambda it: it.assign(months=it.days / 30.4), {}, "'months' looks like a leak"),
        (lambda it: it, {"competing": 7}, "never holds '7'"),
        (lambda it: it, {"event": 1, "competing": 1}, "both --event and --competing"),
        (lambda it: it, {"horizon": 36_500}, "past all follow-up"),
        (lambda it: it, {"horizon": 0.01}, "No event comes by"),
        (lambda it: it, {"horizon": None}, r"as in --horizon \d+"),
        (lambda it: it, {"horizon": "a year"}, "takes numbers"),
        (lambda it: it, {"time": None}, "need --time"),
        (lambda it: it, {"model": LogisticRegression()}, "has no predict_risk"),
    ],
)
def test_bad_input_names_its_mend(cohort, change, options, message):
    with pytest.raises(DataError, match=f"(?s){message}"):
        timed(change(cohort), **options)


def test_the_mends_work_and_other_codings_give_the_same_study(cohort):
    expected = timed(cohort.drop([4, 9])).predictions.risk
    messy = cohort.assign(status=cohort.status.map({0: "Alive ", 1: "DEAD"}), days=cohort.days.mask(cohort.index == 4))
    messy.loc[9, "days"] = -3
    study = timed(messy, event="dead", missing={"days": ["NA", -3]})
    assert study.predictions.risk.equals(expected)
    assert warned(study, "2 rows with no time in 'days'")


class StepModel(BaseEstimator):
    """Kaplan-Meier for everyone, as step functions like scikit-survival's."""

    class Step:
        def __init__(self, curve):
            self.x, self.y = curve.time.to_numpy(), curve.survival.to_numpy()

        def __call__(self, times):
            return self.y[np.searchsorted(self.x, times, side="right") - 1]

    def fit(self, X, y):
        assert (y.dtype[0].kind, X.dtypes.map(lambda it: it.kind).unique().tolist()) == ("b", ["f"])
        self.step_ = self.Step(metrics.kaplan_meier(y))
        return self

    def predict_survival_function(self, X):
        return [self.step_] * len(X)


def test_other_estimators_share_the_folds(cohort):
    search = GridSearchCV(LinearSurvival(horizon=365), {"bins": [20]}, cv=2)
    study = timed(cohort, model={"ours": "linear", "search": search, "steps": StepModel()})
    risks = study.predictions.pivot(index="row", columns="model", values="risk")
    assert risks.search.to_numpy() == pytest.approx(risks.ours.to_numpy(), abs=1e-7)
    assert risks.steps[1] == pytest.approx(
        1 - metrics.kaplan_meier(outcome(cohort[cohort.site != "S1"]), 365).survival[0]
    )
    assert study.metrics.query("model == 'steps' and scope == 'difference' and metric == 'brier'").low.item() > 0
    with pytest.raises(DataError, match="knows no competing causes"):
        timed(timed_cohort(competing=True), competing=2, model=StepModel())


def test_from_the_command_line_to_new_patients(command, tmp_path):
    options = "--outcome status --event 2 --time time --horizon 180 --horizon 365 --site inst --bootstrap 3"
    code, printed, _ = command("study", DATA / "lung.csv", *options.split(), "--out", tmp_path)
    assert (code, "164 events" in printed, "Horizon 365:" in printed) == (0, True, True)
    assert "--horizon 180 --horizon 365" in json.loads((tmp_path / "study.json").read_text())["command"]
    lung, out = pd.read_csv(DATA / "lung.csv"), tmp_path / "risks.csv"
    for asked, horizons in ([], [180, 365]), (["--horizon", 45.5], [45.5]):
        assert command("predict", tmp_path, DATA / "lung.csv", "--out", out, *asked)[0] == 0
        written = pd.read_csv(out)
        assert written.risk.to_numpy() == pytest.approx(soundrisk.load(tmp_path).predict_risk(lung, horizons).T.ravel())
        assert list(written.status[:228]) == list(lung.status - 1)
    code, _, error = command("predict", tmp_path, DATA / "lung.csv", "--out", out, "--horizon", 2000)
    assert (code, "follow-up ends at 1022" in error) == (1, True)


def test_the_page_has_follow_up_curves_and_tests_and_its_equation_gives_the_model_s_risk(tmp_path):
    table = timed_cohort(competing=True)
    study = timed(table, horizon=[365, 730], competing=2)
    page = study.save(tmp_path).read_text()
    patient = pd.DataFrame({"age": [round(table.age.median())], "stage": ["early"]})
    for risk in study.model.predict_risk(patient, study.model.cuts_[1:])[0]:
        assert f"<td>{risk:.1%}</td>" in page
    assert page.count("GND test: p") == 2
    assert f"<td>{(table.days >= 730).sum()}</td>" in page[page.index('id="followup"') : page.index('id="columns"')]
    charts = {path.stem for path in tmp_path.glob("figures/*.svg")}
    assert {"incidence", "incidence-groups", "incidence-site-s1", "over-time-auc", "over-time-brier"} < charts
    assert {"calibration-at-365", "calibration-at-730", "forest-at-730-concordance", "ratios-1"} < charts


def test_the_report_s_hazard_ratios_are_the_true_ones_despite_a_confounding_site(tmp_path):
    table = timed_cohort(8000, sites=4, shifts=[-1, -1, 1, 1], competing=True)
    treated = np.random.default_rng(9).random(8000) < np.where(table.site > "S2", 0.8, 0.2)
    timed(table.assign(drug=treated * 1), competing=2).save(tmp_path)
    ratios = pd.DataFrame(json.loads((tmp_path / "study.json").read_text())["ratios"]).set_index("predictor")
    for name, truth in {"drug": 1, "stage": np.exp(0.8)}.items():
        assert ratios.low[name] < truth < ratios.high[name]


def test_a_hazard_model_of_format_1_still_opens():
    folder = DATA / "saved" / "format-1-survival"
    expected = pd.read_csv(folder / "risks.csv").query("horizon == 365")
    found = soundrisk.predict(folder, pd.read_csv(DATA / "lung.csv").iloc[expected.row - 1], horizon=365)
    assert found.risk.to_numpy() == pytest.approx(expected.risk.to_numpy(), abs=1e-12)


def test_held_out_brier_scores_on_real_cohorts_are_no_worse_than_cox_s():
    # Cox's figures are those of benchmarks/survival.py.
    assert (
        figures(soundrisk.study(DATA / "lung.csv", **LUNG_OPTIONS, bootstrap=0), "overall", "brier").estimate.item()
        < 0.2393
    )
    breast = soundrisk.study(
        DATA / "breast2.csv",
        outcome="status",
        time="time",
        horizon=1826,
        site="cohort",
        predictors="age,meno,size,grade,nodes,pgr,er,hormon",
        bootstrap=0,
    )
    assert figures(breast, "overall", "brier").estimate.item() < 0.2361


def test_the_stroke_trial_runs_by_options_alone():
    options = {"outcome": "DIED", "time": "TD", "site": "COUNTRY", "predictors": "AGE,RCONSC,STYPE", "horizon": 180}
    study = timed(outside("validation/data/ist.csv.gz"), **options, missing="TD=NA")
    assert (figures(study, "overall", "oe").rows.item(), study.verdict.beats.short) == (19_433, "Yes")
