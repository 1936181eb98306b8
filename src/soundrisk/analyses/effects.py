"""The saved linear model, made readable: each predictor's curve, the coefficients, and an invented patient."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from soundrisk.analyses.findings import Findings
from soundrisk.analyses.patients import MOST_LEVELS, common_levels
from soundrisk.arrays import Floats
from soundrisk.cohort import SMALLEST_GROUP, Cohort
from soundrisk.design import Categorical, Equation, Numeric, Predictor
from soundrisk.design.hazards import Hazards
from soundrisk.linear import LinearModel
from soundrisk.outcomes import log_odds
from soundrisk.text import count, number

MOST_CURVES = 60
FEWEST_RESAMPLES = 40  # for a band


@dataclass(frozen=True)
class Effect:
    """The typical patient's risk as one predictor takes each of `values`. The band is NaN without a bootstrap.

    `gap` is the risk, and its band, when the predictor is missing.
    """

    name: str
    values: Any
    curve: bool
    risk: Floats  # rows: estimate, low, high
    gap: Floats | None


@dataclass(frozen=True)
class Entry:
    """One predictor's part of the equation, and what it adds to the invented patient's log-odds."""

    predictor: Predictor
    terms: dict[str, Any]  # a coefficient, or one for each output
    rare_levels: str  # says how many are not named
    seen: str
    value: float | str | None
    adds: Any


@dataclass(frozen=True)
class Explained:
    """`effects` has the widest first."""

    intercept: Any
    entries: list[Entry]
    linear: Any  # the invented patient's log-odds, or each cause's level and change
    risk: float
    effects: list[Effect]
    by_bin: Floats  # of a hazard model: that patient's risk at each cut

    @property
    def varying(self) -> bool:
        """Whether a hazard model's effects change with time."""
        return any(np.any(slopes[1::2]) for entry in self.entries for slopes in entry.terms.values())


def explain(findings: Findings) -> Explained | None:
    """At this endpoint. None for a model that is not linear."""
    if not isinstance(findings.fitted, LinearModel):
        return None
    cohort, bootstrap, equation = findings.cohort, findings.first.bootstrap, findings.fitted.equation_
    hazards: Hazards | None = getattr(findings.fitted, "hazards_", None)
    resampled = bootstrap.equations if bootstrap and bootstrap.used >= FEWEST_RESAMPLES else []
    grids = [_grid(cohort, predictor) for predictor in equation.predictors]
    asked = list(map(_asked, equation.predictors, grids))

    def risks(model: Equation | Hazards) -> tuple[list[Floats], Any, Floats]:
        """Each predictor's part at the values asked, the typical patient's sum of them, and the risks."""
        own = model.linear if isinstance(model, Hazards) else model
        parts = [
            slopes @ it.basis(values) for it, slopes, values in zip(own.predictors, own.slopes, asked, strict=True)
        ]
        typical = own.intercept + sum(part[..., 0] for part in parts)
        linear = np.asarray(typical)[..., None] + np.hstack([part - part[..., :1] for part in parts])
        horizon = np.array([findings.truth.horizon])
        return parts, typical, model.risk(linear, horizon)[:, 0] if isinstance(model, Hazards) else expit(linear)

    parts, typical, risk = risks(hazards or equation)
    refits = np.array([risks(model)[2] for model in resampled]).reshape(-1, len(risk))
    refits = refits[~np.isnan(refits[:, 0])]
    band = np.quantile(refits, [0.025, 0.975], axis=0) if len(refits) else np.full((2, len(risk)), np.nan)
    curves = np.split(np.vstack([risk, band]), np.cumsum(list(map(len, asked)))[:-1], axis=1)
    effects, entries = [], []
    for predictor, slopes, grid, part, curve in zip(
        equation.predictors, equation.slopes, grids, parts, curves, strict=True
    ):
        entries.append(_entry(cohort, predictor, slopes, part[..., 0]))
        gap = curve[:, -1] if predictor.indicator and cohort.X[predictor.name].isna().sum() >= SMALLEST_GROUP else None
        if len(grid) + (gap is not None) > 1 and len(grid):
            effect = Effect(predictor.name, grid, isinstance(predictor, Numeric) and len(grid) > 2, curve[:, 1:-1], gap)
            effects.append((np.ptp(log_odds(effect.risk[0])), effect))
    widest = [effect for _, effect in sorted(effects, key=lambda pair: -pair[0])][:MOST_CURVES]
    by_bin = hazards.risk(typical[:, None], hazards.grid.cuts[1:])[0] if hazards else np.empty(0)
    return Explained(equation.intercept, entries, typical, risk[0], widest, by_bin)


def _typical(predictor: Predictor) -> float | str | None:
    """The median rounded, so that it is nobody's measurement, or the commonest level."""
    if isinstance(predictor, Numeric) and predictor.fill is not None and predictor.varies:
        digits = max(0, 1 - int(np.floor(np.log10((predictor.high or 0) - (predictor.low or 0)))))
        return round(predictor.fill, digits)
    return predictor.fill


def _asked(predictor: Predictor, grid: Any) -> Any:
    values = [_typical(predictor), *grid, None]
    return values if isinstance(predictor, Categorical) else np.array(values, dtype=float)


def _grid(cohort: Cohort, predictor: Predictor) -> Any:
    """The values to draw: common levels, or the central 98% of the numbers."""
    column = cohort.X[predictor.name]
    if isinstance(predictor, Categorical):
        largest = column.value_counts()[common_levels(cohort, column.array)].nlargest(MOST_LEVELS).index
        return [level for level in predictor.levels if level in largest]
    values, rows = np.unique(column.dropna(), return_counts=True)
    if len(values) <= 5 or rows.sum() < SMALLEST_GROUP:
        return values[rows >= SMALLEST_GROUP]
    ends = np.quantile(column.dropna(), [0.01, 0.99])
    return np.linspace(ends[0], ends[1], 60) if np.ptp(ends) else ends[:1]


def _entry(cohort: Cohort, predictor: Predictor, slopes: Floats, adds: Any) -> Entry:
    terms, value, rare = dict(zip(predictor.terms, slopes.T.tolist(), strict=True)), _typical(predictor), ""
    if isinstance(predictor, Numeric):
        return Entry(predictor, terms, rare, _rounded_range(predictor), value, adds)
    common = common_levels(cohort, cohort.X[predictor.name].array)
    if hidden := {f"{predictor.name}={level}" for level in predictor.levels if level not in common}:
        terms = {term: slope for term, slope in terms.items() if term not in hidden}
        rare = count(len(hidden), "rare level")
    seen = ", ".join([*common, *[rare] * bool(rare)])
    return Entry(predictor, terms, rare, seen, value if value in common else "its commonest level", adds)


def _rounded_range(predictor: Numeric) -> str:
    """The training range, rounded outwards, since each end is one patient's value."""
    if predictor.low is None or predictor.high is None or not predictor.varies:
        return "one value"
    step = 10.0 ** np.floor(np.log10((predictor.high - predictor.low) / 4))
    low, high = np.floor(predictor.low / step + 1e-9) * step, np.ceil(predictor.high / step - 1e-9) * step
    return f"{number(low, 10)} to {number(high, 10)}"
