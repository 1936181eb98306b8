"""The bias of cross-entropy (Zadeh and Schmid 2021): in a simulation, then in DRSA and DeepHit on real cohorts."""

import shlex
import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold
lazy from SurvSet.data import SurvLoader

from soundrisk import metrics
from soundrisk.arrays import Floats
from soundrisk.errors import DataError, DataWarning
from soundrisk.followup import Followup, as_followup
from soundrisk.nn.estimators import NeuralSurvival
from soundrisk.progress import bar
from soundrisk.report import experiment
from soundrisk.report.experiment import Line, Part
from soundrisk.reproduce import constant_hazard
from soundrisk.reproduce.result import Reproduction
from soundrisk.settings import Reading
from soundrisk.tables import read_table

type Cohort = tuple[pd.DataFrame, Followup]

FOLDS = 3
HEADS, LOSSES, ALPHAS = (
    {"drsa": "DRSA", "deephit": "DeepHit"},
    {"nll": "likelihood", "ce": "cross-entropy"},
    (0, 0.4, 0.7),
)
# Each loss raw, and then what soundrisk makes of an alpha by default.
FITS = [*product(LOSSES, ALPHAS, [False]), ("nll", 0.4, True)]
# The cause of death, outputs of the study's own model, and what was only known later.
LEAKS = {"flchain": ["fac_chapter"], "support2": ["num_sps", "num_surv2m", "num_surv6m", "fac_sfdm2", "fac_dnr"]}


def run(paths: Sequence[Path], seed: int) -> Reproduction:
    """On these files, or else on the two public cohorts."""
    cohorts = [(path.name, *_read(path)) for path in paths] or [(name, *public(name)) for name in _public_names()]
    parts = [constant_hazard.part(seed), *(_part(at, *cohort, seed) for at, cohort in enumerate(cohorts, 1))]
    options = shlex.join([*(word for path in paths for word in ("--data", path.name)), "--seed", str(seed)])
    return Reproduction("The bias of cross-entropy", f"soundrisk reproduce survival-bias {options}", parts)


def public(name: str) -> Cohort:
    """One of SurvSet's cohorts, without its leaks."""
    table = SurvLoader().load_dataset(ds_name=name)["df"]
    X = table.drop(columns=["pid", "event", "time", *LEAKS.get(name, [])])
    return X.astype({column: "str" for column in X if column.startswith("fac_")}), as_followup(table)


def _public_names() -> list[str]:
    if find_spec("SurvSet"):
        return list(LEAKS)
    message = (
        "Only the simulation was run. For the real cohorts, run: pip install SurvSet. Or name your own with --data."
    )
    warnings.warn(message, DataWarning, stacklevel=3)
    return []


def _read(path: Path) -> Cohort:
    table = read_table(path, Reading(), names=["event", "time"])
    own = {role: table.find(role, "the experiment needs it") for role in ("event", "time")}
    followup = as_followup({role: table.column(name) for role, name in own.items()})
    if followup.cause.max() != 1 or followup.cause.sum() < 50:
        raise DataError(f"Column '{own['event']}' of {path.name} should hold 0 and 1, with 50 events or more.")
    return pd.DataFrame({name: table.column(name) for name in table.names if name not in own.values()}), followup


def _held_out(model: NeuralSurvival, X: pd.DataFrame, y: Followup, times: Floats, seed: int) -> Floats:
    refit, risk = model.refitter(X, y), np.empty((len(X), len(times)))
    for train, held in StratifiedKFold(FOLDS, shuffle=True, random_state=seed % 2**32).split(X, y.cause):
        risk[held] = refit(train, np.ones(len(train)), held, times=np.minimum(times, y.time[train].max())).risk
    return risk


def _part(number: int, name: str, X: pd.DataFrame, y: Followup, seed: int) -> Part:
    early, middle = np.quantile(y.time[y.cause > 0], [0.2, 0.5], method="inverted_cdf").tolist()
    times = np.union1d([early, middle], np.quantile(y.time, 0.9) * np.linspace(0, 1, 50) ** 2)
    observed = Line("Kaplan-Meier", times, y.incidence(1, times)[0], 0)
    fits, found, curves = list(product(HEADS, FITS)), [], {key: [observed] for key in product(HEADS, LOSSES)}
    for head, (loss, alpha, mended) in bar(fits, name):
        model = NeuralSurvival(head, loss=loss, alpha=alpha, recalibrate=mended, horizon=[early, middle], members=1)
        risk = _held_out(model.set_params(random_state=seed, progress=False), X, y, times, seed)
        soon, later = risk[:, times.searchsorted([early, middle])].T
        test = metrics.gnd_test(y, later, horizon=middle)
        found.append(
            {
                "head": HEADS[head],
                "loss": LOSSES[loss] + ", recalibrated" * mended,
                "alpha": alpha,
                "concordance": metrics.concordance(y, risk, kind="antolini", times=times, ci=False).estimate,
                "oe_early": metrics.oe(y, soon, horizon=early, ci=False).estimate,
                "oe_middle": metrics.oe(y, later, horizon=middle, ci=False).estimate,
                "gnd": test.chi2,
                "df": test.df,
                "gnd_p": test.p,
            }
        )
        drawn = curves[head, loss]
        drawn.append(Line(f"alpha {alpha}" + ", recalibrated" * mended, times, risk.mean(axis=0), len(drawn)))
    numbers = pd.DataFrame(found)
    formats = {"Head": "{head}", "Loss": "{loss}", "Alpha": "{alpha:g}", "C-index": "{concordance:.3f}"}
    formats |= {f"O:E at {early:g}": "{oe_early:.2f}", f"O:E at {middle:g}": "{oe_middle:.2f}"}
    return Part(
        f"cohort-{number}",
        f"{name}: {len(y):,} patients, {np.mean(y.cause == 0):.0%} censored",
        f"Single networks, with every patient held out in one of {FOLDS} folds. The two times are those by which a "
        "fifth and a half of the events had happened. An O:E under 1 means that the risks are too high, and a small "
        "p of the GND test, at the later time, that they are miscalibrated. The C-index is Antolini’s. "
        f"{_alpha_in_words(numbers)}",
        numbers,
        experiment.table(numbers, formats | {"GND χ² (df)": "{gnd:,.1f} ({df})", "p": "{gnd_p:.2g}"}),
        {
            f"{head}-{loss}": experiment.lines(f"{HEADS[head]}, {LOSSES[loss]}", "Time", "Risk", drawn, percent="y")
            for (head, loss), drawn in curves.items()
        },
        "The mean held-out risk beside 1 − Kaplan-Meier.",
    )


def _alpha_in_words(numbers: pd.DataFrame) -> str:
    words = f"The paper reports that alpha helps. Here is what an alpha of {ALPHAS[-1]} does, averaged over the heads."
    for loss in LOSSES.values():
        means = numbers[numbers["loss"] == loss].groupby("alpha")[["concordance", "oe_early"]].mean()
        (c_without, oe_without), (c_with, oe_with) = means.to_numpy()[[0, -1]]
        words += f" With {loss}, the C-index goes from {c_without:.3f} to {c_with:.3f}"
        words += f" and the early O:E from {oe_without:.2f} to {oe_with:.2f}."
    return words + " Alpha adds the events’ likelihood to either loss, which is why it can lessen cross-entropy’s bias."
