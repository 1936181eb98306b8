"""A trained network's part of a saved model."""

import copy
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from soundrisk.design import Predictor
from soundrisk.design.features import Features, Scale
from soundrisk.design.grid import Grid
from soundrisk.design.hazards import BinHazards
from soundrisk.errors import DataError
from soundrisk.estimators import SurvivalModel
from soundrisk.nn import devices
from soundrisk.nn.backbones import Backbone
from soundrisk.nn.base import NeuralModel
from soundrisk.nn.encoders import Each
from soundrisk.nn.frozen import Frozen
from soundrisk.nn.images import Pixels
from soundrisk.nn.inputs import Inputs
from soundrisk.nn.network import Blueprint, Make, Network
from soundrisk.nn.trained import Trained
from soundrisk.refitting import Learning, Robustness


def describe(model: NeuralModel) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Its keys of the description, and its tensors."""
    trained = model.trained_
    curve, grid, inputs = trained.learning, trained.hazards.grid, trained.inputs
    whole = _together(trained.network, inputs)
    backbones = _backbones(whole)
    description: dict[str, Any] = {
        "network": asdict(trained.network.blueprint),
        "kept_check": curve.best,
        "cut_short": curve.cut_short,
        "robustness": trained.robustness and asdict(trained.robustness),
        "scales": [asdict(scale) for scale in inputs.table.scales],
        "pixels": inputs.pixels and asdict(inputs.pixels),
        "backbone": next((it.config for it in backbones.values()), None),
        "own_encoder": isinstance(model.encoder, nn.Module),
    }
    tensors = {name: it for name, it in whole.state_dict().items() if not name.startswith(tuple(backbones))}
    for prefix, backbone in backbones.items():
        tensors |= {prefix + name: it for name, it in backbone.published_weights().items()}
    arrays = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
    if inputs.frozen:
        arrays["frozen_scale"] = np.array([inputs.frozen.centre, inputs.frozen.factor])
    arrays |= {"cuts": grid.cuts, "trend": grid.trend, "intercept": trained.intercept, "slope": trained.slope}
    return description, arrays | {"learning": np.array([curve.epochs, curve.training, curve.aside])}


def restore(
    model: NeuralModel, predictors: Sequence[Predictor], description: dict[str, Any], arrays: dict[str, np.ndarray]
) -> None:
    """Give an unfitted estimator what `describe` took."""
    grid, causes, make = Grid(arrays["cuts"], arrays["trend"]), len(arrays["slope"]), _maker(model, description)
    table = Features(predictors, [Scale(**scale) for scale in description["scales"]])
    with devices.training(torch.device("cpu")):
        frozen = Frozen(make(), *arrays["frozen_scale"]) if make and "frozen_scale" in arrays else None
        inputs = Inputs(table, Pixels(**description["pixels"]) if description["pixels"] else None, frozen)
        blueprint = Blueprint(**description["network"])
        network = blueprint.build(inputs.first, inputs.columns, None if frozen else make, causes, grid.trend)
        _fill(_together(network, inputs), {name: devices.tensor(it) for name, it in arrays.items() if "." in name})
    if isinstance(network.encoder, Each):
        network.encoder.arranged()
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
    if isinstance(model, SurvivalModel):
        model.hazards_ = model.trained_.hazards


def _maker(model: NeuralModel, description: dict[str, Any]) -> Make | None:
    if description["own_encoder"] != isinstance(encoder := model.encoder, nn.Module):
        raise DataError(
            f"This model's encoder is a {encoder} of your own, whose code is not saved. In Python, pass one to load, "
            "as encoder=...; it then gets the saved weights."
            if isinstance(encoder, str)
            else "This model holds its encoder. Load it without one."
        )
    if isinstance(encoder, nn.Module):
        return lambda: copy.deepcopy(encoder).cpu()
    return (lambda: Backbone.from_config(description["backbone"])) if description["backbone"] else None


def _together(network: Network, inputs: Inputs) -> nn.Module:
    return nn.ModuleDict({"network": network} | ({"frozen": inputs.frozen.encoder} if inputs.frozen else {}))


def _backbones(whole: nn.Module) -> dict[str, Backbone]:
    return {f"{name}.model.": part for name, part in whole.named_modules() if isinstance(part, Backbone)}


def _fill(whole: nn.Module, tensors: dict[str, Tensor]) -> None:
    for prefix, backbone in _backbones(whole).items():
        backbone.restore(
            {name.removeprefix(prefix): tensors.pop(name) for name in [*tensors] if name.startswith(prefix)}
        )
        tensors |= backbone.model.state_dict(prefix=prefix)
    whole.load_state_dict(tensors)
