"""Firth, FLIC, FLAC and maximum likelihood, against R and against the faults that other packages have."""

import json
import pickle
import tracemalloc
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from conftest import DATA, simulate
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, log_expit
lazy from scipy.optimize import minimize

import soundrisk
from soundrisk import DataError, DataWarning, FitError, LogisticRisk, check_separation
from soundrisk.solver import binomial, fits, profile

CASES = json.loads((DATA / "logistic.json").read_text())["cases"]
METHODS = ["firth", "flic", "flac", "ml"]
COLUMNS = ["age", "marker", "sex", "stage"]
INDO = ["site", "rx", "age", "risk", "male", "sod", "pep"]
FORMULAS = {
    "sex2": ("case", ["age", "oc", "vic", "vicl", "vis", "dia"]),
    "endometrial": ("HG", ["NV", "PI", "EH"]),
    "indo": ("outcome", INDO),
    "indo_small_site_as_reference": ("outcome", INDO),
    "esoph_counts_offset": ("case", ["alc", "tob"]),
    "endometrial_weights_offset": ("HG", ["NV", "EH"]),
    "toy_many": ("y_many", ["x1", "x2"]),
    "toy_few": ("y_few", ["x1", "x2"]),
    "toy_separated": ("y_sep", ["x1", "x2"]),
}
Q = np.array([[0, 0, 0, 0, 1, 1, 1]]).T, [0, 1, 0, 1, 1, 1, 1]
B = np.arange(1.0, 9)[:, None], [0, 0, 1, 0, 1, 0, 1, 1]
W = np.array([[0, 0, 1, 1]]).T, [0, 1, 0, 1]
B_FITS = {"ml": [-2.6733796, 0.5940844], "firth": [-1.8334147, 0.4074255]}
seeds = st.integers(0, 10**6)


def case(name):
    table, (outcome, columns) = pd.read_csv(DATA / CASES[name]["file"]), FORMULAS[name]
    if name.startswith("indo"):
        table["site"] = pd.Categorical(table.site, np.roll(["UM", "IU", "UK", "Case"], name != "indo"))
    if name.startswith("esoph"):
        table[columns] = table[columns].astype("category")
    return table[columns], table[outcome], {"sample_weight": table.w, "offset": table.off} if "offset" in name else {}


def coefficients(method, X, y, **fit):
    model = LogisticRisk(method).fit(X, y, **fit)
    return np.append(model.intercept_, model.coef_)


def near(expected, within=1e-6):
    return pytest.approx(np.array(expected, dtype=float)[()], abs=within, rel=0, nan_ok=True)


def penalised(design, y, coef, penalty=0.5):
    eta = design @ coef
    information = design.T * expit(eta) * expit(-eta) @ design
    return log_expit(np.where(y, eta, -eta)).sum() + penalty * np.linalg.slogdet(information)[1]


@pytest.mark.parametrize("name", CASES)
def test_firth_agrees_with_r(name):
    X, y, extra = case(name)
    model, expected = LogisticRisk("firth").fit(X, y, **extra), CASES[name]
    found, firth = model.summary(), expected["firth"]
    if name == "toy_separated":  # the reference says which of its figures are certain, and how closely
        assert found.coef.to_numpy() == pytest.approx(firth["coef"], rel=1e-5)
        assert found.low.to_numpy()[1:] == pytest.approx(firth["ci_lower"][1:], rel=1e-5)
        assert found.se.to_numpy() == pytest.approx(expected["firth_brglm2"]["se"], rel=1e-5)
        assert (found.high.to_numpy()[1:] > 3800).all()
    else:
        assert found.coef.to_numpy() == near(firth["coef"])
        assert found.se.to_numpy() == near(expected["firth_brglm2"]["se"])
        assert near([firth["ci_lower"], firth["ci_upper"]], 1e-5) == found[["low", "high"]].to_numpy().T
    assert found.chi2.to_numpy() == near(expected["firth_extra"]["chi2"], 1e-5)
    assert found.p.to_numpy() == near(firth["p"])
    assert found.attrs["log_likelihood"] == near(firth["penalised_loglik"])


@pytest.mark.parametrize("method", ["flic", "flac"])
@pytest.mark.parametrize("name", [name for name in CASES if "flic" in CASES[name]])
def test_flic_and_flac_agree_with_r_and_match_the_event_rate(name, method):
    X, y, extra = case(name)
    model, expected = LogisticRisk(method).fit(X, y, **extra), CASES[name][method]
    assert model.summary().coef.to_numpy() == near(expected["coef"])
    if "se" in expected:
        assert model.summary().se.to_numpy() == near(expected["se"])
    risk = model.predict_proba(X, offset=extra.get("offset"))[:, 1]
    assert np.average(risk - y, weights=extra.get("sample_weight")) == near(0, 1e-8)


@pytest.mark.parametrize("name", CASES)
def test_separation_and_maximum_likelihood_agree_with_r(name):
    X, y, extra = case(name)
    found, expected = check_separation(X, y, sample_weight=extra.get("sample_weight")), CASES[name]["separation"]
    assert (found.kind, len(found.rows)) == (expected["kind"].split("-")[0], expected["perfectly_predicted_rows"])
    words = {0: "finite", 1: "+inf", -1: "-inf"}
    assert list(found.terms.values()) == [words.get(sign, sign) for sign in expected["direction"]]
    if found:
        with pytest.raises(FitError, match=r"no finite estimate.*method=firth"):
            LogisticRisk("ml").fit(X, y, **extra)
    else:
        summary = LogisticRisk("ml").fit(X, y, **extra).summary()
        assert near([CASES[name]["ml"]["coef"], CASES[name]["ml"]["se"]]) == summary[["coef", "se"]].to_numpy().T


def test_partial_separation_is_named():
    found = check_separation(*Q)
    assert (found.kind, found.terms) == ("quasi", {"(Intercept)": "finite", "x0": "+inf"})
    assert list(found.rows) == [4, 5, 6]
    with pytest.raises(FitError, match=r"All 3 patients whose 'x0' is 1 had the event\. Runs to \+inf: 'x0'"):
        LogisticRisk("ml").fit(*Q)
    slope = LogisticRisk("firth").fit(*Q).summary().loc["x0"]
    assert list(slope[["coef", "low", "high", "p"]]) == near([np.log(7), -1.063577, 7.046560, 0.2188918])


@pytest.mark.parametrize(("method", "expected"), [("ml", [-2.1972246, 3.5835189]), ("firth", [-1.8458267, 3.0696021])])
def test_grouped_data_is_not_mistaken_for_separation(method, expected):
    assert not check_separation(*W, sample_weight=[9, 1, 2, 8])
    assert coefficients(method, *W, sample_weight=[9, 1, 2, 8]) == near(expected)
    assert coefficients(method, *(np.repeat(part, [9, 1, 2, 8], axis=0) for part in W)) == near(expected)


def test_the_likelihood_does_not_overflow():
    likelihood = binomial.Binomial(np.array([[-800.0, 1.0]]), np.array([1.0, 0.0]), np.ones(2))
    assert likelihood(np.ones(1)).value == near(-801.3132617)


@pytest.mark.parametrize("method", B_FITS)
def test_units_do_not_matter(method):
    assert coefficients(method, B[0] + 20240100, B[1])[1] == near(B_FITS[method][1])
    assert coefficients(method, B[0] * 1e-6, B[1]) * [1, 1e-6] == near(B_FITS[method])


def test_fractional_outcomes_are_refused():
    with pytest.raises(DataError, match="Code the outcome as 0 and 1"):
        LogisticRisk("firth").fit(W[0], [0.1, 0.3, 0.6, 0.9])


def test_flac_and_flic_with_one_predictor_and_an_offset():
    assert coefficients("flac", *Q) == near([0.248105, 2.163659])
    assert coefficients("flic", *Q) == near([0.2913949, 1.9459101])
    assert coefficients("flic", *Q, offset=np.ones(7)) == near([-0.7086051, 1.9459101])


def test_standard_errors_have_one_stated_definition():
    summary = LogisticRisk("firth").fit(*Q).summary()
    assert summary.se["x0"] == near(2.0118695)
    assert "plain Fisher information" in summary.attrs["se"]


def test_a_level_with_one_patient():
    x, y = np.append(np.zeros(20), 1)[:, None], np.arange(21) < 4
    assert coefficients("firth", x, y) == near([-1.2992830, 0.2006707])


def test_an_empty_cell_has_its_counts_beside_it():
    summary = LogisticRisk("firth").fit(np.repeat([[0], [1]], [100, 10], axis=0), np.arange(110) < 3).summary()
    shown = summary.loc["x0", ["coef", "low", "high", "p", "patients", "events"]]
    assert list(shown) == near([0.2825670, -4.644436, 2.717748, 0.8595849, 10, 0])
    assert summary.p["(Intercept)"] == pytest.approx(1.2e-25, rel=0.05, abs=0)


def test_an_offset_is_never_lost(tmp_path):
    soundrisk.save(LogisticRisk("ml").fit(*B, offset=np.full(8, 2)), tmp_path)
    model = soundrisk.load(tmp_path)
    assert model.predict_proba(B[0], offset=2)[0, 1] == near(0.1111256)
    with pytest.raises(DataError, match="needs one to predict"):
        model.predict_proba(B[0])
    with pytest.raises(DataError, match="fitted with an offset"):
        soundrisk.predict(model, pd.DataFrame(B[0], columns=["x0"]))


def test_flic_needs_memory_in_proportion_to_the_rows():
    X, y = np.tile(Q[0], (100_000, 1)), np.tile(Q[1], 100_000)
    tracemalloc.start()
    model = LogisticRisk("flic").fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500 * len(y)
    assert model.predict_proba(X)[:, 1].mean() == near(5 / 7, 1e-9)


@pytest.mark.parametrize(
    ("X", "y", "fates"),
    [
        ([[1, 0, 1, 0, 1, 1], [1, 1, 0, 1, 0, 1]], [1, 0, 0, 1, 0, 1], ["-inf", "+inf", "+inf"]),
        ([np.arange(1, 9) * 1e5], [0, 0, 0, 0, 1, 1, 1, 1], ["-inf", "+inf"]),
        ([[-2, -1, -1, 1, 2, 1], [1, 0, 1, 0, 1, 0]], [0, 0, 0, 1, 1, 1], ["undetermined", "+inf", "undetermined"]),
    ],
)
def test_no_sign_is_missed_or_invented(X, y, fates):
    assert list(check_separation(np.transpose(X), y).terms.values()) == fates


def test_the_highest_of_several_maxima():
    summary = LogisticRisk("firth").fit([[-4], [-2], [3], [3], [4], [12], [45]], [0, 0, 1, 1, 1, 1, 1]).summary()
    assert [*summary.coef, summary.attrs["log_likelihood"]] == near([0.0467824, 0.5330950, -0.1827565])


def test_an_outlier_that_flattens_the_fit_is_named():
    with pytest.warns(DataWarning, match="'x0' has a few extreme values.*Row 9 holds 5000"):
        assert coefficients("firth", np.vstack([B[0], [5000]]), [*B[1], 1])[1] == near(0.00022, 1e-5)


@pytest.mark.parametrize("method", B_FITS)
def test_a_repeated_column_is_dropped_and_named(method):
    X = pd.DataFrame({"x": B[0][:, 0], "twice": 2 * B[0][:, 0]})
    with pytest.warns(DataWarning, match=r"'twice' \(which follows from 'x'\)"):
        model = LogisticRisk(method).fit(X, B[1])
    assert model.summary().coef.to_numpy() == near([*B_FITS[method], np.nan])
    assert (model.coef_[0, 1], model.collinear_) == (0, {"twice": ["x"]})
    assert check_separation(X, B[1]).terms["twice"] == "collinear"


def test_more_terms_than_patients():
    X = np.random.default_rng(0).normal(size=(6, 9))
    with pytest.warns(DataWarning, match="collinear"):
        model = LogisticRisk("firth").fit(X, [0, 1, 0, 1, 1, 0])
    assert model.predict_proba(X)[:, 1] == near([0.25, 0.75, 0.25, 0.75, 0.75, 0.25])  # ½ added to each outcome


@given(seeds)
def test_one_factor_is_a_half_added_to_each_cell(seed):
    cells = np.random.default_rng(seed).integers([[0], [1]], 6, (2, 4)) + np.eye(2, 4, dtype=int)
    X, y = pd.DataFrame({"level": list("abcd") * 2}), np.repeat([1, 0], 4)
    risk = LogisticRisk("firth").fit(X, y, sample_weight=cells.ravel()).predict_proba(X[:4])[:, 1]
    assert risk == near((cells[0] + 0.5) / (cells.sum(axis=0) + 1))


@pytest.mark.parametrize("method", METHODS)
@given(seeds)
def test_weights_are_repeated_rows_in_every_output(method, seed):
    table, weight = simulate(200, seed=seed), np.random.default_rng(seed).integers(4, size=200)
    repeated = table.loc[table.index.repeat(weight)]
    first = LogisticRisk(method).fit(table[COLUMNS], table.death, sample_weight=weight).summary()
    second = LogisticRisk(method).fit(repeated[COLUMNS], repeated.death).summary()
    pd.testing.assert_frame_equal(first, second, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("method", [*METHODS, "ridge"])
def test_plain_numbers_take_a_shorter_way_to_the_same_model(method):
    X = simulate().assign(marker=lambda it: it.marker.fillna(1), male=lambda it: 1 + (it.sex == "Male"), same=0.1)
    X, y = X[["age", "same", "marker", "male"]], X.death
    with nullcontext() if method == "ridge" else pytest.warns(DataWarning, match="constant or empty: 'same'"):
        short, long = (LogisticRisk(method, splines=False).fit(it, y) for it in (X, X.convert_dtypes()))
    pd.testing.assert_frame_equal(short.summary(), long.summary(), rtol=1e-6)
    assert short.equation_.predictors == long.equation_.predictors


@pytest.mark.parametrize(("method", "penalty"), [("firth", 0.5), ("ml", 0)])
def test_joint_tests_and_limits_against_a_general_optimiser(method, penalty):
    table = simulate(120).dropna()
    summary = LogisticRisk(method).fit(table[["marker", "stage"]], table.death).summary()
    design = np.column_stack([np.ones(len(table)), table.marker, table.stage == "late", table.stage == "None"])

    def deviance(held):
        free = [term for term in range(4) if term not in held]

        def loss(values):
            coef = dict(zip(free, values, strict=True)) | held
            return -penalised(design, table.death, np.array([coef[term] for term in range(4)]), penalty)

        return 2 * minimize(loss, np.zeros(len(free)), tol=1e-9).fun

    assert summary.joint_df.to_numpy() == near([np.nan, np.nan, 2, 2])
    assert summary.joint_p.iloc[2] == near(np.exp((deviance({}) - deviance({2: 0, 3: 0})) / 2))
    for term, limits in enumerate(summary[["low", "high"]].to_numpy()):
        assert [deviance({term: limit}) - deviance({}) for limit in limits] == near([3.841459] * 2, 1e-5)


def test_a_spline_has_a_joint_test(cohort):
    summary = LogisticRisk("ml", splines=True).fit(cohort[["age"]], cohort.death).summary()
    null = sm.Logit(cohort.death, np.ones(len(cohort))).fit(disp=False).llf
    assert list(summary.index) == ["(Intercept)", "age", "age'", "age''"]
    expected = sm.stats.stattools.stats.chi2.sf(2 * (summary.attrs["log_likelihood"] - null), 3)
    assert summary.joint_p["age"] == pytest.approx(expected, rel=1e-5, abs=0)


@pytest.mark.filterwarnings("ignore::soundrisk.DataWarning")
@given(seeds)
def test_no_point_of_a_grid_is_higher_or_outside_the_limits(seed):
    random = np.random.default_rng(seed)
    x = random.standard_t(1, 12)
    y = x + random.logistic(size=12) > 0
    y[:2] = True, False
    summary = LogisticRisk("firth").fit(x[:, None], y).summary()
    slopes = np.sinh(np.linspace(-9, 9, 361)) / 200
    eta = np.linspace(-6, 6, 121)[:, None, None] + slopes[:, None] * x
    v = expit(eta) * expit(-eta)
    pairs = np.einsum("abi,ij,abj->ab", v, (x[:, None] - x) ** 2 / 2, v)  # the determinant, by Cauchy and Binet
    heights = (log_expit(np.where(y, eta, -eta)).sum(axis=2) + np.log(pairs + 1e-300) / 2).max(axis=0)
    assert heights.max() < summary.attrs["log_likelihood"] + 1e-6
    inside = slopes[heights > summary.attrs["log_likelihood"] - 1.9207]
    assert summary.low["x0"] <= inside.min() <= inside.max() <= summary.high["x0"]


@pytest.mark.parametrize("method", ["firth", "ml"])
def test_the_shortcuts_for_large_tables_do_not_move_the_answer(method, monkeypatch):
    random = np.random.default_rng(0)
    X = random.normal(size=(40_000, 24)) + random.normal(size=(40_000, 1))
    X[:, 0] = np.arange(40_000) < 7
    y = random.logistic(size=40_000) < X[:, :4].sum(axis=1) / 3 - 1
    y[:2] = True, False
    quick = LogisticRisk(method).fit(X, y).summary()
    for module in binomial, fits:
        monkeypatch.setattr(module, "LARGE", np.inf)
    exact = LogisticRisk(method).fit(X, y).summary()
    assert quick.coef.to_numpy() == near(exact.coef)
    assert quick[["low", "high"]].to_numpy() == near(exact[["low", "high"]], 1e-5)


def test_the_slow_way_gives_the_same_limits_and_a_failure_gives_none(monkeypatch):
    X, y, _ = case("endometrial")
    expected = LogisticRisk("firth").fit(X, y).summary()
    monkeypatch.setattr(profile.Profiler, "_together", lambda self, coef, *_: np.full((len(coef), 5), np.nan))
    pd.testing.assert_frame_equal(LogisticRisk("firth").fit(X, y).summary(), expected, rtol=1e-5)
    monkeypatch.setattr(profile.Profiler, "_climb", lambda self, normals, start: np.full(5, np.nan))
    failed = LogisticRisk("firth").fit(X, y).summary()
    assert failed[["low", "high", "p"]].isna().all(axis=None)
    assert set(failed.note) == {"a limit or test did not converge"}


@pytest.mark.parametrize("seed", range(4))
def test_limits_in_a_small_separated_sample_need_no_slow_way_and_agree_with_it(seed, monkeypatch):
    random = np.random.default_rng(seed)
    X = np.column_stack([random.normal(size=(60, 5)), np.eye(60)[:, :2], np.arange(60) % 20 == 5])
    y = X[:, 0] + random.logistic(size=60) > 1
    with monkeypatch.context() as patch:
        patch.delattr(profile.Profiler, "_walk")
        quick = LogisticRisk("firth").fit(X, y).summary()
    monkeypatch.setattr(profile.Profiler, "_together", lambda self, coef, *_: np.full((len(coef), 10), np.nan))
    slow = LogisticRisk("firth").fit(X, y).summary()
    assert quick[["low", "high", "chi2"]].to_numpy() == near(slow[["low", "high", "chi2"]], 1e-4)


def test_a_missed_maximum_is_found_by_the_intervals(monkeypatch):
    monkeypatch.setattr(fits, "fit_firth", lambda plain: fits.FirthFit([fits.climb(plain, plain.start()).coef], True))
    model = LogisticRisk("firth").fit([[-4], [-2], [3], [3], [4], [12], [45]], [0, 0, 1, 1, 1, 1, 1])
    assert model.coef_[0, 0] == near(0.0407765)
    with pytest.warns(DataWarning, match="higher maximum"):
        assert model.summary().coef["x0"] == near(0.5330950)
    assert model.coef_[0, 0] == near(0.5330950)


def test_a_saved_or_pickled_model_keeps_its_summary_and_no_patient(tmp_path):
    table = simulate(5000)
    model = LogisticRisk("firth").fit(table[COLUMNS], table.death)
    pickled = pickle.dumps(model)
    soundrisk.save(model, tmp_path)
    assert len(pickled) < 5000
    assert model.summary().note["marker"] == f"gaps filled: {table.marker.isna().sum()}"
    for other in pickle.loads(pickled), soundrisk.load(tmp_path):
        pd.testing.assert_frame_equal(other.summary(), model.summary())
        assert other.summary().attrs == model.summary().attrs
