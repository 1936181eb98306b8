"""CheXpert as SubpopBench uses it: "no finding" in chest radiographs, in 12 groups of sex, race and label."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from soundrisk import metrics
from soundrisk.report import experiment
from soundrisk.report.experiment import Part
from soundrisk.reproduce import published
from soundrisk.reproduce.published import IRM, Effort
from soundrisk.reproduce.result import Reproduction
from soundrisk.text import count

BACKBONE = "microsoft/resnet-50"
GROUPS = [f"{race}, {sex}" for race in ("White", "Black", "Other") for sex in ("male", "female")]
METHODS: dict[str, tuple[dict[str, Any], str]] = {
    "ERM": ({"encoder": BACKBONE}, "86.9 / 50.2"),
    "IRM": ({"encoder": BACKBONE, **IRM}, "89.8 / 34.4"),
    "Modular IRM, top 1 of 3": ({"encoder": BACKBONE, "modules": 3, **IRM}, "80.3 / 59.6"),
    published.DEFAULT: ({}, "–"),
}


def read(folder: Path, *, by_image: bool) -> pd.DataFrame:
    """`site` is a place in `GROUPS`, and y is 1 for no finding. Split `by_image`, a patient can be in two parts."""
    folder = published.find(folder, "train.csv", "[Cc]he[Xx]pert*")
    files = [published.columns(folder / name, ["Path", "Sex", "No Finding"]) for name in ("train.csv", "valid.csv")]
    table = pd.concat(files).query("Sex in ('Male', 'Female')")
    table = table.assign(PATIENT=table["Path"].str.split("/").str[2])
    races = published.columns(folder / "CHEXPERT DEMO.xlsx", ["PATIENT", "PRIMARY_RACE"]).drop_duplicates("PATIENT")
    table = table.merge(races, on="PATIENT")
    race = np.select([table["PRIMARY_RACE"].str.startswith(it, na=False) for it in ("White", "Black")], [0, 1], 2)
    found = pd.DataFrame(
        {
            "path": f"{folder}/" + table["Path"].str.partition("/")[2],
            "y": table["No Finding"].fillna(0).astype(int),
            "site": 2 * race + (table["Sex"] == "Female"),
            "patient": table["PATIENT"],
        }
    )
    units = found.index.to_series() if by_image else found["patient"]
    group = found["site"].groupby(units).first()
    rest, test = train_test_split(group, test_size=0.15, random_state=42, stratify=group)
    validation = train_test_split(rest, test_size=0.1 / 0.85, random_state=42, stratify=rest)[1]
    return found.assign(
        part=np.select([units.isin(it.index) for it in (test, validation)], ["test", "validation"], "train")
    )


def run(folder: Path, effort: Effort, *, by_image: bool) -> Reproduction:
    table, overall, by_group = read(folder, by_image=by_image).query("part != 'validation'"), [], []
    training = (table["part"] == "train").to_numpy()
    test = table[~training]
    y, site = test["y"].to_numpy(), test["site"].to_numpy()
    for model, risk in published.risks({name: it[0] for name, it in METHODS.items()}, table, training, effort):
        right = pd.Series(100 * ((risk > 0.5) == y))
        cells = right.groupby([site, y]).mean()
        area = metrics.auc(y, risk, ci=False).estimate
        overall.append(model | {"average": right.mean(), "worst": cells.min(), "adjusted": cells.mean(), "auc": area})
        for code in np.unique(site):
            own = y[site == code], risk[site == code]
            figures = {name: getattr(metrics, name)(*own, ci=False).estimate for name in ("auc", "brier", "oe")}
            accuracies = {"finding": cells.get((code, 0), np.nan), "no_finding": cells.get((code, 1), np.nan)}
            by_group.append(model | {"group": GROUPS[code]} | accuracies | figures)
    parts = [_overall(pd.DataFrame(overall), effort, by_image), _groups(pd.DataFrame(by_group))]
    return Reproduction("CheXpert", effort.command("chexpert", folder, *["--by-image"] * by_image), parts)


def _overall(numbers: pd.DataFrame, effort: Effort, by_image: bool) -> Part:
    means = numbers.groupby("method", sort=False).mean().assign(published=[it[1] for it in METHODS.values()])
    formats = {"Method": "{method}", "Average": "{average:.1f}", "Worst group": "{worst:.1f}"}
    formats |= {"Mean of the groups": "{adjusted:.1f}", "AUC": "{auc:.3f}", "Parameters": "{parameters:,.0f}"}
    split = (
        "The split is by image, as in SubpopBench, so a patient can be in both training and test."
        if by_image
        else "The split is by patient. The published figures split by image, which flatters them; --by-image does too."
    )
    text = (
        f"Test accuracy in percent at a threshold of 0.5, as the mean of {count(effort.seeds, 'seed')}. IRM takes the "
        f"six groups of race and sex for its sites. {split}"
    )
    shown = experiment.table(means.reset_index(), formats | {"Published average / worst": "{published}"})
    return Part("accuracy", "Average and worst-group accuracy", text, numbers, shown)


def _groups(numbers: pd.DataFrame) -> Part:
    means = numbers.groupby(["method", "group"], sort=False).mean().reset_index()
    formats = {
        "Method": "{method}",
        "Group": "{group}",
        "With a finding": "{finding:.1f}",
        "Without": "{no_finding:.1f}",
    }
    text = (
        "A group’s accuracy is a sensitivity or a specificity, so moving the threshold changes it with no better "
        "model. The AUC, the Brier score and observed over expected do not depend on a threshold."
    )
    shown = experiment.table(means, formats | {"AUC": "{auc:.3f}", "Brier": "{brier:.3f}", "O:E": "{oe:.2f}"})
    return Part("groups", "The 12 groups", text, numbers, shown)
