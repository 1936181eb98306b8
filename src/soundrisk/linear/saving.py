"""A linear model's part of a saved model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from soundrisk.design import Equation, Predictor
from soundrisk.design.grid import Grid
from soundrisk.design.hazards import Hazards
from soundrisk.linear.logistic import LogisticRisk
from soundrisk.linear.survival import LinearSurvival
from soundrisk.linear.uncertainty import Covariance, Uncertainty
from soundrisk.linear.unshrunk import NUMBERS, summary_table

Linear = LogisticRisk | LinearSurvival


def describe(model: Linear) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Its keys of the description, and its tensors."""
    tables, equation = model._settle(), model.equation_
    arrays = {"coef": np.hstack(equation.slopes), "intercept": np.atleast_1d(equation.intercept)}
    arrays |= {f"summary.{at}": table[list(NUMBERS)].to_numpy(float).T for at, table in enumerate(tables)}
    if known := model._uncertainty:
        arrays |= {"error_roots": _padded([it.root for it in known.causes]), "error_varying": known.varying}
    description = {
        "terms": equation.names,
        "penalties": model.penalties_,
        "collinear": model.collinear_,
        "summaries": [
            {"terms": it.index.tolist(), "notes": it["note"].tolist(), "log_likelihood": it.attrs["log_likelihood"]}
            for it in tables
        ],
    }
    if isinstance(model, LogisticRisk):
        return description | {"offset": model.has_offset_}, arrays
    hazards = model.hazards_
    arrays |= {"cuts": hazards.grid.cuts.astype(float), "trend": hazards.grid.trend, "baseline": hazards.baseline}
    return description | {"link": hazards.link}, arrays


def _padded(roots: list[np.ndarray]) -> np.ndarray:
    """A cause's fit may have left some terms out."""
    return np.array([np.pad(it, [(0, 0), (0, max(own.shape[1] for own in roots) - it.shape[1])]) for it in roots])


def restore(
    model: Linear, predictors: Sequence[Predictor], description: dict[str, Any], arrays: dict[str, np.ndarray]
) -> None:
    """Give an unfitted estimator what `describe` took."""
    slopes = np.split(arrays["coef"], np.cumsum([len(part.terms) for part in predictors])[:-1], axis=-1)
    if isinstance(model, LogisticRisk):
        model.equation_ = Equation(predictors, float(arrays["intercept"][0]), slopes)
        model.has_offset_ = description["offset"]
    else:
        linear, grid = Equation(predictors, arrays["intercept"], slopes), Grid(arrays["cuts"], arrays["trend"])
        model.hazards_ = Hazards(grid, description["link"], len(arrays["baseline"]), linear, arrays["baseline"])
    model.penalties_, model.collinear_ = description["penalties"], description["collinear"]
    model._uncertainty = None
    if "error_roots" in arrays:
        model._uncertainty = Uncertainty(list(map(Covariance, arrays["error_roots"])), arrays["error_varying"])
    model._tables = [
        summary_table(numbers=arrays[f"summary.{at}"], **rest) for at, rest in enumerate(description["summaries"])
    ]
