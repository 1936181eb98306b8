"""A column of paths: checked, and decoded once into a cache that notices changed files."""

import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from filelock import FileLock
from joblib import Parallel, delayed

from soundrisk import cache
from soundrisk.arrays import Ints
from soundrisk.errors import DataError, MissingExtra
from soundrisk.images.planes import Planes, Stamp
from soundrisk.images.stack import Stack, fingerprint
from soundrisk.progress import bar
from soundrisk.text import count
lazy from soundrisk.images.decoding import decode, longer_side

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".dcm", ".dicom")
USUAL_SIDE = 224
MOST_NAMED = 200  # faulty files
_BATCH, _MANY = 64, 3_000  # files for one task, and to repay starting processes
_DECODER = 1  # raise it when a file would decode to other pixels


def names_images(column: pd.Series) -> bool:
    """Whether its first values are the names of image files."""
    if column.dtype.kind != "O":
        return False
    first = column.iloc[:1000].dropna().iloc[:20]
    return bool(len(first)) and all(str(it).strip().lower().endswith(SUFFIXES) for it in first)


def resolve(column: pd.Series, folder: Path) -> list[str | None]:
    """Full paths, from those relative to the folder and with either kind of slash."""
    home = str(folder.absolute())
    texts = (None if gap else str(it).strip() for it, gap in zip(column.tolist(), column.isna().tolist(), strict=True))
    # pathlib would take seconds for a large manifest.
    return [os.path.normpath(os.path.join(home, it.replace("\\", "/"))) if it else None for it in texts]  # noqa: PTH118


@dataclass(frozen=True, eq=False)
class ImageFiles:
    """The files in one column. `rows` are their places in the user's table, for messages."""

    column: str
    paths: Sequence[Any]
    rows: Ints
    progress: bool = True

    @classmethod
    def of(cls, column: pd.Series, *, progress: bool = True) -> Self:
        """With paths that are full, or relative to the working folder."""
        return cls(str(column.name), resolve(column, Path()), np.arange(len(column)), progress)

    def usual_side(self, rows: Ints) -> int:
        """The longest side among some of these images, rounded up to a multiple of 32, and at most 224."""
        sides = [1]
        for row in rows[:: len(rows) // 101 + 1]:
            with suppress(Exception):  # decoding names such a file, with all the others
                sides.append(longer_side(self.paths[row]))
        return min(32 * -(-max(sides) // 32), USUAL_SIDE)

    def identity(self) -> str:
        """Changes when any of the files does."""
        return cache.key(self._stamps()[0])

    def cached(self, side: int) -> Stack:
        """Only new and changed files are decoded."""
        stamps, faults = self._stamps()
        folder = cache.folder(
            "images", _DECODER, side, os.path.commonpath([min(stamps), max(stamps)]) if stamps else ""
        )
        (folder / "planes").touch()
        with FileLock(folder / "lock"), (folder / "planes").open("rb+") as file:
            return self._fill(Planes(file, side, folder / "index.npz"), stamps, faults)

    def once(self, side: int) -> Stack:
        """The same in a file that goes with the stack, for new patients, whose images need not be kept."""
        with tempfile.TemporaryFile(dir=cache.folder("scratch")) as file:
            return self._fill(Planes(file, side, None), *self._stamps())

    def _stamps(self) -> tuple[dict[str, Stamp], dict[Any, str]]:
        """Those of the files that exist, and what is wrong with the others."""
        stamps: dict[str, Stamp] = {}
        faults: dict[Any, str] = {None: "no file is named"}
        for path in filter(None, dict.fromkeys(self.paths)):
            try:
                status = os.stat(path)  # noqa: PTH116
                stamps[path] = status.st_size, max(status.st_mtime_ns, status.st_ctime_ns)
            except (OSError, ValueError) as error:
                faults[path] = "there is no such file" if isinstance(error, FileNotFoundError) else str(error)
        return stamps, faults

    def _fill(self, planes: Planes, stamps: dict[str, Stamp], faults: dict[Any, str]) -> Stack:
        if paths := [path for path, stamp in stamps.items() if not planes.has(path, stamp)]:
            tasks = (delayed(_decode_all)(paths[at : at + _BATCH], planes.side) for at in range(0, len(paths), _BATCH))
            workers = Parallel(-1, prefer="processes" if len(paths) > _MANY else "threads", return_as="generator")
            found = (it for batch in workers(tasks) for it in batch)
            shown = bar(found, "reading images", self.progress, slow=True, total=len(paths))
            for done, (result, path) in enumerate(zip(shown, paths, strict=True), 1):
                if isinstance(result, str):
                    faults[path] = result
                else:
                    planes.put(path, stamps[path], *result)
                if done == len(paths) or not done % 50_000:
                    planes.commit()
        if wrong := [(row, path) for row, path in zip(self.rows, self.paths, strict=True) if path in faults]:
            most = MOST_NAMED if len(wrong) < len(self.paths) else 5  # if all are wrong, they share a cause
            lines = [f"  row {row + 1}: {f'{path}: ' * bool(path)}{faults[path]}" for row, path in wrong[:most]]
            lines += [f"  and {len(wrong) - most:,} more"] * (len(wrong) > most)
            raise DataError(
                f"{count(len(wrong), 'image')} of {len(self.paths):,} in column '{self.column}' cannot be read. Mend "
                "the files or their paths, which start from the manifest's folder, or drop these rows:\n"
                + "\n".join(lines)
            )
        return planes.stack(self.paths)


def _decode_all(paths: list[str], side: int) -> list[tuple[np.ndarray, int] | str]:
    """Each file's planes and fingerprint, or what is wrong with it."""
    found: list[tuple[np.ndarray, int] | str] = []
    for path in paths:
        try:
            found.append((pixels := decode(path, side), fingerprint(pixels)))
        except MissingExtra, MemoryError:
            raise
        except Exception as error:  # each format's library has its own errors for a damaged file
            unknown = type(error).__name__ == "UnidentifiedImageError"
            found.append(
                "it is no PNG, JPEG, TIFF, BMP or DICOM file of a kind that can be read"
                if unknown
                else " ".join(str(error).split())
            )
    return found
