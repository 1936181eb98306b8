"""A trained network's part of a saved model."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from soundrisk.design import Predictor
from soundrisk.design.features import Features, Scale
from soundrisk.design.grid import Grid
from soundrisk.design.hazards import BinHazards
from soundrisk.nn import devices
from soundrisk.nn.estimators import NeuralModel, NeuralSurvival
from soundrisk.nn.images import Pixels
from soundrisk.nn.network import Blueprint
from soundrisk.nn.trained import Trained
from soundrisk.refitting import Learning, Robustness

_PREFIX = "network."


def describe(model: NeuralModel) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Its keys of the description, and its tensors."""
    trained = model.trained_
    curve, grid = trained.learning, trained.hazards.grid
    description: dict[str, Any] = {
        "network": asdict(trained.network.blueprint),
        "kept_check": curve.best,
        "cut_short": curve.cut_short,
        "robustness": trained.robustness and asdict(trained.robustness),
    }
    if isinstance(trained.inputs, Pixels):
        description["pixels"] = asdict(trained.inputs)
    else:
        description["scales"] = [asdict(scale) for scale in trained.inputs.scales]
    arrays = {_PREFIX + name: tensor.cpu().numpy() for name, tensor in trained.network.state_dict().items()}
    arrays |= {"cuts": grid.cuts, "trend": grid.trend, "intercept": trained.intercept, "slope": trained.slope}
    return description, arrays | {"learning": np.array([curve.epochs, curve.training, curve.aside])}


def restore(
    model: NeuralModel, predictors: Sequence[Predictor], description: dict[str, Any], arrays: dict[str, np.ndarray]
) -> None:
    """Give an unfitted estimator what `describe` took."""
    inputs: Features | Pixels
    if "pixels" in description:
        inputs = Pixels(**description["pixels"])
    else:
        inputs = Features(predictors, [Scale(**scale) for scale in description["scales"]])
    grid, causes = Grid(arrays["cuts"], arrays["trend"]), len(arrays["slope"])
    with devices.training(0, torch.device("cpu")):
        network = Blueprint(**description["network"]).build(inputs, causes, grid.trend)
    state = {name.removeprefix(_PREFIX): torch.tensor(it) for name, it in arrays.items() if name.startswith(_PREFIX)}
    network.load_state_dict(state)
    epochs, training, aside = arrays["learning"]
    model.trained_ = Trained(
        inputs,
        network.eval(),
        BinHazards(grid, network.head.link, causes),
        arrays["intercept"],
        arrays["slope"],
        Learning(epochs, training, aside, description["kept_check"], description["cut_short"]),
        Robustness(**description["robustness"]) if description["robustness"] else None,
    )
    if isinstance(model, NeuralSurvival):
        model.hazards_ = model.trained_.hazards
