"""Side-by-side timing on one thread. Import this before NumPy."""

import os
import subprocess
import sys
import time
from statistics import median

os.environ.update(dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1"))


def race(*jobs, repeats=5):
    """Each job's median CPU seconds. They take turns, after one turn each to warm up. A turn lasts 30 ms or more.

    With no repeats, that first turn is the one timed.
    """
    times = [[] for _ in jobs]
    for _ in range(repeats + 1):
        for job, taken in zip(jobs, times, strict=True):
            start, calls = time.process_time(), 0
            while not calls or time.process_time() - start < 0.03:
                job()
                calls += 1
            taken.append((time.process_time() - start) / calls)
    return [median(taken[1:] or taken) for taken in times]


def process(*arguments):
    """The CPU seconds and peak gigabytes of a new Python process, start-up included."""
    with subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
