"""Folds, resamples, pooling rules and the verdict."""

import numpy as np
import pandas as pd
import pytest
from conftest import DATA, figure, quick, simulate, warned
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import soundrisk
from soundrisk import DataError, LogisticRisk, metrics

COLUMNS = ["age", "marker", "sex", "stage"]


@given(st.integers(0, 10**6))
def test_a_held_out_site_s_outcomes_and_other_rows_never_change_a_risk(seed):
    check_no_leak(simulate(300, seed=seed))


def test_nor_do_they_in_a_table_large_enough_for_the_fast_paths():
    check_no_leak(simulate(300_000, sites=3))


def check_no_leak(table):
    changed = table.copy()
    others = (table.site == "S1") & (table.index > 0)
    changed.loc[table.site == "S1", "death"] = 1 - table.death
    changed.loc[others, ["age", "marker", "stage"]] = [123.4, np.nan, "aaa new"]
    changed = changed.drop(table.index[others][::2])
    assert quick(changed, predictors=COLUMNS).predictions.risk[0] == quick(table).predictions.risk[0]


def test_each_fold_is_the_public_estimator_fitted_without_that_site(cohort):
    study = quick(cohort)
    for site, rows in cohort.groupby("site"):
        train = cohort[cohort.site != site]
        expected = LogisticRisk().fit(train[COLUMNS], train.death).predict_proba(rows)[:, 1]
        assert study.predictions.risk[rows.index].to_numpy() == pytest.approx(expected, abs=1e-12)
    assert study.model.summary().equals(LogisticRisk().fit(cohort[COLUMNS], cohort.death).summary())


def test_the_fast_bootstrap_equals_refitting_on_copied_rows(cohort):
    study = quick(cohort, model={"fast": "linear", "cloned": make_pipeline(LogisticRisk())}, bootstrap=20)
    fast, cloned = (own[own.scope == "corrected"].estimate for _, own in study.metrics.groupby("model", sort=False))
    assert len(fast) == 4
    assert fast.to_numpy() == pytest.approx(cloned.to_numpy(), abs=1e-6)


def test_optimism_brings_the_apparent_auc_of_noise_back_down():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(300, 12))).add_prefix("x").assign(death=np.arange(300) % 2)
    study = quick(table, site=None, model="linear:method=ml", bootstrap=100)
    assert figure(study, "apparent", "auc").estimate - figure(study, "corrected", "auc").estimate > 0.06
    assert figure(study, "corrected", "slope").estimate < 0.7
    assert figure(study, "corrected", "auc").note == "100 of 100 resamples"


class Memory(ClassifierMixin, BaseEstimator):
    """Gives 0.9 to an age that it has seen, and records how often it saw each."""

    counts = []  # noqa: RUF012

    def fit(self, X, y):
        self.classes_, self.seen_ = np.array([0, 1]), X["age"]
        self.counts.append(X["age"].value_counts())
        return self

    def predict_proba(self, X):
        return np.where(X[["age"]].isin(set(self.seen_)), [0.1, 0.9], [0.9, 0.1])


@pytest.fixture
def repeated():
    """Each patient has three rows, at three sites, and is known by age."""
    table = simulate(600)
    return table.assign(patient=table.index // 3, age=40 + table.index // 3 / 7)


@pytest.mark.parametrize("site", ["site", None])
def test_a_patient_is_never_on_both_sides_and_is_resampled_whole(repeated, site):
    Memory.counts.clear()
    study = quick(repeated, site=site, id="patient", predictors="age", model=Memory(), bootstrap=3)
    assert (study.predictions.risk == 0.1).all()
    assert all((counts % 3 == 0).all() for counts in Memory.counts)
    assert warned(study, "more than one site: 200", "--ids-within-site") == bool(site)


def test_ids_that_each_site_numbers_for_itself(repeated):
    apart = quick(repeated, id="patient", ids_within_site=True)
    assert apart.predictions.risk.equals(quick(repeated, exclude="patient").predictions.risk)


@pytest.mark.parametrize("site", [None, "site"])
def test_without_a_second_site_validation_is_labelled_internal(site):
    study = quick(simulate(sites=1), site=site, bootstrap=5)
    assert not set(study.metrics.scope) & {"site", "pooled", "worst"}
    assert warned(study, "internal")
    assert study.verdict.holds.short == "Not tested"
    assert not study.predictions.risk.equals(quick(simulate(sites=1), site=site, seed=1).predictions.risk)


def test_two_sites_are_shown_and_not_pooled():
    study = quick(simulate(sites=2))
    assert set(study.metrics.scope) & {"site", "pooled"} == {"site"}
    assert warned(study, "nothing was pooled")


def test_three_sites_are_pooled_with_a_caveat():
    assert "too few sites" in figure(quick(simulate(sites=3)), "pooled", "auc").note


def test_a_site_without_events_is_listed_and_the_others_go_on(cohort):
    cohort.loc[:11, ["site", "death"]] = "tiny", 0
    study = quick(cohort)
    for metric in "auc", "slope", "citl":
        assert np.isnan(figure(study, "site", metric, "tiny").estimate)
        assert figure(study, "site", metric, "tiny").note == "fewer than 5 events"
    assert figure(study, "site", "expected", "tiny").estimate == pytest.approx(study.predictions.risk[:12].sum())
    assert figure(study, "pooled", "auc").rows == len(cohort) - 12


def test_a_perfectly_ranked_site_stays_out_of_the_pooling(cohort):
    site = cohort.site == "S1"
    risk = quick(cohort).predictions.risk[site]
    cohort.loc[site, "death"] = (risk > risk.median()).astype(int)
    study = quick(cohort)
    assert figure(study, "site", "auc", "S1").estimate == 1
    assert figure(study, "pooled", "auc").rows == figure(study, "pooled", "slope").rows == 480
    assert np.isfinite(figure(study, "pooled", "auc").high)


def test_many_tiny_sites_are_grouped_whole_and_pooled_in_one_stage():
    table = simulate(3000, sites=300, shifts=np.random.default_rng(1).normal(0, 0.7, 300))
    study = quick(table)
    folds = study._findings.folds
    assert len(folds.names) == 100
    assert (pd.Series(folds.of_row).groupby(table.site).nunique() == 1).all()
    citl = figure(study, "pooled", "citl")
    assert "one-stage" in citl.note
    assert citl.low < 0 < citl.high
    assert citl.prediction_high == pytest.approx(1.96 * 0.7, abs=0.3)


def test_a_fold_that_cannot_be_fitted_is_reported(cohort):
    cohort.loc[cohort.site != "S1", "death"] = 0
    study = quick(cohort)
    assert study.predictions.risk.isna().equals(cohort.site == "S1")
    assert warned(study, "No fit without 'S1'", "one class")
    assert figure(study, "site", "brier", "S1").note == "its fold could not be fitted"


def test_a_level_or_a_column_that_only_the_held_out_site_has(cohort):
    own = cohort.site == "S2"
    study = quick(
        cohort.assign(stage=cohort.stage.mask(own & (cohort.index < 20), "other"), marker=cohort.marker.where(own))
    )
    assert warned(study, "level", "'stage' (4 rows)")
    assert warned(study, "Constant or empty", "'marker' (1 fold)")
    assert warned(study, "Wholly missing", "'marker' at 4 sites", "stand in for the site")
    plain = quick(cohort.assign(stage=cohort.stage.mask(own & (cohort.index < 20), "None")), exclude="marker")
    assert study.predictions.risk[own].to_numpy() == pytest.approx(plain.predictions.risk[own].to_numpy())


def test_models_share_the_folds_and_the_first_is_kept(cohort):
    study = quick(cohort, model=["linear:splines=false", LogisticRisk(), LogisticRegression(solver="newton-cholesky")])
    risk = {name: own.risk for name, own in study.predictions.groupby("model", sort=False)}
    assert list(risk) == ["linear:splines=false", "linear", "LogisticRegression"]
    assert study.model.splines is False
    paired = metrics.compare(cohort.death, risk["linear"], risk["linear:splines=false"])
    row = figure(study, "difference", "auc", "linear:splines=false")
    assert (row.model, row.estimate, row.low) == ("linear", paired.estimate, paired.low)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("forest", "no model 'forest'"),
        ("linear:spline=true", "Did you mean 'splines'"),
        ("linear:method=x", "no method 'x'"),
    ],
)
def test_bad_model(cohort, model, message):
    with pytest.raises(DataError, match=message):
        quick(cohort, model=model)


def test_verdict_on_a_model_that_holds():
    verdict = quick(simulate(30_000, sites=12)).verdict
    assert [answer.short for answer in verdict.answers] == ["Yes", "No clear failure", "Yes"]


def test_verdict_names_the_site_that_differs():
    verdict = quick(simulate(6000, sites=12, shifts=[0] * 11 + [1.2])).verdict
    assert list(verdict.faults) == ["S12"]
    assert verdict.faults["S12"].startswith("risks too low")


def test_verdict_names_a_site_whose_missing_events_leave_it_no_figures():
    table = simulate(3000, sites=30)
    table.loc[table.site == "S3", "death"] = 0
    assert quick(table).verdict.faults["S3"].startswith("risks too high")


def test_verdict_rarely_blames_a_site_by_chance():
    assert sum(bool(quick(simulate(800, sites=8, seed=seed)).verdict.faults) for seed in range(100)) <= 8


def test_verdict_on_a_cohort_without_signal():
    columns = "Age,Black,Education,Hypertension,BMI,Use.Tob,Prev.preg,BL.GE,BL.PD.avg,Group"
    study = soundrisk.study(
        DATA / "opt.csv", outcome="Preg.ended...37.wk", site="Clinic", predictors=columns, bootstrap=0
    )
    assert "does not" in study.verdict.headline
    assert "beat the event rate" in study.verdict.headline


def test_noise_that_differs_by_site_does_not_beat_the_event_rate():
    def answer(random):
        site = np.arange(2000) % 4
        noise = pd.DataFrame(random.normal(size=(2000, 2)) + random.normal(size=(4, 2))[site], columns=["a", "b"])
        death = random.logistic(size=2000) < random.normal(-1, 0.6, 4)[site]
        return quick(noise.assign(site=site, death=death)).verdict.beats.short

    assert [answer(np.random.default_rng(seed)) for seed in range(60)].count("Yes") <= 1


def test_a_site_where_the_model_is_blind_fails_and_is_pooled():
    table = simulate(16_000, sites=8)
    table.loc[table.site == "S1", COLUMNS] = np.nan
    study = quick(table)
    assert "ranks patients less well" in study.verdict.faults["S1"]
    assert figure(study, "pooled", "auc").rows == len(table)


def test_a_site_coded_backwards_comes_first():
    table = simulate(4000, sites=8, shifts=[1, 1, 1, 1, 1, 1, 1, 0])
    faults = quick(table.assign(death=table.death.mask(table.site == "S3", 1 - table.death))).verdict.faults
    assert next(iter(faults)) == "S3"
    assert "coded backwards" in faults["S3"]


def test_tiny_sites_cannot_show_that_the_slope_holds():
    assert quick(simulate(10_000, sites=500)).verdict.holds.short == "Uncertain"


def test_the_internal_auc_of_noise_averages_a_half():
    def area(random):
        noise = pd.DataFrame(random.normal(size=(500, 2)), columns=["a", "b"]).assign(death=random.random(500) < 0.3)
        return figure(quick(noise, site=None), "overall", "auc_within_fold").estimate

    assert np.mean([area(np.random.default_rng(seed)) for seed in range(60)]) == pytest.approx(0.5, abs=0.012)
