"""Do the modules of a modular encoder learn different features? Each is knocked out, and compared with the others."""

from typing import Any

import numpy as np
import pandas as pd

from soundrisk.arrays import Floats
from soundrisk.images import Stack
from soundrisk.nn.estimators import NeuralRisk
from soundrisk.report import experiment
from soundrisk.report.experiment import Part
from soundrisk.reproduce.mnist import Coloured
from soundrisk.travel.telling import told_apart


def examine(model: NeuralRisk, validation: Coloured, test: Coloured) -> pd.DataFrame:
    """A row for each module. One that is knocked out gives its mean output for every image."""
    modular = model.trained_.network.modular
    assert modular

    def step(network: Any, x: Any) -> Any:
        return network.modular.attend(network.prepare(x)[0])[0]

    outputs = model.trained_.run([Stack.of(validation.X)], step, model.device).swapaxes(0, 1)
    whole, use, rows = model.score(test.X, test.y), model.module_use(validation.X).mean(axis=0), []
    for at, (module, own) in enumerate(zip(modular.parts, outputs, strict=True)):
        mean = own.mean(axis=0)
        with module.register_forward_hook(lambda _, __, it, mean=mean: it.new_tensor(mean).expand_as(it)):
            without = model.score(test.X, test.y)
        rows.append(
            {
                "module": at + 1,
                "use": 100 * use[at],
                "test": 100 * whole,
                "test_without": 100 * without,
                "likeness": max(likeness(own, other) for other in np.delete(outputs, at, axis=0)),
                "colour_auc": told_apart(own, validation.colour).auc,
            }
        )
    return pd.DataFrame(rows)


def likeness(first: Floats, second: Floats) -> float:
    """Linear centred kernel alignment: 1 if two sets of features differ only by a rotation and a factor."""
    a, b = first - first.mean(axis=0), second - second.mean(axis=0)
    return float(np.linalg.norm(a.T @ b) ** 2 / (np.linalg.norm(a.T @ a) * np.linalg.norm(b.T @ b) + 1e-30))


def part(numbers: pd.DataFrame) -> Part:
    """From the rows of `examine` for each seed."""
    lost = (numbers["test"] - numbers["test_without"]).groupby(numbers["seed"].to_numpy()).agg(["min", "max"]).mean()
    text = (
        "The paper holds that the modules learn different features. Knocking out the most needed module changed the "
        f"test accuracy by {-lost['max']:+.1f} points on average, and the least needed by {-lost['min']:+.1f}. A "
        "module’s likeness to its nearest other, by linear centred kernel alignment from 0 to 1, averaged "
        f"{numbers['likeness'].mean():.2f}. Colour could be read with an AUC over 0.9 from "
        f"{(numbers['colour_auc'] > 0.9).sum()} of the {len(numbers)} modules."
    )
    formats = {"Seed": "{seed}", "Module": "{module}", "Chosen, %": "{use:.0f}", "Test": "{test:.1f}"}
    formats |= {"Test without it": "{test_without:.1f}", "Likeness": "{likeness:.2f}", "Colour AUC": "{colour_auc:.2f}"}
    return Part("modules", "What each module does", text, numbers, experiment.table(numbers, formats))
