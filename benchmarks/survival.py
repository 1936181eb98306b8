"""The time-to-event study against Cox regression in lifelines, and one large fit.

pip install lifelines && python benchmarks/survival.py FOLDER_OF_COHORTS
"""

import sys
import time
import warnings

from timing import process, race  # isort: split

import numpy as np
import pandas as pd
from cohorts import TIMED, load_timed

import soundrisk
from soundrisk import metrics


def cox_risks(table, horizons):
    """Leave one site out: median or commonest level for gaps, one-hot levels, and a Cox model for each cause."""
    from lifelines import CoxPHFitter

    X, risks = table.drop(columns=["event", "time", "site"]), np.empty((len(table), len(horizons)))
    text = X.select_dtypes(exclude="number").columns
    for held in table.groupby("site").indices.values():
        train = np.setdiff1d(np.arange(len(X)), held)
        fills = {name: it.mode()[0] if name in text else it.median() for name, it in X.iloc[train].items()}
        design = pd.get_dummies(X.fillna(fills), drop_first=True, dtype=float)
        design = design.loc[:, design.iloc[train].std() > 0]
        times, hazards = np.union1d(table.time[train], horizons), []
        for cause in range(1, table.event.max() + 1):
            rows = design.assign(time=table.time, event=table.event == cause).iloc[train]
            # lifelines stops at a level that has no events without a slight penalty, and in a small cohort its default
            # steps can run off to nonsense without an error.
            options = {"step_size": 0.3} if len(table) < 1000 else {}
            model = CoxPHFitter(penalizer=1e-4).fit(rows, "time", "event", fit_options=options)
            hazards.append(model.predict_cumulative_hazard(design.iloc[held], times).to_numpy())
        steps, total = np.diff(hazards, axis=1, prepend=0), np.sum(hazards, axis=0)
        falls = -np.diff(np.exp(-total), axis=0, prepend=1)
        incidence = np.cumsum(falls * steps[0] / np.maximum(steps.sum(axis=0), 1e-300), axis=0)
        risks[held] = incidence[np.searchsorted(times, horizons)].T
    return risks


def held_out(table, horizons):
    options = {"competing": 2, "event": 1} if table.event.max() > 1 else {}
    return soundrisk.study(
        table, outcome="event", time="time", site="site", horizon=horizons, bootstrap=0, progress=False, **options
    )


def accuracy(folder):
    print("Held-out Brier score: soundrisk, Cox, and the difference with its 95% interval")
    for name, source in TIMED.items():
        table = load_timed(name, folder)
        predictions, peer = held_out(table, source.horizons).predictions, cox_risks(table, source.horizons)
        for horizon, other in zip(source.horizons, peer.T, strict=True):
            own = predictions.risk[predictions.horizon == horizon].to_numpy()
            ours, cox = (metrics.brier(table, risk, horizon=horizon).estimate for risk in (own, other))
            gap = metrics.compare(table, own, other, metric="brier", horizon=horizon)
            print(
                f"  {name:10}{horizon:6}{ours:8.4f}{cox:8.4f}{gap.estimate:+9.4f} ({gap.low:+.4f} to {gap.high:+.4f})"
            )


def folds(folder):
    table, horizons = load_timed("ist", folder), TIMED["ist"].horizons
    ours, peer = race(lambda: held_out(table, horizons).metrics, lambda: cox_risks(table, horizons), repeats=3)
    print(f"Leave-one-site-out on ist, CPU seconds: {ours:.1f} with all metrics, Cox {peer:.1f}: {peer / ours:.1f}x")


def one_fit(rows, method):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, 30))
    event, end = random.exponential(np.exp(-X @ np.linspace(0.3, 0, 30))), random.exponential(2, rows)
    estimator, start = soundrisk.LinearSurvival(method), time.process_time()
    estimator.fit(X, {"event": event <= end, "time": np.minimum(event, end)})
    print(f"  {method:6}{rows:>10,} rows{time.process_time() - start:7.1f} CPU s", end="", file=sys.stderr)


def scale(_):
    print("One fit to 30 continuous columns, with the process's peak memory", flush=True)
    for method in "ridge", "firth":
        for rows in 100_000, 1_000_000:
            print(f"{process(__file__, rows, method)[1]:6.2f} GB", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if sys.argv[1].isdigit():
        one_fit(int(sys.argv[1]), sys.argv[2])
    else:
        for part in scale, accuracy, folds:  # a child's peak memory starts from its parent's, so that part comes first
            part(sys.argv[1])
