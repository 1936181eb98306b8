"""Where a network runs, and with which random numbers, whatever the caller has set. Their settings are left alone."""

import gc
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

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


def for_prediction(name: str) -> torch.device:
    """As `choose`, for a model that may have been trained on another machine."""
    known = name == "auto" or (name.startswith("cuda") and int(name[5:] or 0) < torch.cuda.device_count())
    return choose(name if known else "cpu", large=True)


def tensor(values: np.ndarray) -> torch.Tensor:
    """Sharing their memory, which is only read."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # that a read-only array is not writable
        return torch.from_numpy(np.asarray(values, order="C"))


def identity(module: torch.nn.Module) -> list[object]:
    """What decides its outputs, for a key to the cache."""
    return [torch.__version__, module, *(it.float().cpu().numpy() for it in module.state_dict().values())]


def has_bfloat16(device: torch.device) -> bool:
    """In hardware. Emulated, it is slower than single precision."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def rough(device: torch.device, enabled: bool = True) -> torch.autocast:
    """Work in bfloat16. CUDA graphs forbid the cache of converted weights."""
    return torch.autocast(device.type, torch.bfloat16, enabled, cache_enabled=False)


@contextmanager
def predicting(device: torch.device, *, threads: bool) -> Iterator[None]:
    """A table's steps are too small to share among `threads`, and one gives the same sums on any number of cores."""
    before = torch.get_num_threads(), torch.get_default_dtype()
    torch.set_num_threads(before[0] if threads else 1)
    torch.set_default_dtype(torch.float32)
    try:
        with ExitStack() as stack:
            for kind in "cpu", "cuda":
                stack.enter_context(torch.autocast(kind, enabled=False))
            if device.type == "cuda":
                stack.enter_context(torch.cuda.device(device))
                stack.enter_context(torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False))
            yield
    finally:
        torch.set_num_threads(before[0])
        torch.set_default_dtype(before[1])


@contextmanager
def training(device: torch.device, *, threads: bool = False) -> Iterator[None]:
    """The same, with gradients on and random numbers of its own."""
    own = torch.random.fork_rng([device] * (device.type == "cuda"))
    with predicting(device, threads=threads), own, torch.inference_mode(False), torch.enable_grad(), _replaying():
        yield
    if device.type == "cuda":
        gc.collect()  # CUDA graphs hold their memory in a cycle of references


@contextmanager
def _replaying() -> Iterator[None]:
    """A CUDA graph is captured on one stream and replayed on another, which torch takes for a slip."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The AccumulateGrad node's stream")
        yield


def seed(value: int, device: torch.device) -> None:
    """Within `training`."""
    torch.default_generator.manual_seed(value)
    if device.type == "cuda":
        torch.cuda.manual_seed(value)


def random_state(device: torch.device) -> list[torch.Tensor]:
    return [torch.get_rng_state(), *([torch.cuda.get_rng_state(device)] if device.type == "cuda" else [])]


def set_random_state(device: torch.device, state: list[torch.Tensor]) -> None:
    torch.set_rng_state(state[0])
    if device.type == "cuda":
        torch.cuda.set_rng_state(state[1], device)
