"""Follow-up as two columns of dates."""

import numpy as np
import pandas as pd
import pytest
from conftest import timed, timed_cohort

import soundrisk
from soundrisk import DataError

TABLE = timed_cohort(300, 3)
START = pd.Series(pd.Timestamp("2011-01-01") + pd.to_timedelta(np.arange(300) * 5, "D"))
DATES = {"from": START, "to": START + pd.to_timedelta(TABLE.days, "D")}
OPTIONS = {"time": None, "start": "from", "end": "to"}


def dated(spell):
    spelled = {name: it.dt.strftime(spell) if isinstance(spell, str) else spell(it) for name, it in DATES.items()}
    return TABLE.drop(columns="days").assign(**spelled)


@pytest.fixture(scope="module")
def clean():
    return timed(TABLE).predictions


@pytest.mark.parametrize(
    "spell",
    [
        *("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%Y%m%d", "%d%b%Y", "%d-%b-%y", "%B %d, %Y"),
        *(
            "%Y-%m-%dT09:30:00+09:00",
            "%m/%d/%Y 1:30 PM",
            "%Y. %m. %d.",
            "%Y년 %m월 %d일",
            "%m/%d/%y",
            "%d%b%Y:10:00:00",
            "%Y-%m-%d 오후 3:00:00",
            "%d.%m.%Y 10.30",
        ),
        lambda it: (it - pd.Timestamp("1899-12-30")).dt.days,
    ],
)
def test_every_spelling_gives_the_days(spell, clean, tmp_path):
    dated(spell).to_csv(tmp_path / "a.csv", index=False)
    assert timed(tmp_path / "a.csv", **OPTIONS).predictions.equals(clean)


def test_a_workbook_s_dates_serve_and_a_saved_model_finds_them_again(clean, tmp_path):
    dated(lambda it: it).to_excel(path := tmp_path / "a.xlsx", index=False)
    found = timed(path, **OPTIONS)
    assert found.predictions.equals(clean)
    again = soundrisk.validate(path, outcome="status", saved=found.save(tmp_path / "out").parent)
    assert again.predictions.days.equals(clean.days)


def test_an_open_order_is_asked_about():
    table = dated("%d/%m/%Y")[(DATES["from"].dt.day <= 12) & (DATES["to"].dt.day <= 12)]
    with pytest.raises(
        DataError, match=r"(?s)Column 'from' holds '\d\d/\d\d/2011' in row \d.*--dates dmy.*--dates mdy"
    ):
        timed(table, **OPTIONS)
    assert list(timed(table, **OPTIONS, dates="dmy").predictions.days) == list(TABLE.days[table.index])


@pytest.mark.parametrize(
    "value",
    ["31/12/9999", "03/25/2015", "31/02/2015", "March", "2015", "2015-03", "2015-13-01", "31/12/2099", "01/01/1900"],
)
def test_what_is_no_date_is_named(value):
    table = dated("%d/%m/%Y")
    table.loc[6, "to"] = value
    with pytest.raises(DataError, match=f"'to' holds '{value}' in row 7"):
        timed(table, **OPTIONS)
    assert len(timed(table, **OPTIONS, missing={"to": value, "days": "NA"}).predictions) == 299


def test_dates_that_a_spreadsheet_half_converted_and_ends_for_events_alone_are_refused():
    swapped = dated(
        lambda it: it.map(lambda day: day.replace(month=day.day, day=day.month) if day.day <= 12 else f"{day:%d/%m/%Y}")
    )
    with pytest.raises(DataError, match="swapped their days and months"):
        timed(swapped, **OPTIONS)
    table = dated("%Y-%m-%d")
    with pytest.raises(DataError, match="last contact"):
        timed(table.assign(to=table.to.where(table.status == 1)), **OPTIONS)
