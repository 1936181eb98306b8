"""The calculator in the page, driven in a browser."""

import numpy as np
import pytest
from conftest import quick, simulate, timed, timed_cohort

import soundrisk

LEVELS = {"None": "<b>", "early": "</script>", "late": "a \"&amp;\" 'b' \u2028"}
STUDIES = {
    "ridge": (simulate, quick),
    "firth": (simulate, lambda table: quick(table, model="linear:method=firth")),
    "times": (timed_cohort, lambda table: timed(table, horizon=[100, 365.25])),
    "competing": (
        lambda: timed_cohort(competing=True),
        lambda table: timed(table, competing=2, model="linear:link=logit"),
    ),
}


@pytest.mark.parametrize("name", STUDIES)
def test_it_equals_predict(name, browser, tmp_path):
    make, run = STUDIES[name]
    table = make().replace({"stage": LEVELS}).rename(columns={"age": "</script><i>age"})
    study, page = run(table), browser.new_page()
    page.goto(study.save(tmp_path).as_uri())
    names = page.locator("#calculator label span").all_inner_texts()
    new = table[names][:12].copy()
    new.iloc[0, 0] = 140
    new = new.mask(np.arange(12)[:, None] == 1 + np.arange(len(names)))
    found = []
    for patient in new.to_numpy():
        for field, value in zip(page.locator("#calculator :is(input, select)").all(), patient, strict=True):
            if field.evaluate("it => it.tagName") == "SELECT":
                field.select_option(label="(missing)" if value != value else value.strip())
            else:
                field.fill("" if value != value else str(value))
        found.append([float(it.get_attribute("data-risk")) for it in page.locator("output").all()])
        assert ("Outside" in page.locator("[role=status]").inner_text()) == (len(found) == 1)
    with pytest.warns(soundrisk.DataWarning):
        expected = soundrisk.predict(tmp_path, new)
    assert np.transpose(found).ravel() == pytest.approx(expected.risk.to_numpy(), abs=1e-9)
    assert page.locator("#calculator :is(b, i)").count() == 0
    page.close()
