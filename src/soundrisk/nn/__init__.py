"""Survival losses as plain torch, for your own networks and training loops. docs/networks.md shows their use."""

from importlib.util import find_spec

if find_spec("torch") is None:
    raise ModuleNotFoundError("Networks need torch. In soundrisk's folder, run: pip install '.[deep]'", name="torch")

from soundrisk.nn.losses import ce_loss, cox_loss, incidence, nll_loss, ranking_loss
from soundrisk.nn.targets import Targets, discretise, interpolate, quantile_cuts

__all__ = [
    "Targets",
    "ce_loss",
    "cox_loss",
    "discretise",
    "incidence",
    "interpolate",
    "nll_loss",
    "quantile_cuts",
    "ranking_loss",
]
