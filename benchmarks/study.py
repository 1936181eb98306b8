"""The yes/no study against scikit-learn: held-out log-loss, the folds alone, and the whole command.

python benchmarks/study.py FOLDER_OF_COHORTS
"""

import sys
import tempfile
import warnings
from pathlib import Path

from timing import process, race  # isort: split

import peer_study
from cohorts import SOURCES, load
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss

import soundrisk


def held_out(table):
    return soundrisk.study(table, outcome="y", site="site", bootstrap=0, progress=False).metrics


def accuracy(folder):
    print("Held-out log-loss: soundrisk, scikit-learn's default")
    for name in SOURCES:
        table = load(name, folder)
        ours = held_out(table).query("scope == 'overall' and metric == 'log_loss'").estimate.item()
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            print(f"  {name:8}{ours:8.4f}{log_loss(table.y, peer_study.held_out_risks(table, 'lbfgs')):8.4f}")


def folds(folder):
    print("Leave-one-site-out, CPU seconds: soundrisk with audit and all metrics, bare cross_val_predict")
    for name in SOURCES:
        table = load(name, folder)
        ours, peer = race(lambda table=table: held_out(table), lambda table=table: peer_study.held_out_risks(table))
        print(f"  {name:8}{ours:8.3f}{peer:8.3f}{peer / ours:7.1f}x")


def command(folder):
    print("200 resamples, CPU seconds with start-up: the whole command, the peer script")
    for name, mends in {
        "heart4": ["--missing", "chol=0", "trestbps=0"],
        "gusto": [],
        "ist": ["--recode", "RXHEP:H=M"],
    }.items():
        source = SOURCES[name]
        options = ["--outcome", source.outcome, "--site", source.site, "--predictors", ",".join(source.columns), *mends]
        with tempfile.TemporaryDirectory() as out:
            ours, _ = process("-m", "soundrisk", "study", Path(folder, source.file), *options, "--out", out)
        peer, _ = process(peer_study.__file__, name, folder)
        print(f"  {name:8}{ours:8.1f}{peer:8.1f}{peer / ours:7.1f}x")


if __name__ == "__main__":
    for part in accuracy, folds, command:
        part(sys.argv[1])
