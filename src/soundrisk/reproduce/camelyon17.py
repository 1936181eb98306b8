"""Camelyon17-WILDS: tumour in lymph-node patches at a hospital that training never saw."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from soundrisk import metrics
from soundrisk.errors import DataError
from soundrisk.report import experiment
from soundrisk.report.experiment import Part
from soundrisk.reproduce import published
from soundrisk.reproduce.published import IRM, Effort
from soundrisk.reproduce.result import Reproduction
from soundrisk.text import count

VALIDATION, TEST = 1, 2  # centres
# The first four are as published: from scratch, and without stain jitter.
_PLAIN, _MODULAR = {"encoder": "resnet101", "stain": False}, {"encoder": "resnet18", "stain": False, **IRM}
METHODS: dict[str, tuple[dict[str, Any], str]] = {
    "ERM": (_PLAIN, "91.9 / 73.3 (42.8M)"),
    "IRM": (_PLAIN | IRM, "94.1 / 72.9 (42.8M)"),
    "Modular IRM, top 2 of 4": (_MODULAR | {"modules": 4, "top_k": 2}, "91.5 / 83.5 (45.6M)"),
    "Modular IRM, top 1 of 2": (_MODULAR | {"modules": 2}, "90.4 / 74.5 (22.8M)"),
    published.DEFAULT: ({}, "–"),
}


def read(folder: Path) -> pd.DataFrame:
    """With the official parts. The file's own `split` is a random one over all hospitals, and alone would leak."""
    folder = published.find(folder, "metadata.csv", "camelyon17*")
    names = ["patient", "node", "x_coord", "y_coord", "tumor", "center", "split"]
    table = published.columns(folder / "metadata.csv", names, text=names[:4])
    slide = "patient_" + table["patient"].str.zfill(3) + "_node_" + table["node"]
    file = "/patch_" + slide + "_x_" + table["x_coord"] + "_y_" + table["y_coord"] + ".png"
    cases = [table["center"] == TEST, table["center"] == VALIDATION, table["split"] == 1]
    part = np.select(cases, ["test", "validation", "id_validation"], "train")
    if len(set(part)) < 4:
        raise DataError(f"{folder / 'metadata.csv'} should hold the centres 0 to 4, and splits 0 and 1. It lacks some.")
    path = f"{folder / 'patches'}/" + slide + file
    return pd.DataFrame(
        {"path": path, "y": table["tumor"], "site": table["center"], "patient": table["patient"], "part": part}
    )


def run(folder: Path, effort: Effort) -> Reproduction:
    table, found = read(folder), []
    training = (table["part"] == "train").to_numpy()
    others = table[~training]
    test = (others["part"] == "test").to_numpy()
    for model, risk in published.risks({name: it[0] for name, it in METHODS.items()}, table, training, effort):
        right = 100 * ((risk > 0.5) == others["y"])
        by_patient = right[test].groupby(others["patient"][test]).agg(["sum", "size"]).to_numpy()
        sums, sizes = np.random.default_rng(0).choice(by_patient, (2000, len(by_patient))).sum(axis=1).T
        low, high = np.quantile(sums / sizes, [0.025, 0.975])
        area = metrics.auc(others["y"][test], risk[test], ci=False).estimate
        found.append(model | right.groupby(others["part"]).mean().to_dict() | {"low": low, "high": high, "auc": area})
    numbers = pd.DataFrame(found)
    by_method = numbers.groupby("method", sort=False)
    means = by_method.mean().assign(sd=by_method["test"].std(), published=[it[1] for it in METHODS.values()])
    formats = {"Method": "{method}", "Known hospitals": "{id_validation:.1f}", "Validation": "{validation:.1f}"}
    formats |= {"Test (SD)": "{test:.1f} ({sd:.1f})", "95% CI": "{low:.0f} to {high:.0f}", "Test AUC": "{auc:.3f}"}
    formats |= {"Parameters": "{parameters:,.0f}", "Published validation / test": "{published}"}
    text = (
        f"Accuracy in percent, as the mean of {count(effort.seeds, 'seed')}, after training on {training.sum():,} "
        f"patches of centres 0, 3 and 4. Validation is centre {VALIDATION} and the test is centre {TEST}; neither "
        "played a part in any choice. The interval resamples the test’s patients. The published 83.5% is the best of "
        "seven settings compared on the test, whose mean is 73.2%. Each centre is half tumour by design, so these "
        "probabilities are no clinical risks."
    )
    part = Part("accuracy", "Accuracy at a new hospital", text, numbers, experiment.table(means.reset_index(), formats))
    return Reproduction("Camelyon17", effort.command("camelyon17", folder), [part])
