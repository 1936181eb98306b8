"""LinearSurvival, against R, against the person-period table, and against a known truth."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from test_censored import case, draw, near, outcome
lazy from scipy.optimize import minimize

import soundrisk
from soundrisk import DataError, DataWarning, FitError, LinearSurvival, metrics
from soundrisk.linear import hazards

LUNG = ["age", "female", "ecog"]
CUTS = [0, 90, 180, 270, 360, 540, 720]
pytestmark = pytest.mark.filterwarnings("ignore:Left out as constant")
seeds = st.integers(0, 10**6)


def cohort(seed=0, rows=300, causes=1):
    y, hazard = draw(seed, rows, causes, digits=3)
    random = np.random.default_rng(seed + 1)
    return pd.DataFrame({"score": np.log(hazard), "ward": random.choice(list("ABC"), rows)}), y


@pytest.mark.parametrize("name", ["count", "drop", "fraction", "fraction_cloglog"])
def test_maximum_likelihood_agrees_with_r(name):
    (y, r), (exposure, _, link) = case(f"hazard_glm_lung_{name}"), name.partition("_")
    summary = LinearSurvival("ml", link=link or "logit", bins=CUTS, exposure=exposure).fit(y[LUNG], y).summary()
    terms = r.get("terms", r)
    assert [*summary.coef, *summary.se] == near(terms["coef"] + terms["se"], 1e-6)
    assert summary.attrs["log_likelihood"] == near(r.get("loglik", summary.attrs["log_likelihood"]), 1e-6)


@pytest.mark.parametrize("name", ["count", "fraction", "empty_bin"])
def test_firth_agrees_with_r(name):
    y, r = case(f"hazard_firth_lung_{name}")
    cuts, terms = [0, 180, 360, 720, 900, 1000] if name == "empty_bin" else CUTS, r.get("terms", r)
    model = LinearSurvival("firth", bins=cuts, exposure="fraction" if name == "fraction" else "count")
    summary = model.fit(y[LUNG], y).summary()
    assert list(summary.coef) == near(terms["coef"], 1e-6)
    assert [*summary.low, *summary.high] == near(terms["profile_lower"] + terms["profile_upper"], 1e-5)
    assert summary.hazard_ratio["female"] == near(np.exp(summary.coef["female"]))


def person_periods(model, X, y):
    """The table that the model never builds, with effects that change over time."""
    cuts, trend, rows = model.cuts_, model.hazards_.grid.trend, []
    for x, time, event in zip(X.to_numpy(), y.time, y.event, strict=True):
        for k in np.flatnonzero(cuts[:-1] < time):
            happened = event if time <= cuts[k + 1] else 0
            weight = [min((time - cuts[k]) / (cuts[k + 1] - cuts[k]), 1), 1, 0.5][happened]
            rows.append([happened == 1, weight, *np.eye(len(trend))[k], *x, *x * trend[k]])
    table = np.array(rows)
    return table[:, 2:], table[:, 0], table[:, 1]


@pytest.mark.parametrize("link", ["logit", "cloglog"])
def test_varying_effects_and_competing_causes_against_the_person_period_table(link):
    X, y = cohort(causes=2)
    X = X.assign(ward=(X.ward == "A") * 1.0)
    model = LinearSurvival("ml", link=link, bins=[0.1, 0.3, 0.8, 1.5], varying=True).fit(X, y)
    design, events, weight = person_periods(model, X, y)
    family = sm.families.Binomial({"logit": sm.families.links.Logit, "cloglog": sm.families.links.CLogLog}[link]())
    fit, summary = sm.GLM(events, design, family, var_weights=weight).fit(tol=1e-13), model.summary()
    assert [*summary.coef, *summary.se] == near([*fit.params, *fit.bse], 1e-5)
    assert list(summary.index[-2:]) == ["score × time", "ward × time"]

    def loss(coef):
        risk = family.link.inverse(design @ coef)
        information = design.T * weight / (family.link.deriv(risk) ** 2 * risk * (1 - risk)) @ design
        return -weight @ np.log(np.where(events, risk, 1 - risk)) - np.linalg.slogdet(information)[1] / 2

    firth = model.set_params(method="firth").fit(X, y).summary()
    best = minimize(loss, fit.params)
    limit = minimize(lambda rest: loss(np.append(rest, firth.high.iloc[-1])), best.x[:-1])
    assert [*firth.coef, limit.fun - best.fun] == near([*best.x, 1.920729], 1e-4)


def test_a_censored_row_keeps_its_part_of_a_bin():
    X, y = np.zeros((4, 1)), outcome([5, 9, 15, 20], [1, 0, 1, 0])
    assert LinearSurvival("ml", bins=[0, 10, 20]).fit(X, y).predict_risk(X, 10)[0, 0] == near(1 / 3.9)


@pytest.mark.parametrize("unit", [1, 12])
def test_without_predictors_it_follows_aalen_johansen_even_in_whole_years(unit):
    y, _ = case("aalen_johansen_mgus2")
    y, times, X = y.assign(time=np.ceil(y.time / unit)), np.array([12, 60, 120, 240]) / unit, np.zeros((len(y), 1))
    model = LinearSurvival().fit(X, y)
    for cause in 1, 2:
        assert model.predict_risk(X, times, cause)[0] == near(metrics.aalen_johansen(y, times, cause=cause).risk, 0.008)


@pytest.mark.parametrize("link", ["logit", "cloglog"])
def test_it_recovers_true_incidences(link):
    (X, y), times = cohort(rows=30_000, causes=2), np.array([0.05, 0.5, 2])
    hazard = np.exp(X[["score"]].to_numpy())
    truth = hazard / (hazard + 1 / 3) * -np.expm1(-(hazard + 1 / 3) * times)
    error = LinearSurvival(link=link).fit(X, y).predict_risk(X, times) - truth
    assert np.abs(error.mean(axis=0)).max() < 0.005
    assert np.abs(error).mean() < 0.008


def test_an_effect_that_fades_is_followed_and_a_constant_one_is_not_bent():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(6000, 2)), columns=["fading", "steady"])
    early, late = (random.exponential(np.exp(-0.5 * X.steady - part)) for part in (1.2 * X.fading, 0))
    time = np.where(early < 0.4, early, 0.4 + late)
    y = pd.DataFrame(outcome(np.minimum(time, 2), time < 2))
    varying, constant = (LinearSurvival(varying=it).fit(X[:3000], y[:3000]) for it in (True, False))
    assert varying.summary().coef["fading × time"] < -0.4 < -0.15 < varying.summary().coef["steady × time"] < 0.15
    assert varying.score(X[3000:], y[3000:]) > constant.score(X[3000:], y[3000:]) + 0.001


@given(seeds, st.sampled_from(["ridge", "firth"]))
def test_incidences_rise_from_0_and_sum_to_at_most_1(seed, method):
    X, y = cohort(seed, rows=60, causes=2)
    model = LinearSurvival(method, bins=5).fit(X, y)
    X, times = X.assign(score=X.score * 30), np.linspace(0, model.cuts_[-1], 40)
    first, second, either = (model.predict_risk(X, times, cause) for cause in (1, 2, None))
    assert first + second == near(either, 1e-12)
    assert (first[:, 0].max(), np.diff(first).min() > -1e-12, either.max() <= 1) == (0, True, True)


@pytest.mark.parametrize("method", ["ridge", "firth"])
@given(seeds)
def test_weights_are_repeated_rows_and_order_and_unit_of_time_do_not_matter(method, seed):
    (X, y), random = cohort(seed, rows=120), np.random.default_rng(seed)
    weight = random.integers(0, 3, 120)
    rows = random.permutation(np.repeat(np.arange(120), weight))
    weighted = LinearSurvival(method, bins=4).fit(X, y, sample_weight=weight)
    repeated = LinearSurvival(method, bins=4).fit(X.iloc[rows], y.iloc[rows].assign(time=lambda it: it.time * 365.25))
    assert weighted.predict_proba(X) == near(repeated.predict_proba(X), 1e-5)


def test_blocks_and_single_precision_do_not_move_the_answer(monkeypatch):
    X, y = cohort(rows=900, causes=2)
    whole = LinearSurvival().fit(X, y).predict(X)
    monkeypatch.setattr(hazards, "BLOCK", 100)
    monkeypatch.setattr("soundrisk.solver.binomial.LARGE", 0)
    assert LinearSurvival().fit(X, y).predict(X) == near(whole, 2e-4)


def test_the_penalties_settle_when_one_early_death_is_alone_with_a_gap():
    X, y = cohort(rows=200)
    X.loc[y.time[y.event == 1].idxmin(), "score"] = np.nan
    for copies in range(2, 8):
        model = LinearSurvival().fit(X, y, sample_weight=np.where(X.score.isna(), copies, 1))
        assert model.summary().coef["score (missing)"] > 0


def test_early_risks_follow_kaplan_meier_where_the_hazard_climbs_steeply():
    X, y = np.zeros((20_000, 1)), outcome(10 * np.random.default_rng(0).weibull(4, 20_000), np.ones(20_000))
    observed = metrics.aalen_johansen(y, [3, 4]).risk.to_numpy()
    assert LinearSurvival().fit(X, y).predict_risk(X[:1], [3, 4])[0] == pytest.approx(observed, rel=0.06)
    assert LinearSurvival(horizon=[3, 4]).fit(X, y).predict_risk(X[:1], [3, 4])[0] == pytest.approx(observed, rel=1e-3)


def test_the_grid_ends_at_the_last_time_and_halves_both_ends():
    time = np.random.default_rng(0).lognormal(0, 1.5, 2000)
    cuts = LinearSurvival().fit(np.zeros((2000, 1)), outcome(time, np.ones(2000))).cuts_
    assert list(np.searchsorted(np.sort(time), cuts, "right")) == [
        0,
        7,
        13,
        25,
        50,
        *range(100, 2000, 100),
        1950,
        1975,
        1988,
        1994,
        2000,
    ]


def test_a_level_without_events_is_finite_under_firth_and_named_by_maximum_likelihood():
    X, y = cohort()
    X.loc[y.index[y.event == 0][:8], "ward"] = "Day unit"
    with pytest.raises(FitError, match=r"'ward=Day unit'.*method=firth"):
        LinearSurvival("ml").fit(X, y)
    row = LinearSurvival("firth", link="cloglog").fit(X, y).summary().loc["ward=Day unit"]
    assert (0 < row.hazard_ratio_low < row.hazard_ratio < row.hazard_ratio_high < 1, row.patients, row.events) == (
        True,
        8,
        0,
    )


def test_maximum_likelihood_without_censoring_and_with_a_repeated_column():
    X, y = cohort()
    with pytest.warns(DataWarning, match="'twice' .which follows from 'score'"):
        model = LinearSurvival("ml").fit(X.assign(twice=2 * X.score), y.assign(event=1))
    summary = model.summary()
    assert "all or none" in summary.note.iloc[len(model.cuts_) - 2]
    assert summary.low["score"] < summary.coef["score"] < summary.high["score"]


@pytest.mark.parametrize("method", ["ridge", "firth"])
def test_a_saved_or_pickled_model_is_the_same(method, tmp_path):
    X, y = cohort(rows=3000, causes=2)
    model = LinearSurvival(method, bins=np.array([0.2, 0.5, 2]), horizon=1).fit(X, y)
    assert len(pickle.dumps(model)) < 12_000
    soundrisk.save(model, tmp_path)
    for other in soundrisk.load(tmp_path), pickle.loads(pickle.dumps(model)):
        assert (other.predict_risk(X, [0.1, 2], 2) == model.predict_risk(X, [0.1, 2], 2)).all()
        assert (other.predict(X) == model.predict(X)).all()
        pd.testing.assert_frame_equal(other.summary(2), model.summary(2))


def test_it_works_in_scikit_learn_with_scikit_survival_s_array():
    X, y = cohort()
    records = np.array(list(zip(y.event, y.time, strict=True)), dtype=[("dead", "?"), ("days", float)])
    search = GridSearchCV(make_pipeline(LinearSurvival(horizon=1)), {"linearsurvival__bins": [1, 10]}, cv=3).fit(
        X, records
    )
    model = search.best_estimator_[-1]
    assert (model.bins, -0.25 < search.best_score_ < 0) == (10, True)
    assert [1 - curve(1) for curve in model.predict_survival_function(X[:3])] == near(search.predict_proba(X[:3])[:, 1])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "flic"}, "no method 'flic'"),
        ({"link": "probit"}, "no link"),
        ({"bins": 10_000}, "from 1 to 200"),
        ({"bins": 2.5}, "whole number"),
        ({"horizon": 500}, "follow-up ends at"),
        ({"horizon": -1}, "0 or more"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(DataError, match=message):
        LinearSurvival(**settings).fit(*cohort())


def test_memory_stays_far_below_the_person_period_table_s():
    random = np.random.default_rng(0)
    X = random.normal(size=(20_000, 30))
    y = outcome(random.exponential(np.exp(-X[:, 0] / 2)), expit(X[:, 1]) < random.random(20_000))
    tracemalloc.start()
    LinearSurvival().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2500 * 20_000


@pytest.mark.filterwarnings("ignore:numpy.core")
def test_rare_groups_with_huge_hazards_do_not_let_the_penalty_vanish():
    from soundrisk.reproduce.survival_bias import public

    X, y = public("hdfail")
    rows = np.random.default_rng(0).choice(len(X), 6000, replace=False)
    risk = LinearSurvival().fit(X.iloc[rows], y[rows].portable()).predict_risk(X.iloc[rows], 2000)[:, 0]
    assert metrics.concordance(y[rows], risk, horizon=2000, ci=False).estimate > 0.75
