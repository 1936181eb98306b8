"""Robust objectives: simulated tables, real cohorts, variants of Colored MNIST, and the time of an IRM step.

python benchmarks/shortcuts.py tables | cohorts FOLDER | variants MNIST | speed
"""

import sys
from pathlib import Path

from timing import race  # isort: split

import cohorts
import numpy as np
import pandas as pd
import torch
from scipy.special import expit
from scipy.stats import ortho_group
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

import soundrisk
from soundrisk import NeuralRisk, NeuralSurvival, metrics
from soundrisk.nn import irm_penalty
from soundrisk.reproduce import colored_mnist, mnist

OBJECTIVES = ["erm", "irm", "vrex", "groupdro", "stable"]
SLOPES, HORIZON = np.array([1, -0.8, 0.6, 0.4, 0, 0]), 0.6


def table(random, agreements, intercepts, timed, rows=4000, shift=0.0):
    """Six normal predictors, and a marker that copies the outcome so often at each site."""
    site = np.repeat(np.arange(len(agreements)), rows)
    X = random.normal(size=(len(site), 6)) + shift * random.normal(size=(len(agreements), 6))[site]
    score = X @ SLOPES + np.array(intercepts)[site]
    time, end = random.exponential(np.exp(-score)), random.exponential(2, len(site))
    status = time <= HORIZON if timed else random.random(len(site)) < expit(score)
    marker = status ^ (random.random(len(site)) > np.array(agreements)[site])
    y = pd.DataFrame({"event": time <= end, "time": np.minimum(time, end)}) if timed else status
    return np.column_stack([X, marker]), y, site, status, score


def tables():
    cases = {
        "shortcut": ((0.95, 0.85, 0.7), 0.1, 0.0, False),
        "shortcut, rotated": ((0.95, 0.85, 0.7), 0.1, 0.0, True),
        "no shortcut": ((0.5, 0.5, 0.5), 0.5, 0.0, False),
        "no shortcut, other case mix": ((0.5, 0.5, 0.5), 0.5, 0.7, False),
    }
    for timed in False, True:
        for name, (agreements, later, shift, rotated) in cases.items():
            found = []
            for seed in range(5):
                random = np.random.default_rng(seed)
                X, y, site, _, _ = table(random, agreements, (-1, 0.7, 0), timed, shift=shift)
                new, _, _, status, score = table(random, [later], [0], timed, rows=20_000, shift=shift)
                turn = ortho_group.rvs(7, random_state=seed) if rotated else np.eye(7)
                found.append({"truth": metrics.auc(status, score, ci=False).estimate})
                for objective in OBJECTIVES:
                    model = NeuralSurvival(horizon=HORIZON) if timed else NeuralRisk()
                    model.set_params(objective=objective, random_state=seed).fit(X @ turn, y, site=site)
                    found[-1][objective] = metrics.auc(status, model.predict_proba(new @ turn)[:, 1]).estimate
            print(
                "time to event" if timed else "yes/no", name, pd.DataFrame(found).mean().round(3).to_dict(), flush=True
            )


def real(folder):
    for name in "heart4", "gusto", "ist":
        data, found = cohorts.load(name, folder), []
        for seed in range(5):
            study = soundrisk.study(
                data,
                outcome="y",
                site="site",
                predictors=cohorts.SOURCES[name].columns,
                keep=["0", "-1", "99"],
                model={objective: f"neural:objective={objective}" for objective in OBJECTIVES},
                seed=seed,
            )
            found.append(study.metrics.query("scope in ('overall', 'pooled', 'worst')"))
        means = pd.concat(found).pivot_table("estimate", "model", ["scope", "metric"]).loc[OBJECTIVES]
        print(
            name, means[[("pooled", "auc"), ("worst", "auc"), ("overall", "log_loss")]].round(4), sep="\n", flush=True
        )


def variants(path):
    """All with the even and odd rows as sites."""
    images = mnist.read(Path(path))
    cases = {
        "odd digits": {"label": lambda digit: digit % 2 == 1},
        "flips of 5% and 30%": {"flips": (0.05, 0.3)},
        "three sites": {"flips": (0.1, 0.2, 0.3)},
        "prime digits, four sites": {
            "label": lambda digit: np.isin(digit, [2, 3, 5, 7]),
            "flips": (0.1, 0.15, 0.2, 0.25),
        },
    }
    for name, options in cases.items():
        found = []
        for seed in range(5, 8):
            sets = mnist.environments(images, seed, interleaved=True, **options)
            found += [it for _, _, it in colored_mnist.scored({"ERM": {}, **colored_mnist.ROBUST}, sets, seed)]
        print(name, pd.DataFrame(found).groupby("method", sort=False)["test"].agg(["mean", "min"]).round(1), flush=True)


def speed():
    """One whole step of a 30-64-64-1 network, with the same optimiser. The usual loop takes one site at a time."""
    for sites, rows in (3, 32), (3, 256), (20, 32), (20, 256):
        print(
            f"{sites} sites of {rows} rows: {{:.2f}} ms against {{:.2f}}, ratio {{:.1f}}".format(
                *step_times(sites, rows)
            )
        )


def step_times(sites, rows):
    layers = [
        torch.nn.Linear(30, 64),
        torch.nn.ReLU(),
        torch.nn.Linear(64, 64),
        torch.nn.ReLU(),
        torch.nn.Linear(64, 1),
    ]
    network = torch.nn.Sequential(*layers)
    optimiser = torch.optim.AdamW(network.parameters(), 1e-4, fused=True)
    x, y, site = torch.randn(sites * rows, 30), torch.rand(sites * rows).round(), torch.arange(sites * rows) // rows

    def closed_form():
        logits = network(x)[:, 0]
        return cross_entropy(logits, y) + 10 * irm_penalty(logits, y, site)

    def usual():
        total = 0
        for own, outcome in zip(x.split(rows), y.split(rows), strict=True):
            logits, scale = network(own)[:, 0], torch.ones((), requires_grad=True)
            halves = (cross_entropy(logits[at::2] * scale, outcome[at::2]) for at in (0, 1))
            first, second = (torch.autograd.grad(half, scale, create_graph=True)[0] for half in halves)
            total = total + cross_entropy(logits, outcome) + 10 * first * second
        return total / sites

    def step(objective):
        optimiser.zero_grad()
        objective().backward()
        optimiser.step()

    ours, theirs = race(lambda: step(closed_form), lambda: step(usual), repeats=15)
    return 1000 * ours, 1000 * theirs, theirs / ours


if __name__ == "__main__":
    {"tables": tables, "cohorts": real, "variants": variants, "speed": speed}[sys.argv[1]](*sys.argv[2:])
