"""What the two experiments on medical images share."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from soundrisk import cache
from soundrisk.arrays import Flags, Floats
from soundrisk.errors import DataError
from soundrisk.nn.estimators import NeuralRisk
from soundrisk.progress import bar
from soundrisk.settings import Reading
from soundrisk.tables import read_table

IRM = {"objective": "irm", "training": "end_to_end"}
DEFAULT = "soundrisk’s default"


@dataclass(frozen=True)
class Effort:
    """The options of the same names."""

    seeds: int
    epochs: int

    def command(self, name: str, folder: Path, *more: str) -> str:
        options = ["--data", folder.name, "--seeds", str(self.seeds), "--epochs", str(self.epochs), *more]
        return f"soundrisk reproduce {name} {shlex.join(options)}"


def find(folder: Path, name: str, inside: str) -> Path:
    """The folder that holds this file: the one given, or the data set's own within it."""
    for place in folder, *sorted(folder.glob(inside)):
        if (place / name).is_file():
            return place
    raise DataError(f"There is no {name} in '{folder}'. Give --data the folder of the data set, as it is distributed.")


def columns(path: Path, names: Sequence[str], text: Sequence[str] = ()) -> pd.DataFrame:
    """These columns of a file."""
    table = read_table(path, Reading(), names=names, text=text)
    return pd.DataFrame({name: table.column(table.find(name, "the experiment needs it")) for name in names})


def risks(
    methods: Mapping[str, Mapping[str, Any]], table: pd.DataFrame, training: Flags, effort: Effort
) -> Iterator[tuple[dict[str, Any], Floats]]:
    """Each method and seed, with its risks for the rows outside `training`. The table has path, y, site and patient."""
    rows, others = np.flatnonzero(training), np.flatnonzero(~training)
    with cache.job():
        for seed, name in bar([(seed, name) for seed in range(effort.seeds) for name in methods], "models"):
            model = NeuralRisk(image="path", epochs=effort.epochs, random_state=seed, **methods[name])
            problem = model.refitter(
                table[["path"]], table["y"].to_numpy(float), table["site"], patient=table["patient"]
            )
            trained = problem.fit(rows, np.ones(len(rows)))
            yield {"method": name, "seed": seed, "parameters": trained.size}, problem.risk(trained, others)
