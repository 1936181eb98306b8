"""The neural estimators, against simulations with a known truth."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import simulate, timed_cohort
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.utils.estimator_checks import parametrize_with_checks

from soundrisk import DataError, DataWarning, FitError, LinearSurvival, NeuralRisk, NeuralSurvival, metrics
from soundrisk.nn.splitting import Batches, Split

pytestmark = pytest.mark.filterwarnings("ignore:The network never did clearly better")

HEADS = ["hazard", "drsa", "deephit", "cox"]
COLUMNS = ["age", "marker", "sex", "stage"]


def weibull(rows, seed=0, shape=1.3):
    """More than half are censored, at any time. Also each patient's true risk as a function of the times."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 5))
    rate = np.exp(0.7 * X[:, 0] - 0.5 * X[:, 1] + 0.5 * X[:, 2] * X[:, 3]) / 2
    event, end = (random.exponential(size=rows) / rate) ** (1 / shape), random.exponential(1.2, rows)
    y = pd.DataFrame({"event": event <= end, "time": np.minimum(event, end)})
    return X, y, lambda times: -np.expm1(-np.outer(rate, np.power(times, shape)))


def timed_parts(**options):
    table = timed_cohort(**options)
    return table[["age", "stage"]], pd.DataFrame({"event": table.status, "time": table.days})


@parametrize_with_checks(
    [NeuralRisk(members=1, width=16, depth=1)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "repeated rows fall into other batches"
    },
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("head", HEADS)
def test_each_head_finds_the_true_risks_under_heavy_censoring(head):
    (X, y, _), (new, _, truth), times = weibull(8000), weibull(8000, seed=1), [0.2, 0.8, 2.0]
    assert y.event.mean() < 0.45
    risk = NeuralSurvival(head).fit(X, y).predict_risk(new, times)
    assert risk.mean(axis=0) == pytest.approx(truth(times).mean(axis=0), abs=0.015)
    linear = LinearSurvival().fit(X, y).predict_risk(new, times)
    assert np.abs(risk - truth(times)).mean() < 0.6 * np.abs(linear - truth(times)).mean()  # it found the interaction


@pytest.mark.parametrize("recalibrate", [True, False])
@pytest.mark.parametrize("head", HEADS)
def test_competing_risks_are_aalen_and_johansen_s_and_add_up(head, recalibrate):
    (X, y), times = timed_parts(rows=2000, competing=True), [100, 400, 1000]
    model = NeuralSurvival(head, members=2, recalibrate=recalibrate).fit(X, y)
    risks = [model.predict_risk(X, times, cause) for cause in (1, 2)]
    for cause, risk in enumerate(risks, 1):
        observed = metrics.aalen_johansen(y, times, cause=cause)["risk"].to_numpy()
        assert risk.mean(axis=0) == pytest.approx(observed, abs=0.012 if recalibrate else 0.03)
    assert sum(risks) == pytest.approx(model.predict_risk(X, times, None))
    assert sum(risks)[0] == pytest.approx(1 - model.predict_survival_function(X[:1])[0](times), abs=1e-6)


def test_the_cox_head_keeps_hazards_proportional():
    X, y, _ = weibull(1000)
    hazard = -np.log1p(-NeuralSurvival("cox").fit(X, y).predict_risk(X[:20], [0.1, 0.5, 2]))
    assert hazard / hazard[0] == pytest.approx(np.tile((hazard / hazard[0])[:, :1], 3), rel=1e-4)


@pytest.mark.parametrize("head", ["hazard", "deephit"])
def test_cross_entropy_and_a_raw_alpha_inflate_risks_and_the_default_mends_alpha(head):
    X, y, truth = weibull(3000)

    def ratio(time, **settings):
        return NeuralSurvival(head, members=1, **settings).fit(X, y).predict_risk(X, time).mean() / truth([time]).mean()

    assert ratio(0.2, loss="ce") > 2
    assert ratio(0.5, alpha=0.6, recalibrate=False) > 1.25
    assert ratio(0.5, alpha=0.6) == pytest.approx(1, abs=0.06)
    assert ratio(0.5, ranking=0.8) == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize(("rows", "size"), [(30, 1), (40, 6), (100, 0.3), (500, 1)])
def test_small_or_separated_samples_do_not_make_it_over_confident(rows, size):
    slopes, gains = [], []
    for seed in range(9):
        random = np.random.default_rng(seed)
        X = random.normal(size=(rows + 3000, 8))
        y = random.random(len(X)) < expit(size * X @ np.linspace(1, 0, 8))
        risk = NeuralRisk().fit(X[:rows], y[:rows]).predict_proba(X[rows:])[:, 1]
        assert 0 < risk.min() <= risk.max() < 1
        slopes.append(metrics.calibration_slope(y[rows:], risk).estimate)
        gains.append(metrics.compare(y[rows:], np.full(3000, y[:rows].mean()), risk, metric="log_loss").estimate)
    assert np.nanmedian(slopes) > 0.85
    assert np.nanmedian(slopes) < 1.15 or rows < 500
    assert np.mean(gains) > 0


@pytest.mark.parametrize("effect", [lambda X: X[:, 0] ** 2 - 1, lambda X: 1.5 * X[:, 0] * X[:, 1]])
def test_an_effect_with_no_linear_part_is_found(effect):
    random = np.random.default_rng(0)
    X = random.normal(size=(5000, 8))
    y = random.random(len(X)) < expit(effect(X))
    risk = NeuralRisk().fit(X[:2000], y[:2000]).predict_proba(X[2000:])[:, 1]
    assert metrics.auc(y[2000:], risk).estimate > metrics.auc(y[2000:], expit(effect(X[2000:]))).estimate - 0.03


def test_a_rare_flag_with_a_large_effect_is_not_shrunk_away():
    random = np.random.default_rng(0)
    X = np.column_stack([random.random(8000) < 0.01, random.normal(size=(8000, 8))])
    truth = expit(3 * X[:, 0] + 0.5 * X[:, 1] - 2)
    y, flagged = random.random(len(X)) < truth, X[:, 0] == 1
    assert NeuralRisk().fit(X, y).predict_proba(X[flagged])[:, 1].mean() == pytest.approx(y[flagged].mean(), abs=0.1)


def test_the_caller_s_precision_does_not_reach_the_fit(cohort):
    plain = NeuralRisk(members=1).fit(cohort[COLUMNS], cohort.death).predict_proba(cohort)
    with torch.autocast("cpu"):
        assert np.array_equal(NeuralRisk(members=1).fit(cohort[COLUMNS], cohort.death).predict_proba(cohort), plain)


def test_a_perfect_predictor_or_a_typing_error_makes_no_risk_certain():
    X = pd.DataFrame({"marker": [0, 1] * 20, "age": np.arange(40.0)})
    model = NeuralRisk().fit(X, X.marker)
    risk = model.predict_proba(X)[:, 1]
    assert 0.9 < risk[1::2].mean() < 0.995  # Firth's estimate is 20.5 / 21
    assert model.predict_proba(X.assign(age=1e12)) == pytest.approx(model.predict_proba(X.assign(age=39)))


def test_a_patient_s_rows_stay_together_so_that_noise_is_not_learnt():
    random = np.random.default_rng(0)
    patient = np.repeat(np.arange(200), 8)
    X, y, new = random.normal(size=(200, 20))[patient], (patient % 2), random.normal(size=(500, 20))
    assert NeuralRisk().fit(X, y, patient=patient).predict_proba(new)[:, 1].std() < 0.1
    assert NeuralRisk(epochs=20).fit(X, y).predict_proba(new)[:, 1].std() > 0.25


@pytest.mark.parametrize("head", ["hazard", "cox"])
def test_weights_count_patients(head):
    X, y, truth = weibull(3000)
    both = np.vstack([X, -X]), pd.concat([y, y.assign(time=y.time / 3)])  # the second half has the opposite effects
    model = NeuralSurvival(head, members=1).fit(*both, sample_weight=np.repeat([50, 0.5], 3000))
    assert np.abs(model.predict_risk(X, [0.5]) - truth([0.5])).mean() < 0.04


@pytest.mark.parametrize("head", HEADS)
def test_a_seed_repeats_a_fit_and_leaves_torch_as_it_was(head):
    X, y = timed_parts(rows=200)
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    with torch.no_grad():
        fits = [NeuralSurvival(head, members=2, epochs=5, random_state=seed).fit(X, y) for seed in (1, 1, 2)]
    first, again, other = (fit.predict(X) for fit in fits)
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert torch.equal(state, torch.get_rng_state())
    assert threads == torch.get_num_threads()
    assert np.array_equal(pickle.loads(pickle.dumps(fits[0])).predict(X), first)
    assert fits[0].predict(X[7:8]) == pytest.approx(first[7], abs=1e-6)


def test_units_and_the_names_of_levels_do_not_matter(cohort):
    X = cohort[COLUMNS]
    other = X.assign(age=X.age * 1e6 + 1e12, sex=X.sex.str.upper())
    risks = [NeuralRisk(members=1).fit(table, cohort.death).predict_proba(table) for table in (X, other)]
    assert risks[0] == pytest.approx(risks[1], abs=1e-4)


def test_training_stops_early_and_keeps_its_best_weights(cohort):
    history = NeuralRisk().fit(cohort[COLUMNS], cohort.death).history_
    assert history.epoch.max() < 50
    assert history.aside[history.kept].item() == pytest.approx(history.aside.min(), rel=2e-4)


def test_with_nothing_to_learn_everyone_gets_the_event_rate():
    X, y = np.ones((100, 2)), np.arange(100) < 30
    with pytest.warns(DataWarning, match="never did clearly better"):
        assert NeuralRisk().fit(X, y).predict_proba(X)[:, 1] == pytest.approx(0.3, abs=0.005)


@pytest.mark.parametrize("head", HEADS)
def test_divergence_names_the_step(head):
    with pytest.raises(FitError, match=r"diverged at step \d+.*learning_rate"):
        NeuralSurvival(head, learning_rate=1e6).fit(*timed_parts())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"head": "lstm"}, "no head 'lstm'.*'drsa'"),
        ({"members": 0}, "members should be a whole number from 1"),
        ({"width": 1.5}, "width should be a whole number"),
        ({"alpha": 1}, "alpha should be a number from 0"),
        ({"learning_rate": "fast"}, "learning_rate should be a number"),
        ({"head": "cox", "alpha": 0.4}, "takes no loss, alpha"),
        ({"loss": "ce", "recalibrate": True}, "never recalibrated"),
        ({"device": "cuda:99"}, "no device 'cuda:99' here"),
    ],
)
def test_a_wrong_setting_is_named(settings, message):
    with pytest.raises(DataError, match=message):
        NeuralSurvival(**settings).fit(*timed_parts())


def test_too_few_patients_are_refused():
    table = simulate(rows=40)
    with pytest.raises(FitError, match=r"needs 10 patients.*It has 4"):
        NeuralRisk().fit(table[COLUMNS], table.death, patient=np.arange(40) % 4)


@given(st.integers(10, 300), st.integers(1, 10), st.integers(1, 3), st.integers(0, 99))
def test_no_member_trains_on_a_patient_whom_it_sets_aside(patients, members, repeats, seed):
    patient = np.tile(np.arange(patients), repeats)
    split = Split.draw(np.random.default_rng(seed).integers(3, size=len(patient)), patient, members, seed)
    (aside, real), batches = split.aside(), Batches(split)
    seen = np.concatenate([batches.take(3, 100) for _ in range(3)])
    for member in range(members):
        trained, kept = set(patient[seen[:, member].ravel()]), set(patient[aside[member, real[member]]])
        assert kept
        assert trained == set(patient) - kept
    assert members < 5 or sorted(aside[real]) == list(range(len(patient)))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("head", HEADS)
def test_a_gpu_finds_the_same_risks_again(head):
    (X, y, truth), times = weibull(8000), [0.2, 0.8]
    first, again = (NeuralSurvival(head, device="cuda").fit(X, y).predict_risk(X, times) for _ in range(2))
    assert np.abs(first - truth(times)).mean() < 0.03
    assert first == pytest.approx(again, abs=1e-4)
