"""Every command and metric on simulated cohorts of many shapes, to see that nothing grows faster than its job.

python benchmarks/shapes.py [commands] [metrics]
"""

import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from timing import process, race  # isort: split

import numpy as np
import pandas as pd

import soundrisk
from soundrisk import metrics

SHAPES = {  # rows, columns, sites, the log-odds of the average patient, and the unit that times are rounded up to
    "small": (500, 10, 4, -1.5, 1e-4),
    "usual": (20_000, 20, 15, -1.5, 1e-4),
    "ten times that": (200_000, 20, 15, -1.5, 1e-4),
    "wide": (300, 5_000, 4, -1.0, 1e-4),
    "many sites": (30_000, 10, 3_000, -1.5, 1e-4),
    "rare events": (100_000, 10, 20, -7.0, 1e-4),
    "heavy ties": (50_000, 10, 20, -1.5, 1.0),
}


def simulate(rows, columns, sites, level, unit):
    """The predictors and the site; a yes/no outcome; a status and a time; and the true linear predictor."""
    random = np.random.default_rng(1)
    X, site = random.normal(size=(rows, columns)).round(3), random.integers(sites, size=rows)
    score = X[:, :8] @ np.linspace(0.6, 0.1, 8) + random.normal(0, 0.3, sites)[site] + level
    time, end = 5 * random.exponential(np.exp(-score)), random.uniform(0, 10, rows)
    followup = {"event": (time <= end) * 1, "time": (np.ceil(np.minimum(time, end) / unit) * unit).round(4)}
    table = pd.DataFrame(X).add_prefix("x").assign(kind=random.choice(list("ABCDE"), rows), site=site)
    return table, (random.logistic(size=rows) < score) * 1, followup, score


def write(shape, timed, folder):
    table, y, followup, _ = simulate(*shape)
    table = table.assign(**followup) if timed else table.assign(event=y)
    table.to_csv(folder / "cohort.csv", index=False)
    table.drop(columns="site").to_csv(folder / "local.csv", index=False)


def commands():
    print("CPU seconds and GB, with start-up: study without resamples, predict, validate --saved, update")
    for name, shape in SHAPES.items():
        for timed in [True] if name == "heavy ties" else [False, True]:
            with tempfile.TemporaryDirectory() as scratch:
                folder = Path(scratch)
                with ProcessPoolExecutor(1) as apart:  # a child's peak memory starts from its parent's
                    apart.submit(write, shape, timed, folder).result()
                data, model, outcome = folder / "cohort.csv", folder / "study", ("--outcome", "event")
                times = ("--time", "time", "--horizon", 3) * timed
                jobs = {
                    "study": [data, *outcome, *times, "--site", "site", "--bootstrap", 0],
                    "predict": [model, data],
                    "validate": [data, *outcome, "--saved", model],
                    "update": [model, folder / "local.csv", *outcome],
                }
                found = [process("-m", "soundrisk", job, *it, "--out", folder / job) for job, it in jobs.items()]
            cells = (f"{seconds:8.1f}{gigabytes:5.1f}" for seconds, gigabytes in found)
            print(f"  {name:16}{'times' if timed else 'yes/no':8}", *cells, flush=True)


def functions(rows):
    table, y, followup, score = simulate(rows, 10, 20, -1.5, 1e-4)
    risk, times = -np.expm1(-np.exp(score) * 0.6), np.linspace(0.5, 8, 10)
    curves, X = -np.expm1(-np.outer(np.exp(score), times / 5)), table.drop(columns="site")
    for name in "auc", "brier", "log_loss", "calibration", "ici", "calibration_curve":
        yield name, lambda name=name: getattr(metrics, name)(y, risk)
        yield f"{name} by a horizon", lambda name=name: getattr(metrics, name)(followup, risk, horizon=3)
    yield "auc_within_site", lambda: metrics.auc_within_site(y, risk, table.site)
    yield "compare", lambda: metrics.compare(y, risk, risk.round(1))
    yield "net_benefit", lambda: metrics.net_benefit(y, risk, np.linspace(0.01, 0.5, 50))
    yield "concordance", lambda: metrics.concordance(followup, risk)
    yield "gnd_test", lambda: metrics.gnd_test(followup, risk, horizon=3)
    yield "aalen_johansen", lambda: metrics.aalen_johansen(followup, times)
    for name in "integrated_brier", "d_calibration":
        yield name, lambda name=name: getattr(metrics, name)(followup, curves, times)
    yield "check_separation", lambda: soundrisk.check_separation(X, y)
    yield "LogisticRisk", lambda: soundrisk.LogisticRisk().fit(X, y).predict_interval(X)
    yield "LinearSurvival", lambda: soundrisk.LinearSurvival().fit(X, followup).predict_interval(X, [3])


def scaling():
    print("CPU milliseconds at 2,000, 20,000 and 200,000 rows")
    found = [
        {name: 1e3 * race(job, repeats=1)[0] for name, job in functions(rows)} for rows in (2_000, 20_000, 200_000)
    ]
    print(pd.DataFrame(found).T.round(1).to_string(header=False))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name, part in ("commands", commands), ("metrics", scaling):
        if name in sys.argv or not sys.argv[1:]:
            part()
