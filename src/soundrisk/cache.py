"""Work that is kept on this machine between runs: decoded images, their features, and unfinished work."""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import IO

import numpy as np
from platformdirs import user_cache_path

DAYS = 30  # for which an unused folder is kept
_PREFIX = "soundrisk-"
_finished: ContextVar[set[Path] | None] = ContextVar("finished", default=None)


def key(*parts: object) -> str:
    """A name that changes with the release and with any part: an array by its content, and all else by its repr."""
    digest = hashlib.sha256(_version().encode())
    for part in parts:
        digest.update(np.ascontiguousarray(part).data if isinstance(part, np.ndarray) else repr(part).encode())
    return digest.hexdigest()[:32]


@cache
def _version() -> str:
    return version("soundrisk")


def place(kind: str, *identity: object) -> Path:
    """Where that `folder` is, or would be."""
    home = Path(os.environ.get("SOUNDRISK_CACHE") or user_cache_path("soundrisk")).expanduser()
    return home / f"{_PREFIX}{kind}-{key(*identity)}"


def folder(kind: str, *identity: object) -> Path:
    """A folder that only this user can read. Asking for one clears away those long unused."""
    own = place(kind, *identity)
    own.mkdir(0o700, parents=True, exist_ok=True)
    own.touch()
    for other in own.parent.glob(f"{_PREFIX}*-{'[0-9a-f]' * 32}"):
        if time.time() - other.stat().st_mtime > DAYS * 86_400:
            shutil.rmtree(other, ignore_errors=True)
    return own


@contextmanager
def writing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes this name only once it is whole."""
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        with Path(scratch, "part").open("wb") as file:
            yield file
        Path(file.name).replace(path)


@contextmanager
def job() -> Iterator[None]:
    """Keep each finished part until the whole has ended well. Later parts can share it, and a killed job resumes."""
    finished: set[Path] = set()
    with _finished.set(finished):
        yield
    for path in finished:
        finish(path)


def finish(path: Path) -> bool:
    """Delete a finished part's file, or within a `job` put that off. Returns whether it stays."""
    if (finished := _finished.get()) is None:
        path.unlink(missing_ok=True)
        with suppress(OSError):  # unless it is empty
            path.parent.rmdir()
        return False
    finished.add(path)
    return True
