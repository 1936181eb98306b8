"""One hazard for all bins and patients, estimated by each loss, beside what the theory says."""

import numpy as np
import pandas as pd
import torch
from scipy.optimize import brentq, minimize_scalar
from scipy.special import expit, polygamma

from soundrisk import nn
from soundrisk.arrays import Ints
from soundrisk.report import experiment
from soundrisk.report.experiment import Line, Part

HAZARD, PATIENTS = 0.05, 200_000
SHARES = (0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)  # censored. No more than 1 − HAZARD can be


def part(seed: int) -> Part:
    """The simulation, as a section of the page."""
    random, found = np.random.default_rng(seed), []
    for share in SHARES:
        event = random.geometric(HAZARD, PATIENTS)
        end = random.geometric(min((HAZARD / (1 - share) - HAZARD) / (1 - HAZARD), 1), PATIENTS) if share else event
        fits = [fitted(np.minimum(event, end), (event <= end) * 1, loss) for loss in ("nll", "ce")]
        found.append([share, *fits, exact(share), fits[1] / HAZARD])
    numbers = pd.DataFrame(found, columns=["censored", "nll", "ce", "ce_exact", "ratio"])
    shares, some = np.linspace(0.04, 0.95, 92), numbers[1:]
    hazards = [
        Line("truth", [0, 0.95], [HAZARD] * 2, 0),
        Line("likelihood", numbers["censored"], numbers["nll"], 1, dots=True),
        Line("cross-entropy, exact", shares, list(map(exact, shares)), 3),
        Line("cross-entropy", some["censored"], some["ce"], 3, dots=True),
    ]
    shares = np.linspace(0.02, 0.999, 99)
    ratios = [Line("likelihood", [0, 1], [1, 1], 1), Line("cross-entropy", shares, list(map(limit, shares)), 3)]
    return Part(
        "constant-hazard",
        "One constant hazard",
        f"Each line has {PATIENTS:,} simulated patients with a hazard of {HAZARD} in every bin, and geometric "
        "censoring. Each loss is minimised over one hazard. Cross-entropy credits an event with all the bins before "
        "it, so only the censored patients hold its hazard down: without them it is 1.",
        numbers,
        experiment.table(
            numbers,
            {
                "Censored": "{censored:.0%}",
                "Likelihood": "{nll:.4f}",
                "Cross-entropy": "{ce:.4f}",
                "Its exact value": "{ce_exact:.4f}",
                "Times the truth": "{ratio:.2f}",
            },
        ),
        {
            "hazard": experiment.lines(f"A hazard of {HAZARD}", "Censored", "Estimated hazard", hazards, percent="x"),
            "limit": experiment.lines("Any small hazard, exact", "Censored", "Estimate / truth", ratios, percent="x"),
        },
        "Dots are the simulation, and lines the theory. Both curves of cross-entropy run off the chart at the left.",
    )


def fitted(time: Ints, event: Ints, loss: str) -> float:
    """The hazard that minimises soundrisk's loss. Times count bins, from 1."""
    kinds, patients = np.unique(2 * (time - 1) + event, return_counts=True)
    bins, happened = torch.tensor(kinds // 2), torch.tensor(kinds % 2)

    def total(logit: float) -> float:
        logits = torch.full((len(kinds), int(time.max())), logit, dtype=torch.float64)
        return float({"nll": nn.nll_loss, "ce": nn.ce_loss}[loss](logits, bins, happened).numpy() @ patients)

    return expit(minimize_scalar(total, bounds=(-8, 20)).x)


def exact(share: float) -> float:
    """Where the expected cross-entropy is least, with this share censored."""
    if not share:
        return 1.0
    leaving, time = min(HAZARD / (1 - share), 1), np.arange(1, 2_000)
    events = (1 - share) * leaving * (1 - leaving) ** (time - 1)

    def slope(rate: float) -> float:
        return events @ (time * np.exp(-rate * time) / -np.expm1(-rate * time)) - share / leaving

    return -np.expm1(-brentq(slope, 1e-6, 20))


def limit(share: float) -> float:
    """Cross-entropy's estimate over the truth, as the hazard goes to 0."""
    return brentq(lambda u: polygamma(1, 1 + 1 / u) / u**2 - share / (1 - share), 1e-6, 1e3) / (1 - share)
