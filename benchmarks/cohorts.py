"""The public cohorts that the benchmarks use, cleaned just enough for scikit-learn to take them.

heart4 comes with soundrisk. docs/performance.md says where the others come from.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Source:
    file: str
    outcome: str
    site: str
    predictors: str
    time: str = ""
    horizons: tuple = ()

    @property
    def columns(self):
        return self.predictors.split()


SOURCES = {
    "heart4": Source(
        "heart4.csv", "disease", "hospital", "age sex cp trestbps chol fbs restecg thalach exang oldpeak slope ca thal"
    ),
    "gusto": Source(
        "gusto.csv.gz",
        "day30",
        "regl",
        "age sex Killip sysbp pulse miloc pmi height weight htn smk dia pan fam prevcvd prevcabg ste tx",
    ),
    "ist": Source(
        "ist.csv.gz",
        "dead_or_dep",
        "COUNTRY",
        "AGE SEX RCONSC RDELAY RSBP RSLEEP RATRIAL RCT RVISINF RHEP24 RASP3 RDEF1 RDEF2 RDEF3 RDEF4 RDEF5 RDEF6 RDEF7 "
        "RDEF8 STYPE RXASP RXHEP",
    ),
    "eicu": Source(
        "eicu_demo.csv",
        "hospitaldischargestatus",
        "region",
        "age gender unitadmitsource intubated vent dialysis eyes motor verbal wbc temperature respiratoryrate sodium "
        "heartrate meanbp hematocrit creatinine albumin bun glucose bilirubin",
    ),
    "indo": Source(
        "indo_rct.csv",
        "outcome",
        "site",
        "age risk gender sod pep recpanc psphinc precut difcan pneudil amp paninj acinar brush asa pdstent train rx",
    ),
    "opt": Source(
        "opt.csv",
        "Preg.ended...37.wk",
        "Clinic",
        "Age Black White Nat.Am Hisp Education Public.Asstce Hypertension Diabetes BMI Use.Tob Use.Alc Prev.preg "
        "Live.PTB N.qualifying.teeth BL.GE BL..BOP BL.PD.avg BL.CAL.avg Group",
    ),
}


TIMED = {
    "lung": Source(
        "lung.csv", "status", "inst", "age sex ph.ecog ph.karno pat.karno meal.cal wt.loss", "time", (180, 365, 730)
    ),
    "breast2": Source(
        "breast2.csv", "status", "cohort", "age meno size grade nodes pgr er hormon", "time", (365, 1095, 1826)
    ),
    "tcga_kirc": Source(
        "tcga_kirc.csv",
        "DSS",
        "tss",
        "age_at_initial_pathologic_diagnosis gender race ajcc_pathologic_tumor_stage histological_grade "
        "initial_pathologic_dx_year",
        "OS.time",
        (365, 1095, 1826),
    ),
    "ist": Source("ist.csv.gz", "DIED", "COUNTRY", SOURCES["ist"].predictors, "TD", (14, 180)),
}


def load_timed(name, folder):
    """A table of the predictors, `event`, `time` and `site`. In tcga_kirc, event 2 is a death from another cause."""
    source = TIMED[name]
    table = pd.read_csv(Path(folder, source.file), na_values=["[Not Available]", "[Discrepancy]", "GX"])
    table = table.dropna(subset=[source.outcome, source.time, source.site]).replace({"RXHEP": "H"}, "M")
    event = table[source.outcome] - (name == "lung")
    if name == "tcga_kirc":
        event = 2 * table["OS"] - event
    columns = {"event": event.astype(int), "time": table[source.time], "site": table[source.site]}
    return table[source.columns].assign(**columns).reset_index(drop=True)


def load(name, folder):
    """A table of the predictors, `y` and `site`."""
    source = SOURCES[name]
    table = pd.read_csv(Path(folder, source.file), na_values=["NA_NA"], skipinitialspace=True)
    table = table.dropna(subset=[source.outcome, source.site])
    if name == "heart4":
        table = table.replace({"chol": 0, "trestbps": 0}, np.nan)
    if name == "ist":
        table = table.replace({"RXHEP": "H"}, "M")
    if name == "eicu":
        table = table.dropna(subset="intubated").sort_values("patientunitstayid").drop_duplicates("uniquepid")
        table = table.replace(-1, np.nan).assign(age=table["age"].replace("> 89", "90").astype(float))
    text = table.select_dtypes(exclude="number").columns
    table[text] = table[text].astype("str").apply(lambda column: column.str.strip())
    y = table[source.outcome].isin([1, "Expired", "1_yes", "Yes"]).astype(int)
    return table[source.columns].assign(y=y, site=table[source.site]).reset_index(drop=True)
