"""Against R. The calls are in data/validation.json."""

import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import DATA, HEART, HEART_OPTIONS, figure, outside
from scipy.special import logit

import soundrisk
from soundrisk import metrics
from soundrisk.cohort import read_cohort
from soundrisk.estimate import Z95
from soundrisk.pooling import pool
from soundrisk.settings import Mends, Reading, Roles
from soundrisk.validation import HeldOut, score

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
import cohorts

SETS = ["heart4", "indo", "ist", "gusto"]


def close(expected, tolerance=1e-6):
    return pytest.approx(expected, abs=tolerance, rel=0)


@pytest.fixture(scope="module")
def risks():
    return pd.read_csv(outside("validation/validation_predictions.csv.gz"), dtype={"site": str})


def scores_of(table):
    cohort = read_cohort(table, Roles(outcome="y", site="site", predictors=["p"]), Mends(), Reading())
    return score(cohort, *cohort.endpoints, HeldOut(table.p.to_numpy(), None, {}, {}, {}, {}), cohort.site.codes)


def benchmark_cohort(name):
    if name in ("heart4", "indo", "opt"):
        return cohorts.load(name, HEART.parent if name == "heart4" else DATA)
    return cohorts.load(name, outside("validation/data"))


def check_group(rows, expected):
    auc, calibration = metrics.auc(rows.y, rows.p), metrics.calibration(rows.y, rows.p)
    slope, citl, oe = calibration.slope, calibration.citl, calibration.oe
    found = {
        "auc": auc.estimate,
        "auc_var": auc.se**2,
        "auc_ci_wald": np.clip([auc.estimate - Z95 * auc.se, auc.estimate + Z95 * auc.se], 0, 1),
        "auc_ci_logit": [auc.low, auc.high],
        "slope": slope.estimate,
        "slope_se": slope.se,
        "slope_ci": [slope.low, slope.high],
        "joint_intercept": calibration.joint_intercept.estimate,
        "citl": citl.estimate,
        "citl_se": citl.se,
        "citl_ci": [citl.low, citl.high],
        "oe": oe.estimate,
        "log_oe_se": oe.se / oe.estimate,
        "oe_ci": [oe.low, oe.high],
        "brier": metrics.brier(rows.y, rows.p).estimate,
        "brier_scaled": metrics.scaled_brier(rows.y, rows.p).estimate,
        "log_loss": metrics.log_loss(rows.y, rows.p).estimate,
    }
    for name, value in found.items():
        assert value == close(expected[name]), name
    for name, smoother in ("ici_loess_direct", "loess"), ("ici_lowess_exact", "lowess"):
        if name in expected:
            error = metrics.ici(rows.y, rows.p, smoother=smoother)
            assert [error.estimate, error.e50, error.e90, error.emax] == close(list(expected[name].values()), 1e-8)
    if "net_benefit" in expected:
        curve = metrics.net_benefit(rows.y, rows.p, expected["t"])
        assert [*curve.net_benefit, *curve.treat_all] == close(
            expected["net_benefit"] + expected["net_benefit_all"], 1e-8
        )
    if "paired_delong" in expected:
        change, paired = metrics.compare(rows.y, rows.p2, rows.p), expected["paired_delong"]
        assert [change.z, change.p, change.low, change.high] == close(
            [paired["z"], paired["p_value"], *paired["diff_ci"]]
        )


@pytest.mark.parametrize("name", SETS)
def test_metrics_over_all_rows_and_at_each_site(name, risks, reference):
    rows, expected = risks[risks.set == name], reference["sets"][name]
    check_group(rows, expected["all_rows"])
    for site, own in rows.groupby("site"):
        if site not in expected["not_pooled"]:
            check_group(own, expected["sites"][site])
    within = metrics.auc_within_site(rows.y, rows.p, rows.site)
    assert within.estimate == close(reference["auc_within_site"]["values"][name], 1e-8)
    for smoother in "loess", "lowess":  # R interpolates these
        interpolated = expected["all_rows"][f"ici_{smoother}_default"]["ici"]
        assert metrics.ici(rows.y, rows.p, smoother=smoother).estimate == close(interpolated, 2e-3)


def test_tied_risks(risks, reference):
    rows = risks[risks.set == "heart4"]
    check_group(
        rows.assign(**{name: (np.floor(10 * rows[name]) + 0.5) / 10 for name in ("p", "p2")}), reference["ties"]
    )


@pytest.mark.parametrize("name", SETS)
def test_site_rows_and_their_pooling(name, risks, reference):
    scores, expected = scores_of(risks[risks.set == name]), reference["sets"][name]
    for site, figures in scores.sites.items():
        own = expected["sites"][site]
        assert (figures["auc"].rows, figures["auc"].events) == (own["n"], own["events"])
        for metric in "auc", "slope", "citl", "oe", "expected", "brier", "log_loss":
            assert figures[metric].estimate == close(own[metric]) if own[metric] is not None else figures[metric].note
    assert sorted(site for site, own in scores.sites.items() if not own["auc"].known) == expected["not_pooled"]
    if name == "indo":
        assert scores.across.figures == {}  # two sites are not pooled
        return
    for metric, key, forward in (
        ("auc", "logit_auc", logit),
        ("slope", "slope", np.array),
        ("citl", "citl", np.array),
        ("oe", "log_oe", np.log),
    ):
        found, pooled = scores.across.figures[metric], expected["pooled"][key]
        limits = [found.estimate, found.low, found.high, found.prediction_low, found.prediction_high]
        assert forward(limits) == close([pooled["mu"], *pooled["ci_hk_floor"], *pooled["pi_k2_floor"]])
        assert (found.sites, found.tau**2) == close((pooled["k"], pooled["tau2"]))


def check_pooled(found, expected):
    assert [found.mean, found.tau**2, found.q] == close([expected["mu"], expected["tau2"], expected["q"]])
    assert [found.se, found.i2] == close([max(expected["se_hk"], expected["se_plain"]), expected["i2"]])
    assert found.interval == close(expected["ci_hk_floor"])
    assert found.prediction == close(expected["pi_k2_floor"]) if expected["pi_k2"] else np.isnan(found.prediction).all()


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize("metric", ["slope", "citl"])
def test_pooling_of_given_estimates(name, metric, reference):
    sites = [site for site in reference["sets"][name]["sites"].values() if site[metric] is not None]
    found = pool([site[metric] for site in sites], [site[f"{metric}_se"] ** 2 for site in sites])
    check_pooled(found, reference["sets"][name]["pooled"][metric])


def test_pooling_of_sites_that_agree_keeps_its_floor(reference):
    expected = reference["pool_tau2_zero"]
    check_pooled(pool(expected["yi"], expected["vi"]), expected)


def test_one_stage_model_where_most_sites_are_tiny(reference):
    table = pd.read_csv(outside("validation/data/eicu_demo.csv")).dropna(subset="hospitaldischargestatus")
    table = table.assign(
        y=table.hospitaldischargestatus == "Expired", p=table.predictedhospitalmortality, site=table.hospitalid
    )
    scores, expected = scores_of(table.loc[table.p > 0, ["y", "p", "site"]]), reference["many_tiny_sites"]["values"]
    citl = scores.across.figures["citl"]
    assert (scores.across.method, citl.sites, citl.rows) == ("one-stage", expected["sites"], expected["n"])
    assert [citl.estimate, citl.tau] == close([expected["citl_one_stage"], expected["tau"]], 1e-3)
    assert (citl.high - citl.estimate) / 1.973771 == close(expected["citl_one_stage_se"], 1e-3)  # t with 173 degrees
    assert scores.across.figures["auc"].estimate == close(expected["auc_within_site"])
    assert scores.overall["oe"].estimate == close(expected["oe_all_rows"])
    assert scores.across.figures["oe"].estimate == close(expected["oe_all_rows"], 0.02)  # two stages would give 1.40


@pytest.mark.parametrize("name", ["heart4", "gusto", "ist"])
def test_maximum_likelihood_study_and_its_optimism(name, reference):
    study = soundrisk.study(benchmark_cohort(name), outcome="y", site="site", model="linear:method=ml")
    for metric in "auc", "slope", "citl", "brier", "log_loss":
        assert figure(study, "overall", metric).estimate == close(reference["sets"][name]["all_rows"][metric], 1e-5)
    expected = reference["optimism_200"][name]
    assert figure(study, "apparent", "auc").estimate == close(expected["auc_apparent"], 1e-4)
    for metric, error in expected["mc_se"].items():
        assert figure(study, "corrected", metric).estimate == close(expected[metric], 4 * np.sqrt(2) * error)


@pytest.mark.parametrize(
    ("name", "most"),
    [("heart4", 0.482), ("gusto", 0.2007), ("ist", 0.5424), ("eicu", 0.244), ("indo", 0.436), ("opt", 0.395)],
)
def test_held_out_log_loss_of_the_default(name, most):
    study = soundrisk.study(benchmark_cohort(name), outcome="y", site="site", bootstrap=0)
    assert figure(study, "overall", "log_loss").estimate <= most


def test_the_raw_file_gives_what_the_cleaned_table_gives():
    raw = soundrisk.study(HEART, **HEART_OPTIONS, bootstrap=0)
    cleaned = soundrisk.study(benchmark_cohort("heart4"), outcome="y", site="site", bootstrap=0)
    assert raw.predictions.risk.to_numpy() == close(cleaned.predictions.risk.to_numpy(), 1e-9)


def test_sample_sizes(reference):
    names = {
        "csrsquared": "r2",
        "nagrsquared": "nagelkerke",
        "cstatistic": "auc",
        "timepoint": "horizon",
        "meanfup": "follow_up",
    }
    for case in reference["sample_size"]:
        given = {names.get(name, name): float(it) for name, it in re.findall(r"(\w+)=([\d.]+)", case["call"])}
        found, expected = soundrisk.sample_size(**given), case["n_by_criterion"]
        # With times, pmsampsize takes a whole number of events in 10,000 patients.
        assert found.largest_r2 == close(case["max_r2"], 1e-4 if "rate" in given else 1e-8)
        assert found.r2 == close(case["r2_cs"], 1e-3)
        if "auc" in given:  # pmsampsize simulates this R², and these are from exact integration
            expected = [615, 660, 221]
        elif given.pop("nagelkerke", None):  # it rounds this one
            found = soundrisk.sample_size(**given, r2=case["r2_cs"])
        assert (list(found.criteria.values())[:2], found.patients) == (expected[:2], max(expected))
        assert "rate" in given or list(found.criteria.values()) == expected
