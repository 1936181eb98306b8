"""Metrics for time-to-event outcomes against the fastest of their peers. Ours also work out a standard error.

pip install lifelines scikit-survival SurvivalEVAL pycox && python benchmarks/censored.py [ROWS ...]
R's concordancefit takes part if Rscript is on the PATH.
"""

import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

from timing import race  # isort: split

import numpy as np
import pandas as pd
from lifelines import AalenJohansenFitter, CoxPHFitter, KaplanMeierFitter
from lifelines.utils import concordance_index
from pycox.evaluation import EvalSurv
from sksurv import metrics as sks
from sksurv.nonparametric import cumulative_incidence_competing_risks, kaplan_meier_estimator
from sksurv.util import Surv
from SurvivalEVAL.evaluations.calibration.distributional.distribution_calibration import d_calibration
from SurvivalEVAL.evaluations.calibration.single_time.integrated_calibration_index import integrated_calibration_index
from SurvivalEVAL.evaluations.calibration.single_time.one_calibration import one_calibration
from SurvivalEVAL.evaluations.prediction_error.brier_score import brier_multiple_points

from soundrisk import metrics

HORIZON, TIMES = 365.0, np.linspace(20, 1000, 50)
R_TIMER = """
library(survival); d <- read.csv(commandArgs(TRUE)[1]); y <- Surv(d$time, d$event)
job <- function() concordancefit(y, d$risk, reverse = TRUE, timewt = commandArgs(TRUE)[2])
calls <- ceiling(4e4 / nrow(d))
cat(median(replicate(7, sum(system.time(for (i in seq_len(calls)) job())[1:2]))) / calls)
"""


def simulate(rows, seed=0):
    """Times in days, 40% censored, and Weibull curves that cross."""
    random = np.random.default_rng(seed)
    scale, shape = 600 * np.exp(0.7 * random.normal(size=rows)), random.uniform(0.8, 1.3, rows)
    event, end = scale * random.exponential(size=rows) ** (1 / shape), random.uniform(0, 1800, rows)

    def risk(time):
        return 1 - np.exp(-((time.T / scale) ** shape)).T

    time = np.ceil(np.minimum(event, end))
    return time, event <= end, risk(np.array(HORIZON)), np.ascontiguousarray(risk(TIMES[None])), risk(time)


def in_r(time, event, risk, weights):
    if not shutil.which("Rscript"):
        return {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        pd.DataFrame({"time": time, "event": event * 1, "risk": risk}).to_csv(path, index=False)
        return {"R": float(subprocess.check_output(["Rscript", "-e", R_TIMER, path, weights]))}


def tasks(time, event, risk, curves, own):
    """Each metric's name, our way, the peers' ways, and any seconds taken in R."""
    y, one = Surv.from_arrays(event, time), np.array([HORIZON])
    survival, single, left = 1 - curves, 1 - risk[:, None], 1 - own
    frames = pd.DataFrame(survival.T, index=TIMES), pd.DataFrame(single.T, index=one)
    cause = event * (1 + (np.arange(len(time)) % 3 == 0))
    few = len(time) <= 20_000  # beyond, the peers that take all pairs need many minutes

    def evaluator(frame, **options):
        return EvalSurv(frame, time, event * 1.0, **options)

    def survival_eval(values, times):
        return brier_multiple_points(values, time, event, time, event, times)

    yield (
        "Harrell's C",
        lambda: metrics.concordance(y, risk),
        {"lifelines": lambda: concordance_index(time, -risk, event)},
        in_r(time, event, risk, "n"),
    )
    peers = {"scikit-survival": lambda: sks.concordance_index_ipcw(y, y, risk, tau=1000)} if len(time) < 5000 else {}
    yield "Uno's C", lambda: metrics.concordance(y, risk, kind="uno"), peers, in_r(time, event, risk, "n/G2")
    for name, ours, peers in (
        (
            "AUC",
            lambda: metrics.auc(y, risk, horizon=HORIZON),
            {"scikit-survival": lambda: sks.cumulative_dynamic_auc(y, y[time < 1700], risk[time < 1700], one)},
        ),
        (
            "Brier",
            lambda: metrics.brier(y, risk, horizon=HORIZON),
            {
                "scikit-survival": lambda: sks.brier_score(y, y, single, one),
                "SurvivalEVAL": lambda: survival_eval(single, one),
                "pycox": lambda: evaluator(frames[1], censor_surv="km").brier_score(one),
            },
        ),
        (
            "Brier, no SE",
            lambda: metrics.brier(y, risk, horizon=HORIZON, ci=False),
            {"SurvivalEVAL": lambda: survival_eval(single, one)},
        ),
        (
            "integrated Brier",
            lambda: metrics.integrated_brier(y, curves, TIMES),
            {
                "scikit-survival": lambda: sks.integrated_brier_score(y, y, survival, TIMES),
                "SurvivalEVAL": lambda: survival_eval(survival, TIMES),
                "pycox": lambda: evaluator(frames[0], censor_surv="km").brier_score(TIMES),
            },
        ),
        (
            "integrated, no SE",
            lambda: metrics.integrated_brier(y, curves, TIMES, ci=False),
            {"SurvivalEVAL": lambda: survival_eval(survival, TIMES)},
        ),
        (
            "GND",
            lambda: metrics.gnd_test(y, risk, horizon=HORIZON),
            {"SurvivalEVAL": lambda: one_calibration(risk, time, event, HORIZON)},
        ),
        (
            "D-calibration",
            lambda: metrics.d_calibration(y, own).p,
            {"SurvivalEVAL": lambda: d_calibration(left, event)},
        ),
        (
            "ICI, from the curve",
            lambda: metrics.ici(y, risk, horizon=HORIZON),
            {"SurvivalEVAL": lambda: integrated_calibration_index(risk, time, event, HORIZON)},
        ),
        (
            "calibration slope",
            lambda: metrics.calibration_slope(y, risk, horizon=HORIZON),
            {
                "lifelines": lambda: CoxPHFitter().fit(
                    pd.DataFrame(
                        {
                            "t": time.clip(0, HORIZON),
                            "e": event & (time <= HORIZON),
                            "x": np.log(-np.log1p(-risk.clip(0, 1 - 1e-10))),
                        }
                    ),
                    "t",
                    "e",
                )
            },
        ),
        (
            "Kaplan-Meier",
            lambda: metrics.kaplan_meier(y),
            {
                "scikit-survival": lambda: kaplan_meier_estimator(event, time, conf_type="log-log"),
                "lifelines": lambda: KaplanMeierFitter().fit(time, event),
            },
        ),
        (
            "Aalen-Johansen",
            lambda: metrics.aalen_johansen({"event": cause, "time": time}),
            {"scikit-survival": lambda: cumulative_incidence_competing_risks(cause, time, conf_type="log-log")}
            | ({"lifelines": lambda: AalenJohansenFitter(calculate_variance=False).fit(time, cause, 1)} if few else {}),
        ),
        (
            "Antolini's C",
            lambda: metrics.concordance(y, curves, kind="antolini", times=TIMES),
            {"pycox": lambda: evaluator(frames[0]).concordance_td()},
        ),
    ):
        yield name, ours, peers, {}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("CPU milliseconds: soundrisk, and the fastest peer")
    for rows in map(int, sys.argv[1:] or [2_000, 20_000, 200_000]):
        print(f"{rows:,} rows")
        for name, ours, peers, in_other in tasks(*simulate(rows)):
            own, *others = race(ours, *peers.values(), repeats=7 if rows < 5e4 else 0 if "Antolini" in name else 3)
            seconds = dict(zip(peers, others, strict=True)) | in_other
            best = min(seconds, key=seconds.get, default=None)
            beside = f"{1e3 * seconds[best]:11.2f}{seconds[best] / own:7.1f}x  {best}" if best else ""
            lifelines = f" ({seconds['lifelines'] / own:.0f}x lifelines)" if in_other and "lifelines" in seconds else ""
            print(f"  {name:20}{1e3 * own:10.2f}{beside}{lifelines}", flush=True)
