"""Independent tasks, run here, in several processes or on a Dask cluster, with the same results, and resumable."""

import gc
import pickle
import shutil
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache as once
from functools import lru_cache
from importlib.util import find_spec
from numbers import Integral
from pathlib import Path
from typing import Any
from uuid import uuid4

import joblib
from threadpoolctl import ThreadpoolController
lazy from distributed import Client

from soundrisk import cache
from soundrisk.errors import DataError, MissingExtra
from soundrisk.journal import Journal
from soundrisk.progress import bar

MOST_JOBS = 1_024
_ONE_AT_A_TIME = threading.RLock()  # a worker's threads would share torch's random numbers

type Task = Callable[[Any, int], Any]  # of what all tasks share, and of its own number


@dataclass(frozen=True)
class Workers:
    """Where tasks run. The shared object goes to each worker once, and `shared` stands for it."""

    shared: Any
    parallel: joblib.Parallel | None = None
    progress: bool = True

    def map(self, task: Task, count: int, label: str, identity: object = None) -> list[Any]:
        """Each task's result, in order. With an `identity`, those of an interrupted run are taken up."""
        journal = Journal(identity)
        waiting = [number for number in range(count) if number not in journal.results]
        if self.parallel and waiting:
            found = self.parallel(joblib.delayed(_run)(task, self.shared, number) for number in waiting)
        else:
            found = (_run(task, self.shared, number) for number in waiting)
        try:
            for number, result in bar(found, label, self.progress, total=count, initial=count - len(waiting)):
                journal.add(number, result)
        finally:
            journal.write()
        journal.finish()
        return [journal.results[number] for number in range(count)]


def check(jobs: int, scheduler: str | None) -> None:
    """Before any work."""
    if not isinstance(jobs, Integral) or not (1 <= jobs <= MOST_JOBS or jobs == -1):
        raise DataError(
            f"--jobs takes a number of processes from 1 to {MOST_JOBS:,}, or -1 for all cores, not {jobs!r}."
        )
    if scheduler and jobs != 1:
        raise DataError("Give --jobs or --scheduler, not both. A cluster uses all its workers.")
    if scheduler and find_spec("distributed") is None:
        raise MissingExtra.of("--scheduler needs", "dask", "cluster")


@contextmanager
def start(shared: Any, jobs: int, scheduler: str | None, *, progress: bool) -> Iterator[Workers]:
    """For as long as the context lasts. Without a scheduler, any `joblib.parallel_config` of the caller's holds."""
    with ExitStack() as stack:
        if scheduler:
            client = stack.enter_context(_client(scheduler))
            if progress and not client.nthreads():
                print("Waiting for the cluster's first worker.", file=sys.stderr)
            client.wait_for_workers(1)
            try:
                stack.enter_context(joblib.parallel_config("dask", scatter=[shared], wait_for_workers_timeout=3600))
            except (KeyError, OSError) as error:
                raise DataError(f"A worker was lost while it was sent the cohort ({error}). Run it again.") from error
        elif jobs == 1:
            yield Workers(shared, None, progress)
            return
        else:
            # joblib replaces a worker that has grown, as by importing torch. Were its warning an error, it would hang.
            stack.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", "A worker stopped while some jobs")
            path = cache.folder("cohort", uuid4()) / "shared"  # which is cleared in time, even after a kill
            stack.callback(shutil.rmtree, path.parent, ignore_errors=True)
            path.write_bytes(pickle.dumps(shared))
            shared = _OnDisk(path)
        yield Workers(shared, joblib.Parallel(-1 if scheduler else jobs, return_as="generator_unordered"), progress)


@contextmanager
def one_thread() -> Iterator[None]:
    """BLAS sums in another order with other threads, and a result must not depend on the number of workers."""
    with _ONE_AT_A_TIME, _libraries().limit(limits=1, user_api="blas"):
        yield


@once
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def _client(scheduler: str) -> Any:
    try:
        return Client(scheduler, timeout=20)
    except (OSError, ValueError) as error:
        raise DataError(
            f"No Dask scheduler answers at '{scheduler}' ({error}). Give the address that `dask scheduler` prints."
        ) from error


@dataclass(frozen=True)
class _OnDisk:
    path: Path


@lru_cache(maxsize=1)
def _load(path: Path) -> Any:
    gc.set_threshold(200_000)  # as the command does, since sweeping what the imports made costs a tenth
    return pickle.loads(path.read_bytes())


def _run(task: Task, shared: Any, number: int) -> tuple[int, Any]:
    with one_thread():
        return number, task(_load(shared.path) if isinstance(shared, _OnDisk) else shared, number)
