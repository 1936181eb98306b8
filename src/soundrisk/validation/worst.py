"""The worst of the sites, for each figure that is also given as a mean."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from soundrisk.arrays import Floats
from soundrisk.endpoint import Endpoint
from soundrisk.estimate import Estimate, wilson
from soundrisk.validation.figures import Figure


def _from_one(ratio: float) -> float:
    return abs(np.log(ratio)) if ratio > 0 else 1e3 - ratio


_BADNESS: dict[str, Callable[[float], float]] = {
    **dict.fromkeys(["concordance", "auc", "scaled_brier", "sensitivity", "specificity"], np.negative),
    **dict.fromkeys(["brier", "log_loss"], np.positive),
    **dict.fromkeys(["slope", "oe"], _from_one),
    "citl": abs,
}


def worst(groups: Mapping[str, Mapping[str, Figure]], scope: str = "worst") -> dict[str, Figure]:
    """By metric, among these sites or subgroups. It takes two."""
    found = {}
    for metric, badness in _BADNESS.items():
        known = [own[metric] for own in groups.values() if metric in own and own[metric].known]
        if len(known) > 1:
            found[metric] = replace(known[int(np.argmax([badness(it.estimate) for it in known]))], scope=scope)
    return found


def group_accuracies(truth: Endpoint, risk: Floats, threshold: float) -> dict[str, Estimate]:
    """Sensitivity and specificity, where a risk over the threshold counts as a positive."""
    found, high = {}, risk > threshold
    for name, weight, right in (
        ("sensitivity", truth.weight * truth.y, high),
        ("specificity", truth.weight * (1 - truth.y), ~high),
    ):
        share, size = float(weight @ right / weight.sum()), weight.sum() ** 2 / (weight @ weight)
        low, top = wilson(np.asarray(share), size)
        found[name] = Estimate(share, float(low), float(top), reason=f"at a threshold of {threshold:.3g}")
    return found
