"""The default fit: ridge with a penalty for each group of terms."""

from dataclasses import dataclass

import numpy as np

from soundrisk.arrays import Floats
from soundrisk.design import AnyDesign, Group
from soundrisk.errors import FitError
from soundrisk.solver.binomial import Binomial
from soundrisk.solver.newton import maximise
from soundrisk.solver.ridge import EvidencePenalty

# The prior's median for the spread of a group's coefficients. Bends are expected to be far smaller than trends:
# with 1 for them too, small samples come out over-confident.
PRIOR_CENTRE = {Group.LINEAR: 1.0, Group.NONLINEAR: 0.15, Group.MISSING: 1.0}


@dataclass(frozen=True)
class RidgeFit:
    """Coefficients of the standardised terms, by name, and each group's prior standard deviation."""

    names: list[str]
    coef: Floats
    tau: Floats


def fit_ridge(design: AnyDesign, y: Floats, weight: Floats, offset: Floats, start: RidgeFit | None = None) -> RidgeFit:
    """Choose the penalties and the coefficients together."""
    likelihood = Binomial(design.matrix, y, weight, offset, rough=True)
    penalty = EvidencePenalty(
        design.groups, np.array([PRIOR_CENTRE[group] for group in Group]), start.tau if start else None
    )
    known = dict(zip(start.names, start.coef, strict=True)) if start else {}
    first = np.array([known.get(name, 0.0) for name in design.names]) if start else likelihood.start()
    found = maximise(likelihood, first, penalty=penalty)
    if not found.converged:
        raise FitError("The ridge fit did not converge.")
    return RidgeFit(design.names, found.coef, penalty.tau)
