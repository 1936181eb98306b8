"""Metrics for time-to-event outcomes, against R, against counting by hand, and against other packages' faults."""

import json

import numpy as np
import pandas as pd
import pytest
from conftest import DATA
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.duration.hazard_regression import PHReg

from soundrisk import DataError, metrics
from soundrisk.endpoint import ByHorizon
from soundrisk.followup import as_followup
from soundrisk.metrics.cox import cox_slope

CASES = json.loads((DATA / "survival.json").read_text())["cases"]
seeds = st.integers(0, 10**6)


def case(name):
    table = pd.read_csv(DATA / CASES[name]["data"]).rename(columns={"cause": "event"})
    unit = name.rpartition("_")[2]
    return table.assign(time=table[unit]) if unit in ("year", "month") else table, CASES[name]["value"]


def outcome(time, event):
    return {"time": time, "event": event}


def near(expected, within=1e-8):
    return pytest.approx(expected, abs=within, rel=0)


def draw(seed, rows=None, causes=1, digits=1):
    """Tied times, a tied score, and each patient's true hazard."""
    random = np.random.default_rng(seed)
    rows = rows or random.integers(3, 90)
    hazard = np.exp(random.normal(size=rows).round(digits))
    ends = np.column_stack([random.exponential(2, rows), random.exponential(1 / hazard), random.exponential(3, rows)])
    ends = ends[:, : causes + 1]
    return pd.DataFrame(outcome(np.ceil(ends.min(axis=1) * 10**digits) / 10**digits, ends.argmin(axis=1))), hazard


@pytest.mark.parametrize("name", ["km_tiny", "km_lung", "km_gbsg"])
def test_kaplan_meier(name):
    y, r = case(name)
    curve, on_log = (metrics.kaplan_meier(y, r["time"], interval=scale) for scale in ("log-log", "log"))
    found = [curve.at_risk, curve.survival, curve.se, curve.low, curve.high, on_log.low, on_log.high]
    assert np.array(found) == near(np.array([r[key] for key in r if key != "time"]))
    other = metrics.aalen_johansen(y, r["time"])
    assert np.array([1 - other.risk, other.se, 1 - other.high]) == near(np.array(found)[1:4])


def test_median():
    y, r = case("km_median_lung")
    median = metrics.median_survival(y)
    assert [median.estimate, median.low, median.high] == list(r.values())
    assert "over half" in metrics.median_survival(outcome([1, 2, 3], [1, 0, 0])).reason


@pytest.mark.parametrize("name", ["censoring_km_tiny", "censoring_km_gbsg_year"])
def test_the_censoring_curve(name):
    y, r = case(name)
    assert as_followup(y).followed[1:7] == near(r["G"])


def test_aalen_johansen():
    y, r = case("aalen_johansen_mgus2")
    assert list(metrics.kaplan_meier(y, r["time"]).survival) == near(r["event_free"])
    for cause in 1, 2:
        curve = metrics.aalen_johansen(y, r["time"], cause=cause)
        assert [*curve.risk, *curve.se] == near(r[f"cif{cause}"] + r[f"cif{cause}_se"])


CONCORDANCES = {
    "harrell_tiny": ("risk_3", None),
    "uno_tiny": ("risk_3", 3),
    "harrell_lung": ("score", None),
    "harrell_lung_ecog_month": ("ecog", None),
    "uno_lung": ("score", 720),
    "harrell_lung_within_sex": ("score", None),
    "harrell_gbsg": ("score", None),
    "harrell_gbsg_1825": ("score", 1825),
    "uno_gbsg": ("score", 1825),
    "uno_gbsg_year": ("score", 5),
    "harrell_gbsg_rms": ("score", None),
}


@pytest.mark.parametrize("name", CONCORDANCES)
def test_concordance(name):
    (y, r), (score, horizon) = case(name), CONCORDANCES[name]
    site = y.female if "within" in name else None
    found = metrics.concordance(y, y[score], horizon=horizon, kind=name.partition("_")[0], site=site)
    assert [found.estimate, found.se] == near([r["c"], r["se"]])
    if "tied.x" in r:
        assert [found.concordant, found.discordant, found.tied] == near(
            [r["concordant"], r["discordant"], r["tied.x"]], 1e-5
        )


def by_counting(weight, order):
    """From each pair's weight, and 1, ½ or 0 for how it is ordered."""
    index = (weight * order).sum() / weight.sum()
    parts = weight * (order - index)
    return index, np.linalg.norm(parts.sum(axis=0) + parts.sum(axis=1)) / weight.sum()


def pair_weights(y, uno=False):
    time, event = y.time.to_numpy(), y.event.to_numpy()
    weight = 1 / as_followup(y).followed[as_followup(y).place] if uno else np.ones(len(y))
    outlasts = (time[:, None] < time) | ((time[:, None] == time) & (event != 1))
    return (event == 1)[:, None] * weight[:, None] * np.where(outlasts, weight[:, None], (event == 2) * weight)


@given(seeds, st.sampled_from(["harrell", "uno"]), st.sampled_from([1, 2]), st.booleans(), st.sampled_from([60, 1100]))
def test_concordance_counts_the_right_pairs(seed, kind, causes, within, rows):
    y, score = draw(seed, rows, causes, digits=1 + 5 * (seed % 2))
    site = np.arange(rows) % 3 * within
    found = metrics.concordance(y, score, kind=kind, site=site if within else None)
    expected = by_counting(
        pair_weights(y, kind == "uno") * (site[:, None] == site), np.sign(score[:, None] - score) / 2 + 0.5
    )
    assert [found.estimate, found.se] == near(expected)


@given(seeds, st.sampled_from([1, 2]), st.sampled_from([40, 2300]))
def test_antolini_compares_curves_at_the_earlier_event(seed, causes, rows):
    y, _ = draw(seed, rows, causes, digits=2)
    times, kinds = [0.3, 1, 2.5], np.random.default_rng(seed).exponential(size=(12, 3)).cumsum(axis=1)
    kind = np.arange(rows) % 12
    at_events = np.array([np.interp(y.time, [0, *times], [0, *own]) for own in kinds]).T[:, kind]
    order = np.sign(at_events.diagonal()[:, None] - at_events) / 2 + 0.5
    found = metrics.concordance(y, -np.expm1(-kinds[kind]), kind="antolini", times=times)
    assert [found.estimate, found.se] == near(by_counting(pair_weights(y) * (y.time <= 2.5).to_numpy()[:, None], order))


def test_antolini_is_harrell_where_curves_do_not_cross():
    y, r = case("harrell_lung_ecog_month")
    curves = 1 - np.exp(-np.outer(1 + y.ecog, [0.5, 1]))
    assert metrics.concordance(y, curves, kind="antolini", times=[10, 40]).estimate == near(r["c"])


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("auc_brier")])
def test_auc_and_brier(name):
    y, r = case(name)
    cause = int(name[-1]) if "cause" in name else 1
    for at, time in enumerate(r["time"]):
        risk = y[f"cif{cause}_{time}" if "cause" in name else f"risk_{time * (365 if 'year' in name else 1)}"]
        options = {"horizon": time, "cause": cause}
        auc, brier = (
            metric(y, risk, **options, conservative="known" in name) for metric in (metrics.auc, metrics.brier)
        )
        null = metrics.brier(y, np.full(len(y), metrics.aalen_johansen(y, time, cause=cause).risk[0]), **options)
        found = [auc.estimate, brier.estimate, null.estimate, metrics.scaled_brier(y, risk, **options).estimate]
        assert found == near([r[key][at] for key in ("auc", "brier", "null_brier", "ipa")])
        # R has another rule for ties inside the influence function, which shows where nearly all times are tied.
        tolerance = 1e-8 if "known" in name else 0.06 if "year" in name or "tiny" in name else 0.003
        assert [auc.se, brier.se] == pytest.approx([r["auc_se"][at], r["brier_se"][at]], rel=tolerance)


def test_integrated_brier():
    y, r = case("ibs_gbsg")
    times = 365 * np.arange(1, 6)
    assert metrics.integrated_brier(y, y.filter(like="risk_"), times).estimate == near(r["trapezoid"])


@given(seeds, st.sampled_from([1, 2]))
def test_the_integrated_brier_score_is_the_mean_of_the_single_ones(seed, causes):
    y, hazard = draw(seed, 50, causes)
    times = np.array([0.2, 0.6, 1]) * y.time.max()
    risk = 1 - np.exp(-np.outer(hazard, times))
    ends = [ByHorizon(as_followup(y), time) for time in times]
    losses = [end.influence(end.weight * (end.y - column) ** 2) for end, column in zip(ends, risk.T, strict=True)]
    mean, found = np.array([0.25, 0.5, 0.25]) @ losses, metrics.integrated_brier(y, risk, times)
    assert [found.estimate, found.se] == near([mean.mean(), mean.std(ddof=1) / 50**0.5])


def test_calibration_at_a_horizon():
    y, r = case("calibration_gbsg_1825")
    found = metrics.calibration(y, y.risk_1825, horizon=1825)
    figures = found.oe.estimate, found.oe.se / found.oe.estimate, found.slope.estimate, found.slope.se
    assert figures == near([r["oe"], r["log_oe_se"], r["cox_slope"], r["cox_slope_se"]], 1e-6)


@pytest.mark.parametrize("site", ["gbsg", "rotterdam"])
def test_a_cox_model_s_figures_at_the_other_cohort(site, reference):
    table = pd.read_csv(DATA / "breast2.csv")
    y = pd.DataFrame(outcome(table.time.clip(upper=1826), table.status * (table.time <= 1826)))
    X = pd.get_dummies(table[["age", "meno", "size", "hormon"]], drop_first=True).assign(grade=table.grade == 3)
    X, held = X.join(np.log1p(table[["nodes", "pgr", "er"]])).astype(float), table.cohort == site
    hazard = np.exp(X @ PHReg(y.time[~held], X[~held], y.event[~held], ties="efron").fit().params)
    baseline = 0
    for time, tied in hazard[~held & (y.event == 1)].groupby(y.time):
        baseline += (1 / (hazard[~held & (y.time >= time)].sum() - np.arange(len(tied)) * tied.mean())).sum()
    risk, r = 1 - np.exp(-baseline * hazard[held]), reference["survival_breast2_5y"][site]["values"]
    index, found = metrics.concordance(y[held], risk), metrics.calibration(y[held], risk, horizon=1826)
    figures = index.estimate, index.se, found.estimate, found.se, found.oe.estimate, found.oe.se / found.oe.estimate
    assert figures == near(
        [r[key] for key in ("harrell_c", "harrell_c_se", "slope", "slope_se", "oe", "log_oe_se")], 1e-6
    )


@given(seeds)
def test_the_slope_within_sites_is_a_stratified_cox_coefficient(seed):
    y, hazard = draw(seed, 150)
    site = np.random.default_rng(seed).integers(12, size=150)
    fit = PHReg(y.time, np.log(hazard), y.event * (y.time <= 1), strata=site, ties="efron").fit()
    found = cox_slope(ByHorizon(as_followup(y), 1), 1 - np.exp(-hazard / 50), site=site)
    assert [found.estimate, found.se] == near([fit.params[0], fit.bse[0]], 1e-5)


def test_the_slope_under_competing_risks_is_fine_and_gray_s():
    # In R: coxph(Surv(fgstart, fgstop, fgstatus) ~ x, finegray(...), weights = fgwt, robust = FALSE), cut at 120 months
    y, _ = case("auc_brier_mgus2_cause1")
    found = metrics.calibration_slope(y, y.cif1_120, horizon=120)
    assert [found.estimate, found.se] == near([1.033511344, 0.196248476], 1e-6)


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("gnd")])
def test_gnd(name):
    (y, r), horizon = case(name), int(name.rpartition("_")[2])
    found, published = (metrics.gnd_test(y, y[f"risk_{horizon}"], horizon=horizon, fitted=it) for it in (False, True))
    assert near(np.array(list(r["groups"].values()))) == found.groups.to_numpy().T
    assert [found.chi2, found.df, published.p, found.p] == near(list(r.values())[1:])


def test_gnd_flags_a_group_without_variance_and_refuses_too_few_events():
    y = outcome(np.arange(1.0, 41), np.arange(40) % 4 != 3)
    y["event"][:20] = True
    found = metrics.gnd_test(y, np.linspace(0.9, 0.1, 40), horizon=35, groups=2)
    assert (found.df, "1 of 2 groups" in found.reason) == (1, True)
    assert np.isnan(metrics.gnd_test(y, np.linspace(0.9, 0.1, 40), horizon=3).p)


def test_d_calibration():
    survival, y = np.array([0.95, 0.62, 0.3, 0.85, 0.45, 0.1]), outcome(np.arange(1, 7), [1, 1, 1, 0, 0, 0])
    found = metrics.d_calibration(y, 1 - survival, bins=4)
    assert [found.chi2, found.p] == near([0.245176357, 0.969986432])
    curves = 1 - survival[:, None] ** (np.array([2.5, 8]) / y["time"][:, None])
    assert metrics.d_calibration(y, curves, [2.5, 8], bins=4).chi2 == near(found.chi2)


def test_the_true_model_is_calibrated_under_competing_risks_and_errors_match_the_spread():
    def figures(seed):
        y, hazard = draw(seed, 500, causes=2, digits=6)
        risk, other = (it / (it + 1 / 3) * -np.expm1(-(it + 1 / 3)) for it in (hazard, hazard**0.5))
        noisy = other * np.random.default_rng(seed + 1000).uniform(0.5, 1, 500)
        found = [metric(y, risk, horizon=1) for metric in (metrics.oe, metrics.scaled_brier, metrics.log_loss)]
        found += [metrics.compare(y, risk, noisy, horizon=1, metric=name) for name in ("auc", "brier", "concordance")]
        return [[it.estimate, it.se] for it in found]

    estimates, errors = np.array([figures(seed) for seed in range(300)]).T
    assert estimates[0].mean() == near(1, 0.01)
    assert errors[1:].mean(axis=1) == pytest.approx(estimates[1:].std(axis=1), rel=0.12)
    y, hazard = draw(0, 40_000, causes=2, digits=6)
    risk = hazard / (hazard + 1 / 3) * -np.expm1(-(hazard + 1 / 3))
    assert metrics.ici(y, risk, horizon=1).estimate < 0.006
    assert metrics.gnd_test(y, risk, horizon=1).p > 0.01 > metrics.gnd_test(y, 1 - np.exp(-hazard), horizon=1).p


TIED = outcome([1, 2, 2, 3, 4], [1, 1, 0, 1, 0]), [0.9, 0.2, 0.5, 0.6, 0.3]
EDGE = outcome([2, 3, 5, 5], [1, 1, 0, 0])
PITFALLS = {
    "an event tied with a censoring: Uno": (lambda: metrics.concordance(*TIED, kind="uno", horizon=3.5), 0.675676),
    "an event tied with a censoring: Harrell": (lambda: metrics.concordance(*TIED), 0.625),
    "an event tied with a censoring: Brier": (lambda: metrics.brier(*TIED, horizon=3), 0.205),
    "a late row": (
        lambda: metrics.auc(outcome([1, 2, 3, 5, 5], [1, 0, 1, 1, 0]), [0.9, 0.5, 0.4, 0.6, 0.1], horizon=3),
        0.714286,
    ),
    "longer follow-up than in training": (
        lambda: metrics.brier(outcome([1, 3, 9], [1, 1, 0]), [0.8, 0.3, 0.1], horizon=2),
        0.046667,
    ),
    "a horizon before all times": (lambda: metrics.brier(EDGE, [0.1] * 4, horizon=1), 0.01),
    "a horizon at the end": (lambda: metrics.brier(EDGE, [0.8, 0.6, 0.3, 0.1], horizon=5), 0.075),
    "tied causes": (lambda: metrics.aalen_johansen(outcome([1, 1, 2, 2, 3], [1, 2, 1, 2, 0]), 2, cause=2).risk[0], 0.4),
    "a coarse grid": (lambda: metrics.aalen_johansen(outcome([1, 2, 3, 4], [2, 1, 1, 0]), [0, 4]).risk[1], 0.5),
    "an event at time 0": (lambda: metrics.aalen_johansen(outcome([0, 2, 3, 4], [1, 2, 1, 0]), [0, 4]).risk[1], 0.5),
    "times apart by rounding": (
        lambda: metrics.kaplan_meier(outcome([0.1 + 0.2, 0.3, 1], [1, 0, 0]), 0.5).survival[0],
        2 / 3,
    ),
    "a horizon apart by rounding": (
        lambda: metrics.kaplan_meier(outcome(np.float32([0.3, 1]), [1, 0]), 0.3).survival[0],
        0.5,
    ),
    "fractional horizons": (
        lambda: metrics.integrated_brier(outcome([1, 2, 3, 4], [1, 1, 1, 0]), np.full((4, 3), 0.5), [1.2, 1.7, 2.5]),
        0.25,
    ),
}


@pytest.mark.parametrize("name", PITFALLS)
def test_pitfall(name):
    found, expected = PITFALLS[name]
    assert float(found()) == near(expected, 1e-6)


def test_any_cause_and_what_is_no_cause():
    y = outcome([1, 2, 3, 4], [2, 1, 1, 0])
    assert metrics.aalen_johansen(y, 3, cause=None).risk[0] == near(0.75)
    assert metrics.oe(y, [0.75] * 4, horizon=3, cause=None).estimate == near(1)
    for cause in 0, "1":
        with pytest.raises(DataError, match="cause should be"):
            metrics.concordance(y, [1, 2, 3, 4], cause=cause)


def test_pairs_past_32_bits():
    found = metrics.concordance(outcome(np.arange(100_000), np.ones(100_000)), -np.arange(100_000))
    assert (found.estimate, found.concordant) == (1, 4_999_950_000)


def test_what_is_undefined_has_a_reason():
    assert "no two patients" in metrics.concordance(outcome([1, 2, 3], [0, 0, 1]), [1, 2, 3]).reason
    for metric in metrics.auc, metrics.brier, metrics.scaled_brier, metrics.oe, metrics.calibration, metrics.ici:
        found = metric(*TIED, horizon=4.5)
        assert (np.isnan(found.estimate), found.reason) == (True, "not estimable: follow-up ends before 4.5")


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (outcome([-1, 2, 4], [0, 1, 1]), r"'time' holds -1 in row 1 \(position 0\)"),
        (outcome([np.nan, 2, 4], [0, 1, 1]), "'time' is empty in row 1"),
        (outcome([1, 2, 3], [2, 1, 1]), "unclear which value is the event"),
        (outcome([1, 2, 3], [0, 1, 0.5]), "'event' holds 0.5 in row 3"),
        (outcome(pd.to_timedelta([1, 2, 3], "D"), [0, 1, 1]), "unit is unclear"),
        (outcome(pd.Series([1, 2, 3], list("abc")), pd.Series([0, 1, 1], list("cba"))), "unequal indexes"),
        (np.array([[1, 2], [0, 3], [1, 4]]), "unclear which part is the time"),
        (pd.DataFrame({"status": [0, 1, 1], "days": [1, 2, 3]}), "with 'event' and 'time'"),
    ],
)
def test_a_bad_outcome_is_named(y, message):
    with pytest.raises(DataError, match=message):
        metrics.brier(y, [0.1, 0.2, 0.3], horizon=2)


def test_risks_in_another_order_or_without_a_horizon_are_refused():
    y, _ = case("harrell_lung")
    with pytest.raises(DataError, match="unequal indexes"):
        metrics.concordance(y, y.score.sort_values())
    with pytest.raises(DataError, match="horizon=365"):
        metrics.auc(y, y.score)
    with pytest.raises(DataError, match="1 − survival"):
        metrics.integrated_brier(y, 1 - y.filter(like="risk_"), [180, 360, 720])


def test_other_forms_of_outcome_and_tensors():
    class Tensor:
        """Like torch's while it tracks gradients: no array until it is detached."""

        def __init__(self, values):
            self.numpy = lambda: np.array(values, dtype=float)

        detach = cpu = double = lambda self: self

    y, risk = TIED
    records = np.array(list(zip(y["event"], y["time"], strict=True)), dtype=[("dead", "?"), ("days", float)])
    for form in (
        records,
        pd.DataFrame({"Duration": y["time"], "event": y["event"]}),
        {k: Tensor(v) for k, v in y.items()},
    ):
        assert metrics.brier(form, Tensor(risk), horizon=3).estimate == near(0.205)
