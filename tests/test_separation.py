"""The separation check against linear programmes, its place in a study, and the reproduced experiments."""

import html
import json
import re

import numpy as np
import pandas as pd
import pytest
from conftest import DATA, figure, outside, quick, simulate, warned
lazy from scipy.optimize import linprog

import soundrisk
from soundrisk import FitError, LogisticRisk, check_separation
from soundrisk.analyses import ratios
from soundrisk.reproduce import separation

COLUMNS = ["age", "marker", "sex", "stage"]


def random_table(seed):
    random = np.random.default_rng(seed)
    rows, columns = random.integers(6, 400 if seed % 10 == 0 else 40), random.integers(1, 6)
    kinds = [
        lambda: random.normal(size=rows).round(2),
        lambda: random.integers(0, 4, rows),
        lambda: random.random(rows) < random.choice([2 / rows, 0.2, 0.5]),
    ]
    X = np.column_stack([kinds[random.integers(3)]() for _ in range(columns)]).astype(float)
    return X, (X @ random.normal(0, 1.5, columns) + random.logistic(size=rows) > 0).astype(int)


def sparse_table(seed):
    """Many patients alike but for their outcome, which is hard on an active-set method."""
    random = np.random.default_rng(seed)
    shape = random.integers(8, 300), random.integers(1, 9)
    X = random.integers(0, random.integers(2, 4), shape) * (
        random.random(shape) < random.choice([0.05, 0.3, 1], shape[1])
    )
    return X, (X @ random.normal(0, 3, shape[1]) + random.logistic(size=shape[0]) > 0).astype(int)


def by_linear_programmes(X, y):
    """The perfectly predicted rows and each term's fate."""
    signed = np.column_stack([np.ones(len(y)), X]) * (2 * y - 1)[:, None]
    rows, terms = signed.shape
    bounds = [(None, None)] * terms + [(0, 1)] * rows
    gains = linprog(np.r_[np.zeros(terms), -np.ones(rows)], np.c_[-signed, np.eye(rows)], np.zeros(rows), bounds=bounds)
    perfect = np.flatnonzero(gains.x[terms:] > 0.5)

    def reaches(direction):
        return perfect.size > 0 and linprog(-direction, -signed, np.zeros(rows), bounds=(-1, 1)).fun < -1e-7

    names = {(False, False): "finite", (True, False): "+inf", (False, True): "-inf", (True, True): "undetermined"}
    return perfect, [names[reaches(axis), reaches(-axis)] for axis in np.eye(terms)]


def test_the_check_agrees_with_linear_programmes_on_random_tables():
    kinds = []
    for X, y in [*map(random_table, range(1300)), *map(sparse_table, [*range(100), 1573, 3662])]:
        if np.ptp(y) and np.linalg.matrix_rank(X - X[0]) == X.shape[1]:
            found, (rows, fates) = check_separation(X, y), by_linear_programmes(X, y)
            assert (list(found.rows), list(found.terms.values())) == (list(rows), fates)
            assert found.kind == {0: "none", len(y): "complete"}.get(len(rows), "quasi")
            kinds.append(found.kind)
    assert len(kinds) >= 1000
    assert min(map(kinds.count, ["none", "quasi", "complete"])) > 100


def test_firth_always_converges_with_rare_predictors_whose_patients_all_have_the_event():
    for random in map(np.random.default_rng, range(150)):
        x = random.normal(size=(200, 2))
        y = (random.logistic(size=200) < x[:, 0] / 3 - 1) * 1
        rare = [np.isin(range(200), random.choice(np.flatnonzero(y), size, replace=False)) for size in (3, 8)]
        assert (np.abs(LogisticRisk("firth").fit(np.column_stack([x, *rare]), y).coef_) < 6).all()


def test_a_planted_level_is_found_among_many_coarse_columns():
    for random in map(np.random.default_rng, range(40)):
        X = random.random((3000, 25)) < random.choice([0.01, 0.1, 0.5], 25)
        y = random.random(3000) < 0.2
        rows = np.sort(random.choice(np.flatnonzero(y), 2, replace=False))
        found = check_separation(np.column_stack([X, np.isin(range(3000), rows)]), y)
        assert (set(rows) <= set(found.rows), found.terms["x25"]) == (True, "+inf")


def test_a_level_and_a_threshold_in_plain_words():
    X = pd.DataFrame({"ward": list("AAAABBBBCCC"), "age": [50, 61, 70, 55, 66, 52, 71, 58, 49, 77, 60]})
    found = check_separation(X, [0, 1, 0, 1, 0, 1, 1, 0, 0, 0, 0])
    assert "None of the 3 patients whose 'ward' is 'C' had the event." in str(found)
    assert (list(found.rows), found.terms["ward=C"], found.terms["age"]) == ([8, 9, 10], "-inf", "finite")
    assert "All 3 patients whose 'age' is over 68 had the event." in str(check_separation(X[["age"]], X.age > 68))


def section(study, name, folder):
    page = study.save(folder).read_text()
    text = re.sub(r"<svg.*?</svg>|<[^>]*>", " ", page[page.index(f'<section id="{name}"') :].partition("</section>")[0])
    return " ".join(html.unescape(text).split())


@pytest.fixture
def fold_separated():
    """Only site S1 has events among the patients with a stent."""
    table = simulate()
    stent = (table.index < 90) & ((table.death == 0) | (table.site == "S1"))
    return table.assign(stent=np.where(stent, "yes", "no"))


def test_separation_in_one_fold_is_told_with_its_counts(fold_separated, tmp_path):
    text = section(quick(fold_separated), "separation", tmp_path)
    patients = ((fold_separated.stent == "yes") & (fold_separated.site != "S1")).sum()
    assert "The whole cohort has no separation." in text
    assert "separated in 1 of the 5 folds" in text
    assert f"Without S1: none of the {patients} patients whose 'stent' is 'yes' had the event." in text


def test_the_comparison_is_that_of_a_study_of_both_models(fold_separated, tmp_path):
    both = quick(fold_separated, model=["linear", "linear:method=ml"])
    assert warned(both, "method=ml", "1 fold", "25 steps")
    text = section(quick(fold_separated), "separation", tmp_path)
    slopes = both.metrics.query("scope == 'pooled' and metric == 'slope'").estimate
    for name, slope in zip(["Ridge (the default)", "Plain maximum likelihood"], slopes, strict=True):
        assert f"{name} {slope:.2f} (" in text


def test_a_saved_maximum_likelihood_model_is_never_a_stopped_one(fold_separated):
    study = quick(fold_separated, model="linear:method=ml")
    assert not np.isfinite(figure(study, "site", "brier", "S1").estimate)
    assert warned(study, "No fit without 'S1'", "method=firth")
    with pytest.raises(FitError, match=r"'stent' is 'yes'.*method=firth"):
        quick(fold_separated[fold_separated.site != "S1"], model="linear:method=ml")


def test_a_small_separated_group_is_told_in_full_only_off_the_page(cohort, tmp_path):
    cohort.loc[cohort.index[cohort.death == 1][:3], "stage"] = "Rare syndrome"
    text = section(quick(cohort), "separation", tmp_path)
    assert "A rare value of 'stage' goes with one outcome only (3 patients)." in text
    assert "Rare syndrome" not in (tmp_path / "report.html").read_text()
    exact = json.loads((tmp_path / "study.json").read_text())["separation"]["cohort"]
    assert "All 3 patients whose 'stage' is 'Rare syndrome' had the event." in exact


def test_the_report_s_odds_ratios_are_firth_s_with_the_site(cohort, tmp_path):
    text = section(quick(cohort), "ratios", tmp_path)
    X = cohort[["site", *COLUMNS]].assign(
        age=cohort.age / 5, stage=pd.Categorical(cohort.stage, ["None", "early", "late"])
    )
    summary = LogisticRisk("firth", indicators=True).fit(X, cohort.death).summary()
    late = cohort[cohort.stage == "late"]
    for label, term in ("age per 5", "age"), (f"late {late.death.sum()} / {len(late)}", "stage=late"):
        assert "{} {:.2f} ({:.2f} to {:.2f})".format(label, *summary.loc[term].filter(like="odds_ratio")) in text


def test_a_site_confounds_an_odds_ratio_no_more():
    path = outside("validation/data/ist.csv.gz")
    columns = "RCT,AGE,SEX,RCONSC,RDELAY,RSBP,RSLEEP,RATRIAL,RVISINF,RHEP24,RASP3,STYPE,RXASP,RXHEP"
    columns += "".join(f",RDEF{number}" for number in range(1, 9))
    found = {}
    for site in "COUNTRY", None:
        study = quick(path, outcome="dead_or_dep", site=site, predictors=columns)
        found[site] = ratios.adjusted_ratios(study._findings.cohort).predictors[0].lines[1].estimate
    assert found == pytest.approx({None: 0.55, "COUNTRY": 0.86}, abs=0.01)


def test_small_sites_are_adjusted_for_one_by_one(tmp_path):
    random = np.random.default_rng(0)
    site = np.arange(800) // 8
    drug, death = (random.random(800) < np.where(site % 2, 0.8, 0.2) for _ in range(2))
    table = pd.DataFrame({"site": site, "drug": drug * 1, "death": death * 1})
    (line,) = ratios.adjusted_ratios(quick(table)._findings.cohort).exact
    assert line["low"] < 1 < line["high"] < 2


def test_a_group_under_ten_has_no_ratio_on_the_page_and_a_small_site_no_story(cohort, tmp_path):
    cohort["hiv"] = (cohort.death.cumsum() <= 2) * cohort.death
    cohort["drug"] = ((1 - cohort.death).cumsum() <= 12) * (1 - cohort.death)
    cohort.loc[cohort.index[cohort.death == 1][-1], ["site", "drug"]] = "Clinic", 1
    study = quick(cohort)
    assert "hiv 0 reference 1 under 10 patients" in section(study, "ratios", tmp_path)
    assert "Without one small fold: a value of 'drug' goes with one outcome only." in section(
        study, "separation", tmp_path
    )


def test_filled_gaps_thresholds_and_clashing_names_are_told_truly():
    ward = pd.DataFrame({"ward": [*"AAAABBB", *[None] * 5]})
    assert "the 9 patients whose 'ward' is 'A' or missing" in str(check_separation(ward, np.isin(range(12), [4, 6])))
    x = np.array([[-7.3, -1.1, 0, 0, 0, 1, 2, 3, 5.9]]).T
    assert "All 4 patients whose 'x0' is over 0 had" in str(check_separation(x, [0, 0, 0, 1, 0, 1, 1, 1, 1]))
    clash = pd.DataFrame({"a": list("xyxyxyxy"), "a=y": [1, 5, 2, 3, 7, 4, 4, 6]})
    assert len(check_separation(clash, [0, 0, 1, 1, 0, 1, 1, 0]).summary()) == 3


def test_a_tie_between_two_maxima_is_noted():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"x": [2, -2, *random.normal(size=198)], "rare": np.arange(200) < 2})
    y = np.append([1, 0], 1.5 * X.x[2:] + random.logistic(size=198) > 1)
    assert "a second maximum fits about as well" in LogisticRisk("firth").fit(X, y).summary().note["rare"]


def test_a_large_model_says_that_its_intervals_are_wald_s(cohort, tmp_path, monkeypatch):
    monkeypatch.setattr(ratios, "MOST_WORK", 0)
    assert "intervals and tests are Wald’s" in section(quick(cohort), "ratios", tmp_path)


def test_a_wide_table_has_neither_odds_ratios_nor_maximum_likelihood(tmp_path):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 70))).add_prefix("gene")
    study = quick(simulate(60).join(noise))
    assert "are too many for 60 rows" in section(study, "ratios", tmp_path)
    assert "it was not tried" in section(study, "separation", tmp_path)


def test_firth_from_the_command_line_to_new_patients(cohort, command, tmp_path):
    cohort.assign(months=12 * cohort.age).to_csv(tmp_path / "cohort.csv", index=False)
    options = "--outcome", "death", "--site", "site", "--bootstrap", 3, "--model", "linear:method=firth"
    code, printed, _ = command("study", tmp_path / "cohort.csv", *options, "--out", tmp_path / "out")
    assert (code, "'months' (which follows from 'age')" in " ".join(printed.split())) == (0, True)
    expected = LogisticRisk("firth").fit(cohort[COLUMNS], cohort.death)
    risks = soundrisk.predict(tmp_path / "out", cohort.dropna().assign(months=12 * cohort.age)).risk
    assert risks.to_numpy() == pytest.approx(expected.predict_proba(cohort.dropna())[:, 1], abs=1e-6)


def test_the_reproduced_plane_matches_r(command, tmp_path):
    code, printed, _ = command("reproduce", "separation", "--repeats", 1, "--out", tmp_path)
    assert (code, "9,824 (0.8)" in printed, len(list(tmp_path.glob("figures/*.svg")))) == (0, True, 9)
    slopes, cases = pd.read_csv(tmp_path / "slopes.csv"), json.loads((DATA / "logistic.json").read_text())["cases"]
    assert list(slopes.misclassified) == [165, 39, 0]
    assert (slopes.ml_slope.is_monotonic_increasing, slopes.ml_t.is_monotonic_decreasing) == (True, True)
    expected = [cases[f"toy_{regime}"]["firth"]["coef"][1] for regime in ("many", "few", "separated")]
    assert list(slopes.firth) == pytest.approx(expected, rel=1e-3)  # R read the points rounded


def test_an_experiment_never_replaces_a_study(cohort, command, tmp_path):
    before = quick(cohort).save(tmp_path).read_bytes()
    assert command("reproduce", "separation", "--out", tmp_path)[0] == 1
    assert (tmp_path / "report.html").read_bytes() == before


def test_in_small_samples_the_default_is_calibrated_and_firth_covers():
    samples = separation.simulate(repeats=12, seed=1)
    medians = samples.groupby("events_per_variable").median()
    assert medians.ridge_slope.between(0.9, 1.1).all()
    assert (medians.ml_slope < 0.95).all()
    assert 0.93 < samples.coverage.mean() < 0.97
