"""Where a network runs, and with which random numbers."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from soundrisk.errors import DataError


def choose(name: str, *, large: bool) -> torch.device:
    """ "auto" takes a GPU only for a `large` job: starting its kernels costs more than a small step on the CPU."""
    if name == "auto":
        return torch.device("cuda" if large and torch.cuda.is_available() else "cpu")
    known = ["cpu", *["cuda"] * torch.cuda.is_available(), *(f"cuda:{at}" for at in range(torch.cuda.device_count()))]
    if str(name) not in known:
        raise DataError(f"There is no device {name!r} here. Choose from auto, {', '.join(known)}.")
    return torch.device(name)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """With gradients on and random numbers of its own, whatever the caller has set. Theirs are left as they were."""
    gpus = [device] * (device.type == "cuda")
    with torch.random.fork_rng(gpus), torch.inference_mode(False), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield


@contextmanager
def one_thread() -> Iterator[None]:
    """A table's steps are too small to share out, and one thread gives the same sums on any number of cores."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
