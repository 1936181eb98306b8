"""What the audit stops, drops, leaves out and warns of."""

import shlex

import numpy as np
import pandas as pd
import pytest
from conftest import HEART, quick, simulate, warned
from hypothesis import given
from hypothesis import strategies as st

import soundrisk
from soundrisk import DataError


def same(first, second):
    return first.predictions.risk.to_numpy() == pytest.approx(second.predictions.risk.to_numpy(), abs=1e-9)


def put(table, column, rows, value):
    return table.assign(**{column: table[column].astype(object).mask(table.index.isin(rows), value)})


def used(study):
    return list(study.model.feature_names_in_)


def test_one_message_asks_everything_and_its_options_settle_it(command, tmp_path):
    arguments = (
        "study",
        HEART,
        "--outcome",
        "disease",
        "--site",
        "hospital",
        "--bootstrap",
        "0",
        "--out",
        tmp_path / "out",
    )
    status, _, message = command(*arguments)
    assert status == 1
    assert "'num' looks like a leak" in message
    assert "'chol' holds 0 in 172 rows (the first is row 598)" in message
    assert "oldpeak" not in message
    assert not list(tmp_path.iterdir())
    assert command(*arguments, *shlex.split(message.splitlines()[-1]))[0] == 0


@pytest.mark.parametrize(
    "coding", [(False, True), ("no", "YES"), ("FALSE", "true"), (" No ", "Yes"), (0.0, 1.0), ("0", "1")]
)
def test_outcomes_that_need_no_event(cohort, coding):
    assert same(quick(cohort.assign(death=cohort.death.map(dict(enumerate(coding))))), quick(cohort))


@pytest.mark.parametrize(("coding", "event"), [((1, 2), 2), (("Alive", "Dead"), "dead"), ((1, 0), 0)])
def test_other_outcomes_need_their_event(cohort, coding, event):
    coded = cohort.assign(death=cohort.death.map(dict(enumerate(coding))))
    assert same(quick(coded, event=event), quick(cohort))
    if event:
        with pytest.raises(DataError, match=rf"Which is the event\?\s+If '{coding[1]}': --event {coding[1]}"):
            quick(coded)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: put(t, "death", [599], 212), {}, "Row 600 holds '212'(.|\n)*--missing death=212"),
        (lambda t: t.assign(death=0), {}, "only holds '0'"),
        (lambda t: t.assign(death=np.nan), {}, "empty in every row"),
        (lambda t: t, {"outcome": "age"}, "Name a yes/no column"),
        (lambda t: t, {"event": "dead"}, "never holds 'dead'"),
        (lambda t: t, {"outcome": "deaht"}, "Did you mean 'death'"),
        (lambda t: t, {"predictors": "age,death"}, "two roles"),
        (lambda t: t, {"predictors": "age", "exclude": "sex"}, "not both"),
        (lambda t: t, {"missing": "weight=0"}, "no column 'weight' \\(named in --missing"),
        (lambda t: t, {"recode": "age=3"}, "COLUMN:OLD=NEW"),
        (lambda t: t, {"bootstrap": -1}, "--bootstrap takes"),
        (lambda t: t[:0], {}, "no rows"),
        (lambda t: t[["site", "death"]], {}, "No column is left"),
        (lambda t: t.assign(site=t.index), {}, "name it with --id"),
        (
            lambda t: put(t, "age", [6], "> 89"),
            {},
            "'age' looks numeric, but row 7 holds '> 89'(.|\n)*--recode 'age:> 89=89'",
        ),
        (lambda t: put(t, "age", [6], "#####"), {}, "row 7 holds '#####'(.|\n)*--missing"),
        (lambda t: t.assign(age="$" + t.age.astype("str")), {}, "'age' looks numeric"),
        (lambda t: put(t, "age", [6], np.inf), {}, "'age' holds inf in row 7"),
        (lambda t: put(t, "stage", [8], "LATE."), {}, "'late', and 'LATE.' in row 9"),
        (lambda t: t.assign(day="2020-01-31"), {"predictors": "age,day"}, "'day' holds dates"),
        (lambda t: pd.concat([t, t.age], axis=1), {}, "Columns 2 and 7 are both named 'age'"),
    ],
)
def test_bad_input_names_its_place(cohort, change, options, message):
    with pytest.raises(DataError, match=message):
        quick(change(cohort), **options)


def test_rows_without_outcome_or_site_are_dropped_counted_and_keep_their_numbers(cohort):
    study = quick(put(put(put(cohort, "death", [0, 1], "  "), "site", [5], None), "age", [0], "total"))
    assert same(study, quick(cohort.drop([0, 1, 5])))
    assert list(study.predictions.row[:4]) == [3, 4, 5, 7]
    assert warned(study, "2 rows with no outcome")
    assert warned(study, "1 row with no site")


def test_a_site_called_na_can_be_kept(cohort):
    cohort["site"] = cohort.site.replace("S1", "NA")
    assert warned(quick(cohort), "--keep site=NA")
    assert len(quick(cohort, keep={"site": "NA"}).predictions) == len(cohort)


@pytest.mark.parametrize("word", ["   ", "NA_NA", "[Not Available]", "n/a", "?", "#DIV/0!"])
def test_words_for_missing(cohort, word):
    gaps = put(put(cohort, "stage", range(30), None), "age", range(20, 40), None)
    assert same(quick(gaps.fillna({"stage": word, "age": word})), quick(gaps))


@pytest.mark.parametrize(("code", "rows"), [(0, 30), (-1, 30), (-9, 1), (99, 30), (999, 1)])
def test_a_likely_missing_code_stops_the_run_until_settled(cohort, code, rows):
    cohort["age"] = cohort.age.clip(35, 85)
    coded = put(cohort, "age", range(10, 10 + rows), code)
    with pytest.raises(DataError, match=rf"'age' holds {code} in {rows} rows? \(the first is row 11\)"):
        quick(coded)
    as_gap = quick(put(cohort, "age", range(10, 10 + rows), None))
    assert same(quick(coded, missing={"age": code}), as_gap)
    assert same(quick(coded, missing=code), as_gap)
    assert not same(quick(coded, keep=f"age={code}"), as_gap)


@given(st.integers(0, 10**6))
def test_ordinary_columns_raise_no_question(seed):
    random, table = np.random.default_rng(seed), simulate(300, seed=seed)
    table = table.assign(
        count=random.poisson(2, 300),
        sign=random.integers(-1, 2, 300),
        dose=random.choice([0, 50, 100], 300),
        change=random.normal(0, 3, 300).round(),
        depression=random.exponential(1, 300).round(1) * (random.random(300) < 0.6),
        saturation=np.minimum(random.normal(96, 3, 300).round(), 99),
    )
    assert len(used(quick(table))) == 10


def test_case_and_spaces_merge_levels_but_not_genotypes(cohort):
    messy = cohort.assign(sex=cohort.sex.where(cohort.index % 4 > 0, cohort.sex.str.upper() + " "))
    assert same(quick(messy.rename(columns=lambda name: f" {name.upper()}")), quick(cohort))
    genes = cohort.assign(stage=cohort.stage.map({"None": "AA", "early": "Aa", "late": "aa"}))
    assert same(quick(genes), quick(cohort))


def test_recode_and_categorical(cohort):
    assert same(
        quick(put(cohort, "age", [3], "> 89"), recode={"age": {"> 89": 90}}), quick(put(cohort, "age", [3], 90))
    )
    coded = cohort.assign(stage=cohort.stage.map({"None": 3, "early": 1, "late": 2}))
    assert same(quick(coded, categorical="stage"), quick(cohort))


def test_ids_site_codes_dates_and_free_text_are_left_out_and_listed(cohort):
    extra = {
        "number": np.random.default_rng(0).permutation(600),
        "note": [f"seen by team {row % 400}" for row in cohort.index],
        "ward": cohort.site.str[1].astype(int) * 10 + cohort.index % 2,
        "admitted": pd.date_range("2020-01-01", periods=3).repeat(200).strftime("%d/%m/%Y"),
    }
    study = quick(cohort.assign(**extra))
    assert used(study) == ["age", "marker", "sex", "stage"]
    assert all(warned(study, "Left out", f"'{name}'") for name in extra)
    trusted = quick(cohort.assign(**extra), predictors=["age", "number", "ward"])
    assert used(trusted) == ["age", "number", "ward"]
    assert warned(trusted, "'ward' was used as asked")


@pytest.mark.parametrize(
    "leak",
    [
        lambda t: -t.death + t.age / 1000,
        lambda t: np.where(t.death, "morgue", t.stage),
        lambda t: t.age.where(t.death == 1),
    ],
)
def test_a_leak_stops_the_run_unless_it_is_named(cohort, leak):
    cohort["later"] = leak(cohort)
    with pytest.raises(DataError, match=r"'later' looks like a leak(.|\n)*--exclude later"):
        quick(cohort)
    assert warned(quick(cohort, predictors="age,later"), "'later' was used as asked")


def test_many_small_levels_are_no_leak():
    table = simulate(2000, shifts=-3.5)
    assert "code" in used(quick(table.assign(code=[f"d{row // 7}" for row in table.index])))


def test_a_large_pure_level_and_an_extreme_value_are_warned_of(cohort):
    study = quick(
        put(cohort, "marker", [4], 5000.0).assign(icu=np.where(cohort.death & (cohort.index < 200), "died", "left"))
    )
    assert warned(study, "'icu' is 'died' had the event")
    assert warned(study, "'marker' has a few extreme values", "Row 5 holds 5000")


def test_the_user_s_table_is_not_changed(cohort):
    before = cohort.copy()
    soundrisk.study(cohort, outcome="death", site="site", missing={"age": 60}, recode="sex:Male=M", bootstrap=2)
    assert cohort.equals(before)


@pytest.mark.parametrize("mark", [",", "."])
def test_round_thousands_stay_thousands(cohort, mark):
    plain = cohort.assign(age=(cohort.age.round() * 500).astype(int))
    written = plain.assign(age=plain.age.map(lambda value: f"{value:,}".replace(",", mark)))
    assert same(quick(written, thousands=mark), quick(plain))


@pytest.mark.parametrize("name", ["patient_id", "Subject", "MRN", "uniquepid"])
@pytest.mark.parametrize("label", [int, "MRN{}".format])
def test_a_repeated_patient_id_must_be_declared(cohort, name, label):
    cohort[name] = (cohort.index // 12).map(label)
    with pytest.raises(DataError, match=f"50 values in 600 rows(.|\n)*--id {name}"):
        quick(cohort)
    assert name not in used(quick(cohort, id=name, ids_within_site=True))
    with pytest.raises(soundrisk.FitError, match="--ids-within-site"):
        quick(cohort, id=name)


def test_other_ids_with_repeats_are_no_predictors_and_never_named_in_the_report(tmp_path):
    table = simulate(1200)
    study = quick(table.assign(family_id=table.index // 12, chart=[f"MRN{row // 12}" for row in table.index]))
    assert warned(study, "Left out 'family_id'", "--id")
    assert "MRN" not in study.save(tmp_path).read_text()


@given(st.integers(0, 10**6))
def test_a_measurement_whose_values_happen_to_differ_is_no_id(seed):
    random = np.random.default_rng(seed)
    bnp = pd.Series(random.lognormal(7.5, 1.2, 400).round()).where(random.random(400) < 0.15)
    assert "bnp" in used(quick(simulate(400).assign(bnp=bnp)))


@pytest.mark.parametrize(("code", "others"), [(9, [1, 2, 3, 4, 5]), (888, range(60, 100)), (999.9, range(60, 100))])
def test_other_usual_missing_codes(cohort, code, others):
    cohort["score"] = np.where(cohort.index % 7, np.resize(others, 600), code)
    with pytest.raises(DataError, match=f"--missing score={code}"):
        quick(cohort)
    assert "score" in used(quick(cohort, keep={"score": code}))


@pytest.mark.parametrize("values", [[19450312, 19601130, 19720101], ["2020-03", "2021-11"], ["14:30", "09:05"]])
def test_other_spellings_of_dates_and_times(cohort, values):
    assert warned(quick(cohort.assign(when=np.resize(values, 600))), "Left out 'when'", "dates")


def test_a_kept_level_called_na_reaches_the_model(cohort):
    renamed = cohort.assign(stage=cohort.stage.replace("late", "NA"))
    model, expected = quick(renamed, keep={"stage": "NA"}).model, quick(cohort).model.predict_proba(cohort)[:, 1]
    assert model.predict_proba(renamed)[:, 1] == pytest.approx(expected)
    assert soundrisk.predict(model, renamed).risk.to_numpy() == pytest.approx(expected)


def test_a_site_that_has_no_outcomes_is_named(cohort):
    assert warned(quick(cohort.assign(death=cohort.death.mask(cohort.site == "S2"))), "No row is left at 'S2'")


def test_a_mistyped_keyword(cohort):
    with pytest.raises(TypeError, match=r"no keyword 'sites'\. Did you mean 'site'"):
        quick(cohort, sites="site")
