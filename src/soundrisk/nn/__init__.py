"""All that needs torch: the neural estimators, and their losses for your own loops. See docs/losses.md."""

from importlib.util import find_spec

from soundrisk.errors import MissingExtra

if find_spec("torch") is None:
    raise MissingExtra.of("Networks need", "torch", "deep")

from soundrisk.nn.losses import ce_loss, cox_loss, incidence, nll_loss, ranking_loss
from soundrisk.nn.modular import ModularEncoder
from soundrisk.nn.objectives import GroupDRO, irm_penalty, vrex_penalty
from soundrisk.nn.targets import Targets, discretise, interpolate, quantile_cuts

__all__ = [
    "GroupDRO",
    "ModularEncoder",
    "Targets",
    "ce_loss",
    "cox_loss",
    "discretise",
    "incidence",
    "interpolate",
    "irm_penalty",
    "nll_loss",
    "quantile_cuts",
    "ranking_loss",
    "vrex_penalty",
]
