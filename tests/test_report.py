"""The page, as text and in a browser."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest
from conftest import DATA, LUNG_OPTIONS, figure, quick, simulate, timed, timed_cohort
from sklearn.ensemble import RandomForestClassifier

import soundrisk

HOSTILE = ["<script>alert(1)</script>", '"><img src=x>', "$x^2$ & {{ 7*7 }}", "서울대학교병원", "</svg></style>"]


def hostile():
    table = simulate()
    table["site"] = table.site.map(dict(zip(sorted(set(table.site)), HOSTILE, strict=True)))
    table["stage"] = table.stage.map(dict(zip(sorted(set(table.stage)), HOSTILE, strict=False)))
    return quick(table.rename(columns={"age": "<b>age</b> $", "death": "<i>death"}), outcome="<i>death")


STUDIES = {
    "networks": lambda: quick(
        simulate(), model=["neural:objective=irm,modules=2", "neural:members=1,width=8,depth=1,dropout=0.5"]
    ),
    "186 sites": lambda: quick(simulate(2500, sites=186, shifts=-1.2)),
    "70 large sites": lambda: quick(simulate(7000, sites=70)),
    "two pooled sites": lambda: soundrisk.study(
        DATA / "indo_rct.csv", outcome="outcome", event="1_yes", site="site", bootstrap=5
    ),
    "no site": lambda: quick(simulate(), site=None, model=["linear", "linear:method=ml"], bootstrap=5),
    "twelve patients": lambda: quick(simulate(12, sites=3), bootstrap=5),
    "a failed fold": lambda: quick(simulate().assign(death=lambda table: table.death * (table.site == "S1"))),
    "a forest": lambda: quick(simulate(), model=RandomForestClassifier(5, random_state=0)),
    "lung": lambda: soundrisk.study(DATA / "lung.csv", **LUNG_OPTIONS | {"horizon": [180, 365.25]}, bootstrap=5),
    "competing causes": lambda: timed(
        timed_cohort(competing=True).rename(columns={"days": "<b>days"}), time="<b>days", competing=2
    ),
    "times without a site": lambda: timed(
        timed_cohort(25), site=None, model=["linear:method=firth", "linear"], bootstrap=5
    ),
    "hostile names": hostile,
}


@pytest.fixture(scope="module", params=["heart", *STUDIES])
def report(request, heart_study, tmp_path_factory):
    study = heart_study if request.param == "heart" else STUDIES[request.param]()
    return study, study.save(tmp_path_factory.mktemp("report"))


def test_every_chart_is_valid_svg_and_no_figure_prints_as_nan(report):
    study, path = report
    for chart in path.parent.glob("figures/*.svg"):
        assert ElementTree.parse(chart).getroot().tag.endswith("svg")
    assert not re.search(r"\b(nan|inf)\b", path.read_text() + repr(study))


def test_the_page_is_offline_inert_and_fits_a_phone_and_paper(report, browser):
    study, path = report
    page = browser.new_page(viewport={"width": 360, "height": 700})
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(path.as_uri())
    assert (requests, complaints) == ([path.as_uri()], [])
    assert page.locator("img, h1 *, svg b").count() == 0
    assert page.locator("script").count() == 2 * page.locator("#calculator").count()
    assert page.locator("h2").count() >= 18
    assert page.evaluate("[...document.links].filter(it => !document.querySelector(it.hash)).length") == 0
    assert page.locator("#summary .headline").all_inner_texts() == [verdict.headline for verdict in study.verdicts]
    assert page.locator("svg").count() == len(list(path.parent.glob("figures/*.svg")))
    sites = list(study.metrics.query("scope == 'site'").group.unique()) * len(study.verdicts)
    assert [name.removesuffix(" †") for name in page.locator(".sites tbody th").all_inner_texts()] == sites
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    ids = page.evaluate("[...document.querySelectorAll('[id]')].map(it => it.id)")
    assert len(ids) == len(set(ids))
    clipped = """[...document.querySelectorAll('svg text')].filter(text => {
        const box = text.getBoundingClientRect(), frame = text.closest('svg').getBoundingClientRect();
        return box.left < frame.left - 1 || box.right > frame.right + 1 }).map(text => text.textContent)"""
    assert page.evaluate(clipped) == []
    page.set_viewport_size({"width": 688, "height": 1000})  # A4 less its margins
    page.emulate_media(media="print")
    assert page.evaluate("document.documentElement.scrollWidth") <= 688
    page.close()


def test_the_page_quotes_the_metrics_table(heart_study, tmp_path):
    page = heart_study.save(tmp_path).read_text()
    for metric in "auc", "oe":
        pooled = figure(heart_study, "pooled", metric)
        assert f"95% CI {pooled.low:.2f} to {pooled.high:.2f}" in page
        assert f"New site: {pooled.prediction_low:.2f} to {pooled.prediction_high:.2f}" in page
    assert "against\n  0.7468 for the training event rate" in page


def test_the_invented_patient_s_risk_is_the_model_s(cohort, tmp_path):
    study = quick(cohort)
    patient = cohort[:1].assign(
        age=round(cohort.age.median()), marker=round(cohort.marker.median(), 1), sex="Male", stage="None"
    )
    assert f"<td>{study.model.predict_proba(patient)[0, 1]:.1%}</td>" in study.save(tmp_path).read_text()


def test_no_patient_or_small_group_is_on_show(cohort, tmp_path):
    cohort["patient"] = [f"MRN{row}" for row in cohort.index]
    cohort.loc[:2, "site"] = "Clinic"
    cohort.loc[[10, 20], "stage"] = "Rare syndrome"
    cohort.loc[30, "marker"] = 4321.987
    page = quick(cohort, id="patient").save(tmp_path).read_text()
    assert not re.search(r"MRN|Rare syndrome|4321\.9|Row 31", page)
    patients = page[page.index('id="patients"') : page.index('id="model"')]
    assert "Clinic" not in patients
    assert "2 smallest sites" in patients
    assert re.search(r"Clinic</th>\s*<td>3</td>\s*<td[^>]*>under 10 patients", page)


def test_table_one_by_site(heart_study, tmp_path):
    page = heart_study.save(tmp_path).read_text()
    chol = re.search(r"chol, median \(IQR\)(.*?)fbs", page, re.DOTALL)[1]
    cells = np.reshape(re.findall(r"<td>(.*?)</td>", chol), (2, 5))
    assert list(cells[:, 1]) == ["241 (211 to 275)", "0 (0%)"]  # Cleveland
    assert list(cells[:, 3]) == ["–", "123 (100%)"]  # Switzerland


def test_a_notebook_shows_the_report(heart_study):
    assert heart_study._repr_html_().startswith("<iframe")
    assert heart_study.verdict.headline in heart_study._repr_html_()
