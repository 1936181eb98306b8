import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.special import expit, logit
from scipy.stats import norm
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score
from statsmodels.discrete.discrete_model import Logit
lazy from scipy.optimize import minimize

from soundrisk import DataError, metrics
from soundrisk.pooling import random_intercepts

seeds = st.integers(0, 10**6)


def sample(seed, rows=200, digits=6, centre=-0.5, spread=1.5):
    random = np.random.default_rng(seed)
    risk = expit(random.normal(centre, spread, rows)).round(digits).clip(1e-6, 1 - 1e-6)
    return (random.random(rows) < risk).astype(int), risk


@given(seeds, st.sampled_from([1, 2, 6]))
def test_scores_agree_with_scikit_learn_and_statsmodels(seed, digits):
    y, risk = sample(seed, digits=digits)
    assert metrics.auc(y, risk).estimate == pytest.approx(roc_auc_score(y, risk), abs=1e-12)
    assert metrics.brier(y, risk).estimate == pytest.approx(brier_score_loss(y, risk))
    assert metrics.log_loss(y, risk).estimate == pytest.approx(log_loss(y, risk))
    peer = sm.Logit(y, sm.add_constant(logit(risk))).fit(disp=False)
    found = metrics.calibration(y, risk)
    assert [found.joint_intercept.estimate, found.estimate, found.se] == pytest.approx(
        [*peer.params, peer.bse[1]], abs=1e-6
    )


@given(seeds)
def test_within_site_auc_counts_same_site_pairs(seed):
    y, risk = sample(seed, rows=80, digits=1)
    site = np.random.default_rng(seed).integers(9, size=80)
    pairs = (y[:, None] > y) & (site[:, None] == site)
    right = (risk[:, None] > risk) + 0.5 * (risk[:, None] == risk)
    assert metrics.auc_within_site(y, risk, site).estimate == pytest.approx(right[pairs].mean())


@given(seeds, st.sampled_from([(-0.5, 1.5), (-6, 2), (5, 2)]))
def test_loess_equals_a_weighted_fit_at_each_point(seed, shape):
    y, risk = sample(seed, 120, 12, *shape)
    smooth = []
    for point in risk:
        distance = np.abs(risk - point) / np.sort(np.abs(risk - point))[89]
        weight = np.clip(1 - distance**3, 0, None) ** 3
        smooth.append(np.polyfit((risk - point) / np.ptp(risk[weight > 0]), y, 2, w=np.sqrt(weight))[-1])
    assert metrics.ici(y, risk).estimate == pytest.approx(np.abs(smooth - risk).mean(), abs=1e-6)


@pytest.mark.parametrize("values", [[0.2], [0.1, 0.5], [0.1] * 5 + [0.5], [0.1, 0.3, 0.5]])
def test_a_coarse_score_is_smoothed_to_each_value_s_event_rate(values):
    random = np.random.default_rng(0)
    risk = random.choice(values, 500)
    y = random.random(500) < risk
    curve = metrics.calibration_curve(y, risk)
    assert curve.observed.to_numpy() == pytest.approx([y[risk == value].mean() for value in np.unique(risk)], abs=1e-6)


def test_intervals_cover_the_truth():
    covered = []
    for seed in range(400):
        y, risk = sample(seed, rows=500)
        calibration, curve = metrics.calibration(y, risk), metrics.calibration_curve(y, risk, points=5).iloc[2]
        truths = (calibration.slope, 1), (calibration.citl, 0), (curve, curve.risk)
        covered.append([found.low <= truth <= found.high for found, truth in truths])
    assert np.mean(covered, axis=0) == pytest.approx(0.95, abs=0.03)


def test_random_intercepts_maximise_the_integrated_likelihood():
    random = np.random.default_rng(1)
    site, offset = np.repeat(np.arange(25), 8), random.normal(-1, 1, 200)
    y = (random.random(200) < expit(offset + 0.3 + random.normal(0, 1.2, 25)[site])).astype(float)

    def loss(parameters):
        def density(z, rows):
            return np.prod(expit((2 * y[rows] - 1) * (offset[rows] + parameters @ [1, z]))) * norm.pdf(z)

        return -sum(np.log(quad(density, -8, 8, (site == index,))[0]) for index in range(25))

    (found,) = random_intercepts(np.ones((1, 200)), y, offset, site)
    best = minimize(loss, [found.mean + 0.05, found.tau + 0.05], method="SLSQP", tol=1e-9)
    assert [found.mean, found.tau] == pytest.approx(best.x, abs=1e-3)


def test_citl_and_the_joint_intercept_are_named_apart():
    y, risk = sample(0, rows=5000, centre=-2)
    found = metrics.calibration(y, expit(2 * logit(risk)))
    assert found.joint_intercept.estimate == pytest.approx(0, abs=0.15)
    assert found.citl.estimate > 0.5
    assert expit(2 * logit(risk) + found.citl.estimate).sum() == pytest.approx(y.sum())


def test_risks_of_0_and_1_keep_their_rows():
    y, risk = sample(0)
    risk[:6] = [0, 0, 0, 1, 1, 1]
    y[:6] = [0, 0, 1, 1, 1, 1]
    found = metrics.calibration(y, risk)
    assert found.clipped == 6
    assert found.oe.estimate == y.sum() / risk.sum()
    assert np.isfinite([found.estimate, found.citl.estimate, metrics.log_loss(y, risk).estimate]).all()
    assert found.estimate < metrics.calibration_slope(y[6:], risk[6:]).estimate - 0.1


def test_noise_averages_an_auc_of_one_half():
    random = np.random.default_rng(0)
    areas = [metrics.auc(np.arange(20) % 2, random.random(20)).estimate for _ in range(2000)]
    assert np.mean(areas) == pytest.approx(0.5, abs=0.01)


def test_delong_interval_on_more_pairs_than_32_bits_hold():
    y = np.arange(144_720) % 2
    found = metrics.auc(y, np.random.default_rng(0).normal(y))
    assert found.low < norm.cdf(0.5**0.5) < found.high
    assert found.se == pytest.approx(0.00124, abs=5e-5)  # Hanley and McNeil's formula


def test_one_event_has_an_auc_and_no_interval():
    found = metrics.auc([0, 0, 0, 1], [0.1, 0.2, 0.5, 0.4])
    assert found.estimate == pytest.approx(2 / 3)
    assert np.isnan([found.low, found.high]).all()
    assert "two patients" in found.reason


def test_perfect_ranking_is_exactly_one_and_has_no_slope():
    risk = np.linspace(0.01, 0.99, 999)
    assert metrics.auc(risk > 0.3, risk).estimate == 1
    slope = metrics.calibration_slope(risk > 0.3, risk)
    assert np.isnan(slope.estimate)
    assert "separate" in slope.reason


@pytest.mark.parametrize("metric", [metrics.auc, metrics.calibration, metrics.citl, metrics.scaled_brier])
def test_no_events_is_undefined_with_a_reason(metric):
    found = metric([0, 0, 0], [0.1, 0.2, 0.3])
    assert np.isnan(found.estimate)
    assert "same outcome" in found.reason


@pytest.mark.parametrize(
    ("y", "risk", "message"),
    [
        ([1, 2], [0.1, 0.2], "y holds 2 in row 2"),
        ([0, np.nan], [0.1, 0.2], "y holds nan in row 2"),
        ([0, 1], [10, 20], "row 1.*percentages"),
        ([0, 1], [0.1, np.nan], "missing in row 2"),
        ([0, 1], [0.1], "2 rows and risk has 1"),
        ([0, 1], [[0.9, 0.1], [0.8, 0.2]], "pass the second"),
    ],
)
def test_bad_input(y, risk, message):
    with pytest.raises(DataError, match=message):
        metrics.brier(y, risk)


@pytest.mark.parametrize(("spread", "slope"), [(1, 1), (4, 0.2), (0.01, 1), (1, 8), (1, 60)])
def test_a_large_cohort_s_recalibration_is_that_of_a_regression_on_every_row(spread, slope):
    random = np.random.default_rng(0)
    x = random.normal(0, spread, 8000)
    y = (random.logistic(size=8000) < slope * x - 1) * 1
    found = metrics.calibration(y, expit(x))
    line, level = (Logit(y, *it).fit(disp=0, tol=1e-12) for it in ([np.c_[x, np.ones(8000)]], [np.ones(8000), x]))
    assert [found.estimate, found.se] == pytest.approx([line.params[0], line.bse[0]], rel=1e-6)
    assert [found.citl.estimate, found.citl.se] == pytest.approx([level.params[0], level.bse[0]], rel=1e-6)


def test_the_ici_of_very_many_risks_is_that_of_the_exact_curve(monkeypatch):
    random = np.random.default_rng(0)
    risk = expit(random.normal(-3, 1.5, 60_000))
    y = random.random(60_000) < risk**0.9
    found = metrics.ici(y, risk)
    monkeypatch.setattr(metrics.smoothing, "MOST_EXACT", 60_000)
    assert found.estimate == pytest.approx(metrics.ici(y, risk).estimate, abs=1e-7)
