"""Colored MNIST: IRM and the modular encoder beside their published figures (Bae, Kim and Chang 2024)."""

import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from soundrisk import cache, metrics
from soundrisk.nn.estimators import NeuralRisk
from soundrisk.progress import bar
from soundrisk.report import experiment
from soundrisk.report.experiment import Line, Part
from soundrisk.reproduce import mnist, modules
from soundrisk.reproduce.result import Reproduction
from soundrisk.text import count

MODULAR = "Modular IRM, end to end"
ROBUST = {"IRM": {"objective": "irm"}, "V-REx": {"objective": "vrex"}, "stable": {"objective": "stable"}}
METHODS: dict[str, dict[str, Any]] = {
    "ERM": {},
    **ROBUST,
    "IRM, end to end": {"objective": "irm", "training": "end_to_end"},
    MODULAR: {"objective": "irm", "training": "end_to_end", "modules": 3},
}
PUBLISHED = {"ERM": "88.6 / 16.4", "IRM, end to end": "73.4 / 60.5", MODULAR: "74.9 / 66.5"}


def run(path: Path | None, seeds: int) -> Reproduction:
    """With default settings apart from the encoder and the objective."""
    images = mnist.read(path)
    alike: list[dict[str, Any]] = []
    unlike: list[dict[str, Any]] = []
    knocked, paths = [], []
    for seed in bar(range(seeds), "seeds"):
        training, validation, test = sets = mnist.environments(images, seed)
        for name, model, figures in scored(METHODS, sets, seed):
            alike.append(figures)
            if name == MODULAR:
                knocked.append(modules.examine(model, validation, test).assign(seed=seed))
            elif name == "IRM" and model.robustness_ and model.robustness_.path:
                paths.append(np.array(model.robustness_.path))
        others = mnist.environments(images, seed, interleaved=True)
        unlike += [figures for _, _, figures in scored({"ERM": {}, **ROBUST}, others, seed)]
    opening = (
        f"The label says whether the digit is under 5, and is wrong for {mnist.LABEL_NOISE:.0%} of the images, so "
        "shape can reach 75%. Colour agrees with the label for 90% and 80% at the two training sites, and for 10% at "
        f"the test site. Each model saw {len(training.y):,} images, and chose its penalty from the training sites "
        "alone. Unless it says end to end, only the last layer was refitted under the penalty."
    )
    different = (
        "Here the two sites are MNIST’s even and odd rows, whose handwriting differs. A network can then meet a "
        "penalty by telling the sites apart, and keep the colour. Real hospitals always look different."
    )
    parts = [
        _part("sites-alike", "Two sites that differ only in the shortcut", opening, alike, PUBLISHED, _charts(paths)),
        _part("sites-unlike", "Two sites that also look different", different, unlike, {}, {}),
        modules.part(pd.concat(knocked)),
    ]
    options = shlex.join([*(["--data", path.name] if path else []), "--seeds", str(seeds)])
    return Reproduction("Colored MNIST", f"soundrisk reproduce colored-mnist {options}", parts)


def scored(
    methods: Mapping[str, Mapping[str, Any]], sets: tuple[mnist.Coloured, ...], seed: int
) -> Iterator[tuple[str, NeuralRisk, dict[str, Any]]]:
    """Each method's model and figures. Those with the same encoder share its plain training."""
    training, validation, test = sets
    with cache.job():
        for name, settings in methods.items():
            model = NeuralRisk(random_state=seed, progress=False, **settings)
            risk = model.fit(training.X, training.y, site=training.site).predict_proba(test.X)[:, 1]
            right = pd.Series((risk > 0.5) == test.y)
            yield (
                name,
                model,
                {
                    "method": name,
                    "seed": seed,
                    "validation": 100 * model.score(validation.X, validation.y),
                    "test": 100 * right.mean(),
                    "worst_group": 100 * right.groupby([test.y, test.colour]).mean().min(),
                    "test_log_loss": metrics.log_loss(test.y, risk, ci=False).estimate,
                    "parameters": model.trained_.size,
                },
            )


def _part(
    name: str, heading: str, text: str, rows: list[dict[str, Any]], published: Mapping[str, str], charts: dict[str, str]
) -> Part:
    numbers = pd.DataFrame(rows)
    by_method = numbers.groupby("method", sort=False)
    means = by_method.mean().assign(sd=by_method["test"].std(), lowest=by_method["test"].min()).reset_index()
    formats = {"Method": "{method}", "Validation": "{validation:.1f}", "Test (SD)": "{test:.1f} ({sd:.1f})"}
    formats |= {"Worst seed": "{lowest:.1f}", "Worst group": "{worst_group:.1f}", "Parameters": "{parameters:,.0f}"}
    shown = experiment.table(means, formats)
    if published:
        shown["Published validation / test"] = [published.get(it, "–") for it in means["method"]]
    text += (
        f" Figures are accuracies in percent, as means over {count(numbers['seed'].nunique(), 'seed')}. Validation "
        "images come from the training sites. A group is a label and a colour at the test site."
    )
    caption = "IRM’s path, a line for each seed: what each strength costs on the patients set aside at the known sites."
    return Part(name, heading, text, numbers, shown, charts, caption)


def _charts(paths: list[np.ndarray]) -> dict[str, str]:
    drawn = [Line(f"seed {at}", np.log10(it[:, 0] + 1), it[:, 3], at) for at, it in enumerate(paths[:5])]
    x, y = "log₁₀ (1 + strength)", "Loss, against no predictors"
    return {"path": experiment.lines("What robustness costs", x, y, drawn, percent="y")} if drawn else {}
