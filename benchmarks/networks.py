"""Survival networks against pycox and Cox regression: five-fold accuracy, time to the early stop, and large fits.

pip install SurvSet pycox lifelines && python benchmarks/networks.py [accuracy] [speed] [scale]
"""

import sys
import time
import warnings

from timing import process  # isort: split

import numpy as np
import pandas as pd
import torch
from sklearn.model_selection import StratifiedKFold, train_test_split

from soundrisk import NeuralSurvival, metrics
from soundrisk.design import encode
from soundrisk.design.features import Features
from soundrisk.reproduce.survival_bias import public

YEAR = {"support2": 365, "flchain": 365, "rott2": 12}
SHAPES = ["support2", "flchain", "rott2", "GBSG2", "dataOvarian1", "rhc", "prostateSurvival", "hdfail"]


def load(name):
    X, y = public(name)
    return X, pd.DataFrame({"event": y.cause, "time": y.time})


def usual_inputs(X, new):
    """Medians for gaps, standardised numbers, and a column for each level."""
    both = pd.get_dummies(pd.concat([X, new]).fillna(X.median(numeric_only=True)), drop_first=True, dtype=float)
    both = both.loc[:, both[: len(X)].std() > 0]
    numbers = both.filter(like="num_").columns.intersection(X.columns)
    both[numbers] = (both[numbers] - X[numbers].mean()) / both[numbers][: len(X)].std()
    return both[: len(X)], both[len(X) :]


def our_inputs(X, new):
    features = Features.learn([encode(name, X[name]) for name in X], np.arange(len(X)), np.ones(len(X)))
    return features(X, {}), features(new, {})


def ours(**settings):
    def fit(X, y, new):
        start, model = time.process_time(), NeuralSurvival(progress=False, **settings).fit(X, y)
        return time.process_time() - start, lambda times: model.predict_risk(new, np.minimum(times, model.cuts_[-1]))

    return fit


def pycox(inputs, rate=0.001):
    """LogisticHazard with our layers, and its own default batch, optimiser and patience. Its inputs are not timed."""
    import torchtuples
    from pycox.models import LogisticHazard

    def fit(X, y, new):
        x, new = (np.asarray(part, np.float32) for part in inputs(X, new))
        start, own = time.process_time(), NeuralSurvival()
        torch.manual_seed(0)
        np.random.seed(0)  # noqa: NPY002
        labels = LogisticHazard.label_transform(own.bins + 1, scheme="quantiles")
        bins, event = labels.fit_transform(y.time.to_numpy(float), y.event.to_numpy())
        train, aside = train_test_split(np.arange(len(x)), test_size=0.2, stratify=event, random_state=0)
        layers = [own.width] * own.depth
        network = torchtuples.practical.MLPVanilla(x.shape[1], layers, labels.out_features, False, 0.2, torch.nn.SiLU)
        model = LogisticHazard(network, torchtuples.optim.Adam(rate), duration_index=labels.cuts)
        model.fit(
            x[train],
            (bins[train], event[train]),
            epochs=own.epochs,
            callbacks=[torchtuples.callbacks.EarlyStopping()],
            val_data=(x[aside], (bins[aside], event[aside])),
            verbose=False,
        )
        seconds = time.process_time() - start
        return seconds, lambda times: np.array(
            [1 - np.interp(times, labels.cuts, it) for it in model.predict_surv(new).clip(0, 1)]
        )

    return fit


def cox(X, y, new):
    from lifelines import CoxPHFitter

    (x, new), start = usual_inputs(X, new), time.process_time()
    model = CoxPHFitter(penalizer=1e-4).fit(x.join(y), "time", "event", fit_options={"step_size": 0.5})
    return time.process_time() - start, lambda times: 1 - model.predict_survival_function(new, times).to_numpy().T


def five_fold(name, models):
    """Each model's mean seconds for a fit, and its figures over all held-out rows. The models take turns."""
    X, y = load(name)
    even, year = np.linspace(0, y.time.quantile(0.9), 51)[1:], YEAR.get(name, y.time.median())
    times = np.unique([0, year, *even, *y.time[y.event > 0].quantile(np.linspace(0, 1, 101))])
    seconds, risks = np.zeros(len(models)), np.empty((len(models), len(X), len(times)))
    for train, held in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y.event):
        for at, fit in enumerate(models.values()):
            taken, predict = fit(X.iloc[train], y.iloc[train], X.iloc[held])
            seconds[at], risks[at, held] = seconds[at] + taken / 5, predict(times)
    # Where predictors tell who is censored, censoring weights can reward wrong risks. Few are censored this early.
    early = times <= max(y.time[y.event == 0].quantile(0.1), even[0])
    figures = [
        {
            "C": metrics.concordance(y, risk, kind="antolini", times=times, ci=False),
            "IBS": metrics.integrated_brier(y, risk[:, np.isin(times, even)], even, ci=False),
            "early IBS": metrics.integrated_brier(y, risk[:, early], times[early], ci=False),
            "late O:E": metrics.oe(y, risk[:, times == even[-1]][:, 0], horizon=even[-1], ci=False),
            "slope": metrics.calibration_slope(y, risk[:, times == year][:, 0], horizon=year, ci=False),
            "O:E": metrics.oe(y, risk[:, times == year][:, 0], horizon=year, ci=False),
        }
        for risk in risks
    ]
    return pd.DataFrame(figures, list(models)).map(lambda it: it.estimate).assign(seconds=seconds)


def accuracy():
    models = {head: ours(head=head) for head in ("hazard", "deephit", "drsa", "cox")}
    models |= {"pycox": pycox(usual_inputs), "lifelines": cox}
    for name in YEAR:
        print(f"{name}, with slope and O:E at one year\n{five_fold(name, models).round(4)}\n", flush=True)


def speed():
    models = {
        "one": ours(members=1),
        "ensemble": ours(),
        "pycox": pycox(our_inputs),
        "pycox 0.01": pycox(our_inputs, 0.01),
    }
    models["pycox, usual inputs"] = pycox(usual_inputs)
    X, y = load("GBSG2")
    for fit in models.values():
        fit(X, y, X)  # to warm up
    for name in SHAPES:
        found = five_fold(name, models)
        found["ratio"] = found.seconds["pycox"] / found.seconds
        print(
            f"{name} {load(name)[0].shape}\n{found[['IBS', 'early IBS', 'late O:E', 'seconds', 'ratio']].round(4)}\n",
            flush=True,
        )


def one_fit(rows):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows + 20_000, 30))
    hazard = np.exp(X @ np.linspace(0.3, 0, 30) + 0.5 * X[:, 0] * X[:, 1] + 0.5 * np.abs(X[:, 2]) - 1)
    event, end = random.exponential(1 / hazard[:rows]), random.exponential(2, rows)
    model, start = NeuralSurvival(device="cpu"), time.process_time()
    model.fit(X[:rows], {"event": event <= end, "time": np.minimum(event, end)})
    seconds, error = time.process_time() - start, model.predict_risk(X[rows:], 1)[:, 0] + np.expm1(-hazard[rows:])
    print(
        f"{rows:>10,} rows{seconds:7.1f} CPU s, mean error of a risk {np.abs(error).mean():.4f}",
        end="",
        file=sys.stderr,
    )


def scale():
    for rows in 500, 10_000, 100_000, 1_000_000:
        print(f"{process(__file__, rows)[1]:6.2f} GB", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if sys.argv[1:] and sys.argv[1].isdigit():
        one_fit(int(sys.argv[1]))
    else:
        for part in scale, accuracy, speed:  # a child's peak memory starts from its parent's, so that part comes first
            if part.__name__ in sys.argv or not sys.argv[1:]:
                part()
