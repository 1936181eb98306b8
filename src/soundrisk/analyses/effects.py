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
    terms: dict[str, float]
    rare_levels: str  # says how many are not named
    seen: str
    value: float | str | None
    adds: float


@dataclass(frozen=True)
class Explained:
    """`effects` has the widest first."""

    intercept: float
    entries: list[Entry]
    log_odds: float
    risk: float
    effects: list[Effect]


def explain(findings: Findings) -> Explained | None:
    """None for a model that is not linear."""
    equation: Equation | None = getattr(findings.fitted, "equation_", None)
    if equation is None:
        return None
    cohort, bootstrap = findings.cohort, findings.first.bootstrap
    resampled = bootstrap.equations if bootstrap and bootstrap.used >= FEWEST_RESAMPLES else []
    grids = [_grid(cohort, predictor) for predictor in equation.predictors]
    # For each model and predictor: its part of the log-odds for the typical patient, at each grid value, and at a gap.
    parts = [
        np.array(
            [model.slopes[at] @ model.predictors[at].basis(_asked(predictor, grid)) for model in (equation, *resampled)]
        )
        for at, (predictor, grid) in enumerate(zip(equation.predictors, grids, strict=True))
    ]
    typical = np.array([model.intercept for model in (equation, *resampled)]) + sum(part[:, 0] for part in parts)
    effects, entries = [], []
    for predictor, slopes, grid, part in zip(equation.predictors, equation.slopes, grids, parts, strict=True):
        entries.append(_entry(cohort, predictor, slopes, part[0, 0]))
        risk = expit(typical[:, None] + part[:, 1:] - part[:, :1])
        band = np.quantile(risk[1:], [0.025, 0.975], axis=0) if resampled else np.full((2, risk.shape[1]), np.nan)
        shown = np.vstack([risk[0], band])
        gap = shown[:, -1] if predictor.indicator and cohort.X[predictor.name].isna().sum() >= SMALLEST_GROUP else None
        if len(grid) + (gap is not None) > 1 and len(grid):
            curve = isinstance(predictor, Numeric) and len(grid) > 2
            effects.append((np.ptp(part[0, 1:-1]), Effect(predictor.name, grid, curve, shown[:, :-1], gap)))
    widest = [effect for _, effect in sorted(effects, key=lambda pair: -pair[0])][:MOST_CURVES]
    return Explained(equation.intercept, entries, typical[0], expit(typical[0]), widest)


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


def _entry(cohort: Cohort, predictor: Predictor, slopes: Floats, adds: float) -> Entry:
    terms, value, rare = dict(zip(predictor.terms, slopes.tolist(), strict=True)), _typical(predictor), ""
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
