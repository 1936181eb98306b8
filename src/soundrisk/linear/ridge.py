"""The default fit: ridge with a penalty for each group of terms."""

from dataclasses import dataclass

import numpy as np

from soundrisk.arrays import Floats, Ints
from soundrisk.design import Group
from soundrisk.errors import FitError
from soundrisk.solver.newton import TOLERANCE, Likelihood, maximise
from soundrisk.solver.ridge import EvidencePenalty

# The prior's median for the spread of a group's coefficients. Bends, and changes over time, are expected to be far
# smaller than trends: with 1 for them too, small samples come out over-confident.
PRIOR_CENTRE = {Group.LINEAR: 1.0, Group.NONLINEAR: 0.15, Group.MISSING: 1.0, Group.TIME: 0.15}


@dataclass(frozen=True)
class RidgeFit:
    """Coefficients of the standardised terms, by name, and each group's prior standard deviation."""

    names: list[str]
    groups: Ints
    coef: Floats
    tau: Floats
    precision: Floats  # of their posterior

    @property
    def penalties(self) -> dict[str, float]:
        """Of the groups that have terms."""
        return {group.name.lower(): float(self.tau[group] ** -2) for group in Group if group in self.groups}


def fit_ridge(
    likelihood: Likelihood,
    names: list[str],
    groups: Ints,
    cold: Floats,
    start: RidgeFit | None,
    fixed: Floats | float = 0.0,
    tolerance: float = TOLERANCE,
) -> RidgeFit:
    """Choose the penalties and the coefficients together, from an earlier fit if there is one."""
    centres = np.array([PRIOR_CENTRE[group] for group in Group])
    penalty = EvidencePenalty(groups, centres, start.tau if start else None, fixed)
    known = dict(zip(start.names, start.coef, strict=True)) if start else {}
    found = maximise(
        likelihood,
        np.array([known.get(name, 0.0) for name in names]) if start else cold,
        penalty=penalty,
        tolerance=tolerance,
    )
    if not found.converged:
        raise FitError("The ridge fit did not converge.")
    return RidgeFit(names, groups, found.coef, penalty.tau, found.point.information + np.diag(penalty.strength()))
