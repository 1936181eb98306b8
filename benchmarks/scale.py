"""Time and peak memory of the whole command as a simulated cohort of 30 predictors at 20 sites grows.

python benchmarks/scale.py [RESAMPLES]
"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from timing import process  # isort: split

import numpy as np
import pandas as pd


def write_cohort(rows, path):
    """20 measurements, half with gaps; 6 yes/no columns; 4 of text."""
    random = np.random.default_rng(0)
    site = random.integers(20, size=rows)
    numbers = random.normal(size=(rows, 20)).round(4)
    flags = (random.random((rows, 6)) < 0.3).astype(int)
    log_odds = numbers @ np.linspace(0.4, 0, 20) + 0.2 * numbers[:, 0] ** 2 + 0.3 * flags.sum(axis=1) + site / 50 - 3
    numbers[:, :10][random.random((rows, 10)) < 0.05] = np.nan
    table = pd.DataFrame(numbers).add_prefix("lab").join(pd.DataFrame(flags).add_prefix("flag"))
    table = table.assign(**{f"text{index}": random.choice(list("ABCD"), rows) for index in range(4)})
    table.assign(y=(random.logistic(size=rows) < log_odds).astype(int), site=site).to_csv(path, index=False)


if __name__ == "__main__":
    resamples = sys.argv[1] if sys.argv[1:] else "200"
    with tempfile.TemporaryDirectory() as folder:
        for rows in 10_000, 100_000, 1_000_000:
            data = Path(folder, "cohort.csv")
            # In a process of its own: a child's peak memory starts from its parent's.
            with ProcessPoolExecutor(1) as apart:
                apart.submit(write_cohort, rows, data).result()
            options = "--outcome", "y", "--site", "site", "--bootstrap", resamples, "--out", Path(folder, "results")
            seconds, gigabytes = process("-m", "soundrisk", "study", data, *options)
            print(f"{rows:>10,} rows{seconds:8.1f} CPU s{gigabytes:6.2f} GB", flush=True)
