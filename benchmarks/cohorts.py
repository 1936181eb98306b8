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
