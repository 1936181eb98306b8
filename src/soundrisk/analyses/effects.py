"""The saved model, made readable: each predictor's curve, any coefficients, and an invented patient."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from soundrisk.analyses.findings import Findings
from soundrisk.analyses.patients import MOST_LEVELS, common_levels, rare_terms
from soundrisk.arrays import Floats
from soundrisk.cohort import SMALLEST_GROUP, Cohort
from soundrisk.design import Categorical, Equation, Numeric, Predictor
from soundrisk.design.hazards import Hazards
from soundrisk.estimators import RiskModel
from soundrisk.linear import LinearModel
from soundrisk.outcomes import log_odds
from soundrisk.text import count, number

MOST_CURVES = 60
MOST_NETWORK_COLUMNS = 300  # for curves, whose cost grows with the square of the columns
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
    limits: list[float] | None = None  # a number's training range, rounded outwards


@dataclass(frozen=True)
class Explained:
    """`effects` has the widest first. A network has no `intercept`, and NaN for coefficients."""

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
    """At this endpoint. None for another library's model, and for one that was made elsewhere."""
    model, cohort, horizon = findings.fitted, findings.cohort, np.array([findings.truth.horizon])
    if not isinstance(model, RiskModel) or findings.external:
        return None
    predictors, hazards = model.predictors_, getattr(model, "hazards_", None)
    if model.image_column_:  # an invented patient would need an invented image
        entries = [_entry(cohort, it, np.full(len(it.terms), np.nan), np.nan) for it in predictors]
        return Explained(None, entries, None, np.nan, [], np.empty(0))
    drawn = isinstance(model, LinearModel) or len(predictors) <= MOST_NETWORK_COLUMNS
    grids: list[Any] = [_grid(cohort, predictor) if drawn and predictor.terms else [] for predictor in predictors]
    asked = list(map(_asked, predictors, grids, strict=True))
    if isinstance(model, LinearModel):
        bootstrap, (intercept, slopes) = findings.first.bootstrap, (model.equation_.intercept, model.equation_.slopes)
        resampled = bootstrap.equations if bootstrap and bootstrap.used >= FEWEST_RESAMPLES else []
        parts, typical, risk = _linear_risks(hazards or model.equation_, asked, horizon)
        refits = np.array([_linear_risks(it, asked, horizon)[2] for it in resampled]).reshape(-1, len(risk))
        entries = [
            _entry(cohort, it, own, part[..., 0]) for it, own, part in zip(predictors, slopes, parts, strict=True)
        ]
    else:
        outputs = model.outputs(_varied(predictors, asked if drawn else [it[:1] for it in asked[:1]]), {})
        risk = model.risks(outputs, horizon)[:, 0]
        intercept, typical, refits = None, outputs[..., 0], np.empty((0, len(risk)))
        entries = [_entry(cohort, it, np.full(len(it.terms), np.nan), np.nan) for it in predictors]
    refits = refits[~np.isnan(refits[:, 0])]
    band = np.quantile(refits, [0.025, 0.975], axis=0) if len(refits) else np.full((2, len(risk)), np.nan)
    curves = np.split(np.vstack([risk, band]), np.cumsum(list(map(len, asked)))[:-1], axis=1)
    effects = [_effect(cohort, *own) for own in zip(predictors, grids, curves, strict=True) if len(own[1])]
    widest = sorted(filter(None, effects), key=lambda it: -np.ptp(log_odds(it.risk[0])))[:MOST_CURVES]
    by_bin = hazards.risk(typical[..., None], hazards.grid.cuts[1:])[0] if hazards else np.empty(0)
    return Explained(intercept, entries, typical, risk[0], widest, by_bin)


def _linear_risks(model: Equation | Hazards, asked: list[Any], horizon: Floats) -> tuple[list[Floats], Any, Floats]:
    """Each predictor's part at the values asked, the typical patient's sum of them, and the risks."""
    own = model.linear if isinstance(model, Hazards) else model
    parts = [slopes @ it.basis(values) for it, slopes, values in zip(own.predictors, own.slopes, asked, strict=True)]
    typical = own.intercept + sum(part[..., 0] for part in parts)
    linear = np.asarray(typical)[..., None] + np.hstack([part - part[..., :1] for part in parts])
    return parts, typical, model.risk(linear, horizon)[:, 0] if isinstance(model, Hazards) else expit(linear)


def _varied(predictors: Sequence[Predictor], asked: list[Any]) -> pd.DataFrame:
    """The typical patient, with one predictor after another taking the values asked."""
    ends = np.cumsum([0, *map(len, asked)])
    columns = {
        it.name: np.full(ends[-1], _typical(it), float if isinstance(it, Numeric) else object) for it in predictors
    }
    for column, values, start in zip(columns.values(), asked, ends, strict=False):
        column[start : start + len(values)] = values
    return pd.DataFrame(columns)


def _effect(cohort: Cohort, predictor: Predictor, grid: Any, curve: Floats) -> Effect | None:
    gap = curve[:, -1] if predictor.indicator and cohort.X[predictor.name].isna().sum() >= SMALLEST_GROUP else None
    if len(grid) + (gap is not None) < 2:
        return None
    return Effect(predictor.name, grid, isinstance(predictor, Numeric) and len(grid) > 2, curve[:, 1:-1], gap)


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
    if not predictor.terms:
        return Entry(predictor, terms, rare, "not used by the model", value, adds)
    if isinstance(predictor, Numeric):
        limits = _rounded_range(predictor)
        seen = " to ".join(number(it, 10) for it in limits) if limits else "one value"
        return Entry(predictor, terms, rare, seen, value, adds, limits)
    common = common_levels(cohort, cohort.X[predictor.name].array)
    if hidden := rare_terms(cohort, predictor):
        terms = {term: slope for term, slope in terms.items() if term not in hidden}
        rare = count(len(hidden), "rare level")
    seen = ", ".join([*common, *[rare] * bool(rare)])
    return Entry(predictor, terms, rare, seen, value if value in common else "its commonest level", adds)


def _rounded_range(predictor: Numeric) -> list[float] | None:
    """The training range, rounded outwards, since each end is one patient's value."""
    if predictor.low is None or predictor.high is None or not predictor.varies:
        return None
    step = 10.0 ** np.floor(np.log10((predictor.high - predictor.low) / 4))
    low, high = np.floor(predictor.low / step + 1e-9) * step, np.ceil(predictor.high / step - 1e-9) * step
    return [float(low), float(high)]
