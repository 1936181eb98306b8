"""Finished tasks, kept so that an interrupted run can take them up."""

import pickle
import time
from typing import Any
from uuid import uuid4

from soundrisk import cache

SECONDS = 3  # of work that an interruption may cost


class Journal:
    """In the user's private cache. Quick work leaves nothing there."""

    def __init__(self, identity: object) -> None:
        self.name, self.written = identity and cache.key(identity), time.monotonic()
        self.files = list(cache.place("tasks", self.name).glob("*.pickle")) if identity else []
        self.results: dict[int, Any] = {}
        self.fresh: dict[int, Any] = {}
        for file in self.files:
            self.results |= pickle.loads(file.read_bytes())

    def add(self, number: int, result: Any) -> None:
        self.results[number] = self.fresh[number] = result
        self.write()

    def write(self) -> None:
        if self.name and self.fresh and time.monotonic() - self.written >= SECONDS:
            self.files.append(cache.folder("tasks", self.name) / f"{uuid4().hex}.pickle")
            with cache.writing(self.files[-1]) as file:
                pickle.dump(self.fresh, file)
            self.fresh, self.written = {}, time.monotonic()

    def finish(self) -> None:
        for file in self.files:
            cache.finish(file)
