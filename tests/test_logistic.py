import numpy as np
import pandas as pd
import pytest
import sklearn
from conftest import simulate
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from soundrisk import DataError, DataWarning, LinearSurvival, LogisticRisk, metrics
from soundrisk.design import Numeric
from soundrisk.solver import binomial

COLUMNS = ["age", "marker", "sex", "stage"]
seeds = st.integers(0, 10**6)


def risks(X, y, new=None, **fit):
    return LogisticRisk().fit(X, y, **fit).predict_proba(X if new is None else new)[:, 1]


@pytest.mark.filterwarnings("ignore::soundrisk.DataWarning")
@parametrize_with_checks([LogisticRisk(), LogisticRisk("firth"), LogisticRisk("flac")])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("routing", [False, True])
def test_grid_search_over_a_pipeline_with_sites(cohort, routing):
    pipeline = make_pipeline(FunctionTransformer(), LogisticRisk())
    search = GridSearchCV(
        pipeline, {"logisticrisk__splines": [True, False]}, cv=LeaveOneGroupOut(), scoring="neg_log_loss"
    )
    with sklearn.config_context(enable_metadata_routing=routing):
        site = {"site" if routing else "logisticrisk__site": cohort.site}
        search.fit(cohort[COLUMNS], cohort.death, groups=cohort.site, **site)
    assert -search.best_score_ < metrics.log_loss(cohort.death, np.full(len(cohort), cohort.death.mean())).estimate


def test_ridge_is_scikit_learn_s_at_the_chosen_penalty_and_that_maximises_the_evidence():
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 6)) * [1, 10, 100, 0.1, 1, 1]
    standard = (X - X.mean(axis=0)) / (2 * X.std(axis=0))
    y = random.random(400) < expit(standard @ [1.5, -1, 0.5, 0, 0, 0])
    model = LogisticRisk(splines=False).fit(X, y)

    def posterior(penalty):
        peer = LogisticRegression(alpha=penalty, solver="newton-cholesky", tol=1e-12).fit(standard, y)
        risk, design = peer.predict_proba(standard)[:, 1], np.column_stack([np.ones(400), standard])
        curvature = design.T * risk * (1 - risk) @ design + np.diag([0, *[penalty] * 6])
        fit = np.log(np.where(y, risk, 1 - risk)).sum() - penalty * (peer.coef_**2).sum() / 2
        return fit + 3 * np.log(penalty) - np.linalg.slogdet(curvature)[1] / 2 - (
            np.log(penalty) / 2 / 0.7
        ) ** 2 / 2, risk

    chosen = model.penalties_["linear"]
    assert model.predict_proba(X)[:, 1] == pytest.approx(posterior(chosen)[1], abs=1e-7)
    assert posterior(chosen)[0] > max(posterior(chosen * 1.15)[0], posterior(chosen / 1.15)[0])


def test_spline_terms_are_harrell_s():
    # Worked by hand from the definition, with knots 1, 2, 4 and 7.
    basis = Numeric("x", 3.0, 0.0, 9.0, [1.0, 2.0, 4.0, 7.0]).basis(np.array([0.0, 3.0, 5.0, 9.0]))
    assert basis * [[1], [36], [36]] == pytest.approx(np.array([[0, 3, 5, 9], [0, 8, 62, 270], [0, 1, 76 / 3, 140]]))


def test_splines_recover_a_bend():
    random = np.random.default_rng(0)
    x = random.uniform(-2, 2, (20_000, 1))
    grid = np.linspace(-1.8, 1.8, 7)[:, None]
    found = risks(x, random.random(20_000) < expit(0.6 * x[:, 0] ** 2 - 1), grid)
    assert found == pytest.approx(expit(0.6 * grid[:, 0] ** 2 - 1), abs=0.03)  # a spline is straight in its tails


def test_coefficients_are_in_the_user_s_units(cohort):
    model = LogisticRisk(splines=False).fit(cohort[COLUMNS], cohort.death)
    terms = ["age", "marker", "marker (missing)", "sex=Male", "stage=early", "stage=late", "stage=None"]
    assert list(model.summary().index) == ["(Intercept)", *terms]
    dummies = [cohort.sex == "Male", *(cohort.stage == level for level in ("early", "late", "None"))]
    by_hand = np.column_stack(
        [cohort.age, cohort.marker.fillna(cohort.marker.median()), cohort.marker.isna(), *dummies]
    )
    assert model.decision_function(cohort) == pytest.approx(by_hand @ model.coef_[0] + model.intercept_)


@given(seeds)
def test_weights_are_repeated_rows(seed):
    table, weight = simulate(150, seed=seed), np.random.default_rng(seed).integers(4, size=150)
    repeated = table.loc[table.index.repeat(weight)]
    weighted = risks(table[COLUMNS], table.death, sample_weight=weight)
    assert weighted == pytest.approx(risks(repeated[COLUMNS], repeated.death, table), abs=1e-8)


@given(seeds, st.sampled_from([1e-6, -3.0, 1e6]))
def test_order_units_and_names_change_nothing(seed, factor):
    table = simulate(200, seed=seed)
    other = table.assign(age=(table.age + 20240100) * factor, sex=table.sex.map({"Female": "z", "Male": "a"}))
    shuffled = other.sample(frac=1, random_state=seed)
    assert risks(shuffled[COLUMNS[::-1]], shuffled.death, other) == pytest.approx(
        risks(table[COLUMNS], table.death), abs=1e-6
    )


def test_the_shortcuts_for_large_tables_do_not_move_the_answer(monkeypatch):
    table = simulate(30_000)
    monkeypatch.setattr(binomial, "LARGE", np.inf)
    exact = risks(table[COLUMNS], table.death)
    monkeypatch.setattr(binomial, "LARGE", 0)
    assert risks(table[COLUMNS], table.death) == pytest.approx(exact, abs=1e-5)


@pytest.mark.parametrize("rows", [2, 8, 5000])
def test_separated_data_gives_finite_risks(rows):
    x = np.linspace(-1, 1, rows)[:, None]
    model = LogisticRisk().fit(x, x[:, 0] > 0)
    assert np.isfinite(model.coef_).all()
    assert (model.predict(x) == (x[:, 0] > 0)).all()


def test_an_unseen_level_is_predicted_as_the_commonest(cohort):
    model = LogisticRisk().fit(cohort[COLUMNS], cohort.death)
    with pytest.warns(DataWarning, match="'stage' holds 'other' in 3 rows"):
        unseen = model.predict_proba(cohort[:3].assign(stage="other"))
    assert (unseen == model.predict_proba(cohort[:3].assign(stage=" NONE "))).all()


def test_a_column_that_is_empty_in_training_has_no_term_and_shifts_no_name(cohort):
    X = cohort[COLUMNS].assign(age=np.nan)
    model = LogisticRisk().fit(X, cohort.death)
    assert model.summary().equals(LogisticRisk().fit(X[COLUMNS[1:]], cohort.death).summary())
    assert (model.predict_proba(cohort) == model.predict_proba(X)).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: X.assign(age=X.age.astype("str").mask(X.index == 4, "> 89")), "'age'.*row 5 holds '> 89'"),
        (lambda X: X.assign(age=X.age.mask(X.index == 2, np.inf)), "'age' holds inf in row 3"),
        (lambda X: X.assign(age=pd.Timestamp("2020-01-01")), "'age' holds dates"),
        (lambda X: X.assign(sex=[f"note {row}" for row in X.index]), "'sex' has 1,200 levels"),
        (lambda X: X.set_axis(["a", "a", "b", "c"], axis=1), "'a'"),
    ],
)
def test_bad_columns(change, message):
    table = simulate(1200)
    with pytest.raises(DataError, match=message):
        LogisticRisk().fit(change(table[COLUMNS]), table.death)


@pytest.mark.parametrize("timed", [False, True])
def test_a_wide_table_is_narrowed_to_the_same_fit(timed, monkeypatch):
    random = np.random.default_rng(0)
    X, new = random.normal(size=(2, 50, 70))
    X[random.random(X.shape) < 0.05] = np.nan
    y = np.nan_to_num(X[:, :5]).sum(axis=1) + random.logistic(size=50) > 0
    model, y = (LinearSurvival(), {"event": y, "time": random.exponential(size=50)}) if timed else (LogisticRisk(), y)
    whole = model.fit(X, y).predict_proba(new), model.penalties_
    assert np.isfinite(model.predict_interval(new, *[[0.5]] * timed)).all()
    for module in "logistic", "hazards":
        monkeypatch.setattr(f"soundrisk.linear.{module}.MOST_TERMS", 0)
    assert model.fit(X, y).predict_proba(new) == pytest.approx(whole[0], abs=1e-6)
    assert model.penalties_ == pytest.approx(whole[1], rel=1e-4)
