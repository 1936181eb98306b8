"""Separation and over-confidence: two classes in a plane, then small samples with a known truth."""

import warnings
from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit, ndtri

from soundrisk import metrics
from soundrisk.arrays import Floats
from soundrisk.design import Equation
from soundrisk.errors import DataWarning
from soundrisk.linear import LogisticRisk, check_separation
from soundrisk.progress import bar
from soundrisk.report import experiment
from soundrisk.report.experiment import Part
from soundrisk.reproduce.result import Reproduction

# The noise of each regime, and the slope and t-value of the published example.
REGIMES = {"many": (1 / 9, 8.85, 18.4), "few": (1 / 30, 29.6, 13.8), "none": (0, 9824, 0.8)}
POINTS, NEW_POINTS = 2_000, 200_000
METHODS = {"ml": "maximum likelihood", "firth": "Firth", "ridge": "ridge"}

SLOPES = np.array(
    [
        [0.25, 0.2, 0.15, 0.1, 0, 0, 0.3, 0.3, 0.7, -0.7],
        [1.3, 0.15, 0, 0, 0, 0, 0.3, 0, 1.1, -1.1],
        [1, 0.8, 0.6, 0.4, 0, 0, 0.8, 0.8, 1.6, -1.6],
    ]
)
SHARES = np.array([0.5, 0.3, 0.05, 0.03])  # of the patients who have each yes/no predictor
NEW_PATIENTS = 4_000


def run(repeats: int, seed: int) -> Reproduction:
    """Both experiments. The simulation draws `repeats` samples for each of its 18 settings."""
    command = f"soundrisk reproduce separation --repeats {repeats} --seed {seed}"
    parts = [*_plane_parts(seed), *_simulation_parts(simulate(repeats, seed))]
    return Reproduction("Separation and over-confidence", command, parts)


def plane(noise: float, points: int, seed: int) -> tuple[pd.DataFrame, Floats]:
    """Points in a square, classed by the side of x1 + x2 = 0 after logistic noise. The true slopes are 1 / noise."""
    random = np.random.default_rng(seed)
    x = random.uniform(-1, 1, (points, 2))
    return pd.DataFrame(x, columns=["x1", "x2"]), (x.sum(axis=1) + noise * random.logistic(size=points) > 0) * 1.0


def _fitted(method: str, X: pd.DataFrame, y: Floats) -> Equation:
    """Maximum likelihood on separated data stops after 25 steps, as it does without a word in most software."""
    refit = LogisticRisk(method).refitter(X, y, compared=True)
    return refit(np.arange(len(y)), np.ones(len(y)), slice(1)).equation


def _plane_parts(seed: int) -> Iterator[Part]:
    slopes, scores, charts = [], [], {}
    grid = np.linspace(-1, 1, 201)
    square = pd.DataFrame(list(product(grid, grid)), columns=["x2", "x1"])
    for regime, (noise, *published) in REGIMES.items():
        (X, y), (new, truth) = plane(noise, POINTS, seed), plane(noise, NEW_POINTS, seed + 1)
        fits = {method: _fitted(method, X, y) for method in METHODS}
        log_odds, design = fits["ml"](X, {}), np.column_stack([np.ones(POINTS), X])
        variance = np.linalg.inv(design.T * expit(log_odds) * expit(-log_odds) @ design)[1, 1]
        slope, firth = fits["ml"].slopes[0][0], LogisticRisk("firth").fit(X, y).summary().loc["x1"]
        wrong = np.count_nonzero((log_odds > 0) != y)
        found = slope, slope / np.sqrt(variance), *published, *firth[["coef", "low", "high"]]
        slopes.append([regime, wrong, check_separation(X, y).kind, 1 / noise if noise else np.inf, *found])
        for method, name in METHODS.items():
            risk = expit(fits[method](new, {}))
            extreme, sure_and_wrong = np.mean(np.abs(risk - 0.5) > 0.49), np.count_nonzero(np.abs(risk - truth) > 0.999)
            scores.append([regime, name, metrics.log_loss(truth, risk).estimate, extreme, sure_and_wrong])
            surface = expit(fits[method](square, {})).reshape(len(grid), -1)
            title = f"{name[0].upper()}{name[1:]}; {wrong} misclassified"
            charts[f"{regime}-{method}"] = experiment.surface(title, grid, surface, X.to_numpy(), y)

    columns = "regime misclassified separation true_slope ml_slope ml_t published_slope published_t firth low high"
    numbers = pd.DataFrame(slopes, columns=columns.split())
    yield Part(
        "slopes",
        "The slope grows while its t-value falls",
        f"{POINTS:,} points in a square belong to two classes, with less noise in each regime than in the last. Once a "
        "line separates the classes, maximum likelihood has no finite slope: its figure is wherever the software "
        "stopped, here after 25 steps. The published example drew other points. Firth’s estimate stays finite.",
        numbers,
        experiment.table(
            numbers,
            {
                "Misclassified": "{misclassified}",
                "Separation": "{separation}",
                "True slope": "{true_slope:.0f}",
                "ML slope (t)": "{ml_slope:,.2f} ({ml_t:.1f})",
                "Published (t)": "{published_slope:,g} ({published_t})",
                "Firth (95% CI)": "{firth:.1f} ({low:.1f} to {high:,.1f})",
            },
        ),
    )
    numbers = pd.DataFrame(scores, columns=["regime", "fit", "log_loss", "extreme", "sure_and_wrong"])
    yield Part(
        "new-points",
        "The same fits on new points",
        f"Each fit predicts {NEW_POINTS:,} new points. Extreme probabilities are no fault where the truth is extreme. "
        "The fault is to be sure and wrong: to give what happened a probability under 0.1%.",
        numbers,
        experiment.table(
            numbers,
            {
                "Misclassified": "{regime}",
                "Fit": "{fit}",
                "Log-loss": "{log_loss:.4f}",
                "Outside 1% to 99%": "{extreme:.1%}",
                "Sure and wrong": "{sure_and_wrong}",
            },
        ),
        charts,
        "The training points over the probability of the red class. The bands change at 1, 10, 30, 70, 90 and 99%.",
    )


def simulate(repeats: int, seed: int) -> pd.DataFrame:
    """A row for each sample: each fit's figures on new patients, and whether Firth's intervals hold the truth."""
    settings = list(product([0.05, 0.3], [2, 5, 10], range(len(SLOPES))))
    population = _predictors(200_000, np.random.default_rng(seed)).to_numpy()
    intercepts = {(rate, model): _intercept(population @ SLOPES[model], rate) for rate, _, model in settings}
    found = []
    for step in bar(range(repeats * len(settings)), "simulation"):
        rate, per_variable, model = settings[step % len(settings)]
        rows = round(per_variable * SLOPES.shape[1] / rate)
        sample = _sample(rows, intercepts[rate, model], SLOPES[model], np.random.default_rng([seed, step]))
        found.append({"event_rate": rate, "events_per_variable": per_variable, "rows": rows, **sample})
    return pd.DataFrame(found)


def _intercept(effects: Floats, rate: float) -> float:
    return brentq(lambda shift: expit(effects + shift).mean() - rate, -10, 5, xtol=1e-4)


def _predictors(rows: int, random: np.random.Generator) -> pd.DataFrame:
    """Ten normals with a correlation of 0.3. The last four are cut into yes and no."""
    x = np.sqrt(0.7) * random.normal(size=(rows, 10)) + np.sqrt(0.3) * random.normal(size=(rows, 1))
    x[:, 6:] = x[:, 6:] > -ndtri(SHARES)
    return pd.DataFrame(x).add_prefix("x")


def _sample(rows: int, intercept: float, slopes: Floats, random: np.random.Generator) -> dict[str, float]:
    X = _predictors(rows + NEW_PATIENTS, random)
    truth = expit(intercept + X.to_numpy() @ slopes)
    y = (random.random(len(X)) < truth) * 1.0
    train, new = X[:rows], X[rows:]
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        firth = LogisticRisk("firth").fit(train, y[:rows])
        summary = firth.summary().reindex(X.columns)
    covered = ((summary["low"] <= slopes) & (slopes <= summary["high"]))[summary["coef"].notna()]
    found = {"separated": bool(check_separation(train, y[:rows])), "coverage": covered.mean()}
    found |= {"coverage_continuous": covered.get("x0", np.nan) * 1.0, "coverage_rare": covered.get("x9", np.nan) * 1.0}
    for method in METHODS:
        equation = firth.equation_ if method == "firth" else _fitted(method, train, y[:rows])
        risk = expit(equation(new, {}))
        found[f"{method}_slope"] = metrics.calibration_slope(y[rows:], risk, ci=False).estimate
        found[f"{method}_excess"] = 1000 * metrics.compare(y[rows:], risk, truth[rows:], metric="log_loss").estimate
    return found


def _simulation_parts(samples: pd.DataFrame) -> Iterator[Part]:
    cells = samples.groupby(["event_rate", "events_per_variable", "rows"])
    slopes = [f"{method}_slope" for method in METHODS]
    spread = [cells[slopes].quantile(share).add_suffix(end) for share, end in ((0.05, "_low"), (0.95, "_high"))]
    numbers = cells.mean().drop(columns=slopes).join([cells[slopes].median(), *spread]).reset_index()
    setting = {"Event rate": "{event_rate:.0%}", "EPV": "{events_per_variable}"}
    yield Part(
        "calibration",
        "Small samples: calibration on new patients",
        f"Ten correlated predictors, six continuous and four yes/no (50, 30, 5 and 3%), at 2, 5 and 10 events per "
        f"variable (EPV). Each line has {len(samples) // len(numbers):,} samples from three true models, scored on "
        f"{NEW_PATIENTS:,} new patients. A cell holds the median calibration slope, its 5th to 95th percentile, and "
        "1000 × the log-loss above the true model’s. A slope under 1 is over-confidence. Ridge is soundrisk’s default.",
        numbers.drop(columns=numbers.filter(like="coverage").columns),
        experiment.table(
            numbers,
            setting
            | {"Separated": "{separated:.0%}"}
            | {
                name[0].upper()
                + name[1:]: "{@_slope:.2f} ({@_slope_low:z.2f} to {@_slope_high:.2f}); {@_excess:.0f}".replace(
                    "@", method
                )
                for method, name in METHODS.items()
            },
        ),
    )
    yield Part(
        "coverage",
        "Small samples: do Firth’s 95% intervals hold the truth?",
        "The share of profile-likelihood intervals that cover the true slope, in the same samples.",
        numbers[["event_rate", "events_per_variable", "coverage", "coverage_continuous", "coverage_rare"]],
        experiment.table(
            numbers,
            setting
            | {
                "All ten slopes": "{coverage:.1%}",
                "The first continuous": "{coverage_continuous:.1%}",
                "The 3% predictor": "{coverage_rare:.1%}",
            },
        ),
    )
