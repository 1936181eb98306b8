"""Firth, maximum likelihood and the separation check against firthmodels, both through their public interfaces.

pip install firthmodels numba && python benchmarks/logistic.py [SEED]
"""

import sys
from functools import partial

from timing import race  # isort: split

import numpy as np
from firthmodels import FirthLogisticRegression, detect_separation

from soundrisk import LogisticRisk, check_separation

SIZES = {(200, 10): 21, (1_000, 20): 11, (5_000, 30): 7, (30_000, 40): 3, (200_000, 50): 3}  # with their repeats


def simulate(rows, columns, seed):
    """70% correlated normal columns and 30% yes/no ones, with about a quarter events."""
    random = np.random.default_rng(seed)
    X = np.sqrt(0.7) * random.normal(size=(rows, columns)) + np.sqrt(0.3) * random.normal(size=(rows, 1))
    X[:, int(0.7 * columns) :] = X[:, int(0.7 * columns) :] > 0.5
    log_odds = X @ random.normal(size=columns) / np.sqrt(columns)
    return X, (random.logistic(size=rows) < log_odds - log_odds.mean() - 1.3).astype(int)


def tasks(X, y):
    """Each task's name, our way, and the peer's ways."""

    def peer(then=lambda model: model, X=X, **settings):
        fit = lambda backend: then(FirthLogisticRegression(backend=backend, **settings).fit(X, y))  # noqa: E731
        return [partial(fit, backend) for backend in ("numba", "numpy")]

    yield "Firth fit", lambda: LogisticRisk("firth").fit(X, y), peer()
    yield "ML fit", lambda: LogisticRisk("ml").fit(X, y), peer(penalty_weight=0)
    if len(y) <= 5_000:
        everything = peer(lambda model: model.lrt().conf_int(method="pl"))
        yield "Firth, limits, tests", lambda: LogisticRisk("firth").fit(X, y).summary(), everything
    rare = np.column_stack([X[:, :-1], (np.cumsum(y) <= 5) * y])
    if len(y) <= 1_000:
        for name, own, others in (
            ("separated: Firth fit", lambda model: model, lambda model: model),
            ("separated: all limits", LogisticRisk.summary, lambda model: model.lrt().conf_int(method="pl")),
        ):
            yield name, lambda own=own: own(LogisticRisk("firth").fit(rare, y)), peer(others, rare)
    outcomes = {"none": (X, y), "quasi": (rare, y), "complete": (X, (X.sum(axis=1) > 2).astype(int))}
    for kind, data in outcomes.items():
        assert check_separation(*data).kind == kind
        if kind == "complete":
            peers = [partial(detect_separation, *data)]
            yield "complete, kind alone", lambda data=data: check_separation(*data).kind, peers
        yield (
            f"separation: {kind}",
            lambda data=data: check_separation(*data).terms,
            [partial(detect_separation, *data)],
        )


if __name__ == "__main__":
    print("CPU milliseconds: soundrisk, and the faster of firthmodels' backends")
    for (rows, columns), repeats in SIZES.items():
        print(f"{rows:,} by {columns}")
        for name, ours, peers in tasks(*simulate(rows, columns, int(sys.argv[1]) if sys.argv[1:] else 0)):
            own, *others = race(ours, *peers, repeats=1 if rows > 1e5 and "separation" in name else repeats)
            print(f"  {name:22}{1e3 * own:10.2f}{1e3 * min(others):10.2f}{min(others) / own:8.1f}x", flush=True)
