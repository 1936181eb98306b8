"""A file of decoded planes, and the index that says which belong to which image file."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import numpy as np

from soundrisk import cache
from soundrisk.images.stack import Stack

type Stamp = tuple[int, int]  # a file's size, and when it last changed


class Planes:
    """For each path, `entries` has its stamp, its first plane, its number of planes and its fingerprint."""

    def __init__(self, file: IO[bytes], side: int, index: Path | None) -> None:
        self.file, self.side, self.index = file, side, index
        self.entries: dict[str, list[int]] = {}
        if index and index.exists():
            held = file.seek(0, os.SEEK_END) // side**2
            with np.load(index) as arrays:
                pairs = zip(
                    os.fsdecode(arrays["paths"].tobytes()).split("\0"), arrays["entries"].tolist(), strict=False
                )
            self.entries = {path: entry for path, entry in pairs if entry[2] + entry[3] <= held}
        self.end = max((entry[2] + entry[3] for entry in self.entries.values()), default=0)
        file.truncate(self.end * side**2)  # what a killed run wrote after its last commit

    def has(self, path: str, stamp: Stamp) -> bool:
        return tuple(self.entries.get(path, ())[:2]) == stamp

    def put(self, path: str, stamp: Stamp, pixels: np.ndarray, fingerprint: int) -> None:
        """A changed file's old pixels are overwritten: it may have been changed to hide a name."""
        start, count = self.entries[path][2:4] if path in self.entries else (self.end, 0)
        if count < len(pixels):
            self._write(start, bytes(count * self.side**2))
            start, self.end = self.end, self.end + len(pixels)
        self._write(start, pixels.tobytes().ljust(count * self.side**2, b"\0"))
        self.entries[path] = [*stamp, start, len(pixels), fingerprint]

    def commit(self) -> None:
        self.file.flush()
        if self.index:
            with cache.writing(self.index) as target:
                paths = np.frombuffer(os.fsencode("\0".join(self.entries)), np.uint8)
                np.savez(target, entries=np.array(list(self.entries.values()), np.int64), paths=paths)

    def stack(self, paths: Sequence[str]) -> Stack:
        """With three channels, which for a grey image are one plane."""
        start, count, prints = np.array([self.entries[path][2:] for path in paths], np.int64).T
        pixels = np.memmap(self.file, np.uint8, "r", shape=(self.end, self.side, self.side))
        return Stack(pixels, start[:, None] + np.arange(3) % count[:, None], prints)

    def _write(self, plane: int, content: bytes) -> None:
        if content:
            self.file.seek(plane * self.side**2)
            self.file.write(content)
