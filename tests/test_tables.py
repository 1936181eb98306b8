"""Files as people save them give the result of the clean table, or a message."""

import warnings

import openpyxl
import pandas as pd
import pyreadstat
import pytest
from conftest import quick, simulate

import soundrisk
from soundrisk import DataError
from soundrisk.settings import Reading
from soundrisk.tables import read_table
from soundrisk.text import tidy

TABLE = simulate(200).assign(patient=lambda table: [f"{row:05}" for row in table.index])
CSV = TABLE.to_csv(index=False)
EUROPEAN = TABLE.to_csv(index=False, sep=";", decimal=",")


@pytest.fixture(scope="module")
def clean():
    return quick(TABLE, id="patient").predictions


def check(path, clean, **options):
    found = quick(path, id="patient", **options).predictions
    assert found.risk.to_numpy() == pytest.approx(clean.risk.to_numpy(), abs=1e-9)
    assert list(found.row) == list(clean.row)
    assert list(found.iloc[:, 1]) == list(clean.patient)
    return found


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        EUROPEAN,
        TABLE.to_csv(index=False, sep="\t"),
        TABLE.to_csv(index=False, sep="|"),
        TABLE.to_csv(index=False, decimal=","),
        TABLE.to_csv(na_rep="NA", quoting=2),
        TABLE[TABLE.columns[::-1]].to_csv(index=False),
        CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        CSV.replace(",", ", "),
        CSV.replace("\n", ",\n"),
        CSV.replace("\n", ",\n").replace(",\n", "\n", 1),
        CSV.replace("\n", "\n,,,,,,\n\n", 5),
        CSV.upper(),
        "Study of death by site, exported 2026-01-05\n\n" + CSV,
        "Outcome,death,,,,,\n,,,,,,\n" + CSV + "\nSource: the registry\n",
        "sep=;\n" + EUROPEAN,
    ],
    ids=range(17),
)
def test_text_layouts(tmp_path, clean, text):
    (tmp_path / "cohort.csv").write_bytes(text.encode())
    check(tmp_path / "cohort.csv", clean)


@pytest.mark.parametrize(
    ("encoding", "site"),
    [
        ("utf-8", "Zürich"),
        ("utf-8-sig", "Zürich"),
        ("utf-16", "서울"),
        ("cp949", "서울대학교병원"),
        ("cp1252", "Zürich"),
        ("cp1252", "São João"),
        ("cp1252", "Tromsø"),
        ("cp1252", "Décédé"),
        ("cp1252", "5 °C"),
        ("cp1252", "King’s"),
        ("cp1252", "ng/µL"),
        ("cp949", "남"),
        ("cp949", "≥65"),
        ("utf-8", "°C"),
    ],
)
def test_encodings(tmp_path, clean, encoding, site):
    (tmp_path / "cohort.csv").write_bytes(CSV.replace("S1", site).encode(encoding))
    assert check(tmp_path / "cohort.csv", clean).site[0] == tidy(site)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_does_not_spoil_a_quoted_first_name(tmp_path, encoding):
    (tmp_path / "cohort.csv").write_bytes('"age, years",death\n60,1\n'.encode(encoding))
    for reading in Reading(), Reading(encoding=encoding.removesuffix("-sig")):
        assert read_table(tmp_path / "cohort.csv", reading, names=["death"]).names == ["age, years", "death"]


@pytest.mark.parametrize(
    "name", ["a.csv.gz", "a.csv.bz2", "a.csv.xz", "a.zip", "a.xlsx", "a.parquet", "a.dta", "a.sav", "a.xpt"]
)
def test_formats(tmp_path, clean, name):
    path = tmp_path / name
    writers = {
        ".xlsx": lambda: TABLE.to_excel(path, index=False),
        ".parquet": lambda: TABLE.set_index("patient").to_parquet(path),
        ".dta": lambda: pyreadstat.write_dta(TABLE, path),
        ".sav": lambda: pyreadstat.write_sav(TABLE, path),
        ".xpt": lambda: pyreadstat.write_xport(TABLE, path),
    }
    writers.get(path.suffix, lambda: TABLE.to_csv(path, index=False))()
    check(path, clean)


def test_a_workbook_s_table_is_found_on_a_later_sheet_below_a_title(tmp_path, clean):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"variable": TABLE.columns, "meaning": "see protocol"}).to_excel(book, sheet_name="Codes")
        TABLE.to_excel(book, sheet_name="Data", index=False, startrow=3, startcol=1)
        book.sheets["Data"]["A1"] = "Registry extract"
    check(tmp_path / "a.xlsx", clean)


def test_two_sheets_with_the_table_need_a_choice(tmp_path, clean):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        TABLE[:50].to_excel(book, sheet_name="Pilot", index=False)
        TABLE.to_excel(book, sheet_name="All", index=False)
    with pytest.raises(DataError, match=r"'Pilot' and 'All'.*--sheet"):
        quick(tmp_path / "a.xlsx")
    check(tmp_path / "a.xlsx", clean, sheet="all")


@pytest.mark.parametrize("event", [None, "Died"])
def test_labelled_values_and_declared_missing_codes(tmp_path, clean, event):
    coded = TABLE.assign(stage=TABLE.stage.map({"None": 7, "early": 1, "late": 2}), marker=TABLE.marker.fillna(88))
    labels = {"stage": {7: "None", 1: "early", 2: "late"}, "death": {0: "Alive", 1: "Died"}, "age": {999: "not asked"}}
    pyreadstat.write_sav(coded, tmp_path / "a.sav", variable_value_labels=labels, missing_ranges={"marker": [88]})
    check(tmp_path / "a.sav", clean, event=event)
    model = quick(tmp_path / "a.sav", id="patient").model
    assert "stage=late" in model.term_names_
    assert soundrisk.predict(model, tmp_path / "a.sav").risk.equals(soundrisk.predict(model, TABLE).risk)


@pytest.mark.parametrize(("sep", "mark"), [(",", ","), (";", "."), (";", ",")])
def test_a_mark_that_may_set_thousands_apart_is_asked_about(tmp_path, sep, mark):
    whole = TABLE.drop(columns=["marker", "patient"]).assign(age=(TABLE.age * 20).round().astype(int))
    whole.assign(age=[f"{age:,}".replace(",", mark) for age in whole.age]).to_csv(
        tmp_path / "a.csv", sep=sep, index=False
    )
    with pytest.raises(
        DataError, match=rf"'age' looks numeric, but row 1(.|\n)*--thousands {mark}(.|\n)*--decimal {mark}"
    ):
        quick(tmp_path / "a.csv")
    assert quick(tmp_path / "a.csv", thousands=mark).model.summary().equals(quick(whole).model.summary())


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "\n\n", "is empty"),
        ("a.csv", "site,death\n", "no rows"),
        ("a.csv", "a,b\n1,2\n", "no column 'death'.*The columns are: a, b"),
        (
            "a.csv",
            "title\nsite,age,death\nA,1,0\nA,1,5,0\n",
            "Line 4 of 'a.csv' has 4 cells, but the header on line 2 has 3",
        ),
        ("a.csv", "site,age,death\nA,1,5,0\nA,1,6,1\n", "Line 2 of 'a.csv' has 4 cells"),
        ("a.csv", 'site,age,death\nA,1,0\n"B,2,1\nB,3,0\n', "Line 3 of 'a.csv' opens a quote"),
        *((name, CSV, "could not be read") for name in ("a.xlsx", "a.csv.gz", "a.dta", "a.sas7bdat", "a.parquet")),
    ],
    ids=range(12),
)
def test_unreadable_files(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(DataError, match=message):
        quick(tmp_path / name)


def test_no_such_file():
    with pytest.raises(DataError, match=r"no file 'nowhere\.csv'"):
        quick("nowhere.csv")


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
@pytest.mark.parametrize("label", ["Total", None])
def test_a_row_of_totals_is_asked_about_and_notes_go_by_themselves(tmp_path, name, label):
    table = simulate(100)
    below = pd.DataFrame([{"site": label, **table.sum(numeric_only=True)}, {"site": "Source: the registry"}])
    whole, path = pd.concat([table, below]), tmp_path / name
    (whole.to_csv if name == "a.csv" else whole.to_excel)(path, index=False)
    model = quick(table).model
    with pytest.raises(DataError, match=r"(?s)Row 101 .* totals.*--skip-last 2"):
        soundrisk.predict(model, path)
    assert soundrisk.predict(model, path, skip_last=2).risk.equals(soundrisk.predict(model, table).risk)


def test_a_level_called_total_is_no_row_of_totals(tmp_path):
    table = simulate(100).replace({"stage": {"late": "Total"}}).sort_values("stage", key=lambda it: it == "Total")
    table[table.columns[::-1]].drop(columns="death").assign(death=table.death).to_csv(tmp_path / "a.csv", index=False)
    assert len(quick(tmp_path / "a.csv").predictions) == 100


@pytest.mark.parametrize(("last", "rows"), [("(200 rows)", 200), ("Source: registry, 2020", 200), ("PT 201 A", 201)])
def test_a_note_is_told_from_a_patient_with_only_an_id(tmp_path, last, rows):
    (path := tmp_path / "a.csv").write_text(
        TABLE.set_axis("PT " + TABLE.patient + " B").rename_axis("name").to_csv() + last
    )
    with warnings.catch_warnings(action="ignore"):
        assert len(soundrisk.predict(quick(TABLE, id="patient").model, path)) == rows


def test_cells_that_are_merged_downwards(tmp_path):
    table = TABLE.sort_values("site")
    table.to_excel(path := tmp_path / "a.xlsx", index=False)
    book = openpyxl.load_workbook(path)
    for top in range(2, 202, 40):
        book.active.merge_cells(f"A{top}:A{top + 39}")
    book.save(path)
    assert list(quick(path, id="patient").predictions.site) == list(table.site)


@pytest.mark.parametrize("new", [{1: 1, 0: 2}, {1: 0, 0: 1}, {1: "dead", 0: "alive"}])
def test_a_saved_model_s_event_is_found_by_its_label(tmp_path, new):
    def saved(name, codes):
        labels = {"death": {codes[0]: "Alive", codes[1]: "Dead"}} if codes[0] != "alive" else {}
        pyreadstat.write_sav(TABLE.assign(death=TABLE.death.map(codes)), tmp_path / name, variable_value_labels=labels)
        return tmp_path / name

    model = quick(saved("old.sav", {0: 1, 1: 2}), event="Dead", id="patient").model
    assert list(soundrisk.validate(saved("new.sav", new), outcome="death", saved=model).predictions.death) == list(
        TABLE.death
    )


@pytest.mark.parametrize("name", ["cohort.csv", "cohort.tsv", "cohort.xlsx"])
def test_points_among_whole_hundreds_are_asked_about(tmp_path, name):
    clean = TABLE[["site", "death"]].assign(platelets=(20 * TABLE.age - 300).round().astype(int))
    typed, path = clean.assign(platelets=[f"{it:,}".replace(",", ".") for it in clean.platelets]), tmp_path / name
    if name.endswith("xlsx"):
        typed.to_excel(path, index=False)
    else:
        typed.to_csv(path, index=False, sep="," if name.endswith("csv") else "\t")
    with pytest.raises(DataError, match=r"(?s)Column 'platelets' holds '1\.\d{3}' in row \d+.*--thousands \."):
        quick(path)
    assert quick(path, thousands=".").predictions.risk.tolist() == pytest.approx(quick(clean).predictions.risk.tolist())


def test_powers_of_ten_are_levels_and_not_the_number_103():
    found = quick(
        TABLE.assign(colonies=TABLE.stage.map({"None": "10³", "early": "10⁴", "late": "10⁵"})), exclude="stage"
    )
    assert found.model.predictors_[-1].levels == ["10^3", "10^4", "10^5"]


def test_a_wrong_or_missing_encoding_is_named(tmp_path, clean):
    (path := tmp_path / "cohort.csv").write_bytes(CSV.replace("\n", "\r\n").encode("utf-16-le"))
    with pytest.raises(DataError, match="--encoding utf-16-le"):
        quick(path)
    with pytest.raises(DataError, match="no encoding 'korean text'"):
        quick(path, encoding="korean text")
    check(path, clean, encoding="utf-16-le")


@pytest.mark.parametrize(("first", "margin"), [("site", 0), ("site", 1), ("age", 1)])
def test_a_note_below_a_table_with_a_margin_is_skipped(tmp_path, first, margin):
    table = TABLE[[first, *TABLE.columns.drop(first)]]
    with pd.ExcelWriter(path := tmp_path / "cohort.xlsx") as book:
        table.to_excel(book, index=False, startcol=1, startrow=2)
        book.book.active.cell(len(table) + 6, 1 + margin, "Source: registry")
    assert read_table(path, Reading(), names=["death"]).frame.shape == table.shape


@pytest.mark.parametrize("name", ["cohort.csv", "cohort.xlsx"])
def test_three_decimals_are_real_whatever_other_columns_hold(tmp_path, name):
    table = TABLE[["site", "death"]].assign(
        code=["250.001", "401", "428", "584"] * 50, gravity=(1 + TABLE.age / 1234).round(3)
    )
    expected = quick(table, exclude="code").predictions.risk.tolist()
    getattr(table, "to_csv" if name.endswith("csv") else "to_excel")(tmp_path / name, index=False)
    assert quick(tmp_path / name, exclude="code").predictions.risk.tolist() == pytest.approx(expected)
