"""Where a network runs, and with which random numbers, whatever the caller has set. Their settings are left alone."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from soundrisk.errors import DataError


def choose(name: str, *, large: bool) -> torch.device:
    """Unless told, a GPU only for a `large` job: starting its kernels costs more than a small step on the CPU."""
    if name == "auto":
        return torch.device("cuda" if large and torch.cuda.is_available() else "cpu")
    known = ["cpu", *["cuda"] * torch.cuda.is_available(), *(f"cuda:{at}" for at in range(torch.cuda.device_count()))]
    if name not in known:
        raise DataError(f"There is no device {name!r} here. Choose from auto, {', '.join(known)}, as text.")
    return torch.device(name)


def tensor(values: np.ndarray) -> torch.Tensor:
    """Sharing their memory, which is only read."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # that a read-only array is not writable
        return torch.from_numpy(np.ascontiguousarray(values))


@contextmanager
def predicting(*, threads: bool) -> Iterator[None]:
    """A table's steps are too small to share among `threads`, and one gives the same sums on any number of cores."""
    before = torch.get_num_threads(), torch.get_default_dtype()
    torch.set_num_threads(before[0] if threads else 1)
    torch.set_default_dtype(torch.float32)
    try:
        with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
            yield
    finally:
        torch.set_num_threads(before[0])
        torch.set_default_dtype(before[1])


@contextmanager
def training(seed: int, device: torch.device, *, threads: bool = False) -> Iterator[None]:
    """The same, with gradients on and random numbers of its own."""
    gpus = [device] * (device.type == "cuda")
    with predicting(threads=threads), torch.random.fork_rng(gpus), torch.inference_mode(False), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield
