"""A column of paths: checked, and decoded once into a cache that notices changed files."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
import pandas as pd
from filelock import FileLock
from joblib import Parallel, delayed

from soundrisk import cache
from soundrisk.arrays import Ints
from soundrisk.errors import DataError, MissingExtra
from soundrisk.images.stack import Stack, fingerprint
from soundrisk.progress import bar
from soundrisk.text import count

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".dcm", ".dicom")
USUAL_SIDE = 224
MOST_NAMED = 200  # faulty files
_BATCH, _MANY = 64, 3_000  # files for one task, and to repay starting processes
_DECODER = 1  # raise it when a file would decode to other pixels
_ENTRY = ["size", "changed", "start", "planes", "print"]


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
        """The median longer side of some of these images, rounded up to a multiple of 32, and at most 224."""
        from soundrisk.images.decoding import longer_side

        sides = []
        for row in rows[:: len(rows) // 101 + 1]:
            with suppress(Exception):  # decoding names such a file, with all the others
                sides.append(longer_side(self.paths[row]))
        return min(32 * -(-int(np.median(sides or [1])) // 32), USUAL_SIDE)

    def cached(self, side: int) -> Stack:
        """Only new and changed files are decoded."""
        stamps, faults = self._stamps()
        folder = cache.folder("images", _DECODER, side, min(stamps.index, default="").rpartition(os.sep)[0])
        with FileLock(folder / "lock"), (folder / "planes").open("ab+") as file:
            index = _read_index(folder / "index.npz", file.tell() // side**2)
            fresh = (index.reindex(stamps.index, fill_value=-1)[stamps.columns] == stamps).all(axis=1)
            file.truncate(side**2 * max(index["start"] + index["planes"], default=0))
            for added in self._decode(stamps[~fresh], side, file, faults):
                index = pd.concat([index.drop(added.index, errors="ignore"), added])
                with cache.writing(folder / "index.npz") as target:
                    np.savez(target, entries=index.to_numpy(np.int64), paths=_joined(index.index))
            return self._stack(file, side, index, faults)

    def once(self, side: int) -> Stack:
        """The same in a file that goes with the stack, for new patients, whose images need not be kept."""
        stamps, faults = self._stamps()
        with tempfile.TemporaryFile() as file:
            return self._stack(
                file, side, pd.concat([stamps[:0], *self._decode(stamps, side, file, faults)][-1:]), faults
            )

    def _stamps(self) -> tuple[pd.DataFrame, dict[Any, str]]:
        stamps, faults = {}, {None: "no file is named"}
        for path in filter(None, dict.fromkeys(self.paths)):
            try:
                status = os.stat(path)  # noqa: PTH116
                stamps[path] = status.st_size, max(status.st_mtime_ns, status.st_ctime_ns)
            except (OSError, ValueError) as error:
                faults[path] = "there is no such file" if isinstance(error, FileNotFoundError) else str(error)
        return pd.DataFrame(list(stamps.values()), pd.Index(list(stamps), dtype=object), _ENTRY[:2], np.int64), faults

    def _decode(
        self, stamps: pd.DataFrame, side: int, file: IO[bytes], faults: dict[Any, str]
    ) -> Iterator[pd.DataFrame]:
        """Append the planes to the file. Now and then, and at the end, yield the entries of all those written."""
        paths, start, entries = stamps.index.tolist(), file.seek(0, os.SEEK_END) // side**2, {}
        tasks = (delayed(_decode_all)(paths[at : at + _BATCH], side) for at in range(0, len(paths), _BATCH))
        workers = Parallel(-1, prefer="processes" if len(paths) > _MANY else "threads", return_as="generator")
        found = (it for batch in workers(tasks) for it in batch) if paths else iter(())
        shown = bar(found, "reading images", self.progress, slow=True, total=len(paths))
        for done, (result, path, stamp) in enumerate(zip(shown, paths, stamps.to_numpy().tolist(), strict=True), 1):
            if isinstance(result, str):
                faults[path] = result
            else:
                file.write(result[0])
                entries[path], start = [*stamp, start, len(result[0]), result[1]], start + len(result[0])
            if done == len(paths) or not done % 50_000:
                file.flush()
                yield pd.DataFrame(list(entries.values()), pd.Index(list(entries), dtype=object), _ENTRY, np.int64)

    def _stack(self, file: IO[bytes], side: int, index: pd.DataFrame, faults: dict[Any, str]) -> Stack:
        if wrong := [(row, path) for row, path in zip(self.rows, self.paths, strict=True) if path in faults]:
            lines = [f"  row {row + 1}: {f'{path}: ' * bool(path)}{faults[path]}" for row, path in wrong[:MOST_NAMED]]
            lines += [f"  and {len(wrong) - MOST_NAMED:,} more"] * (len(wrong) > MOST_NAMED)
            raise DataError(
                f"{count(len(wrong), 'image')} of {len(self.paths):,} in column '{self.column}' cannot be read. Mend "
                "the files or their paths, which start from the manifest's folder, or drop these rows:\n"
                + "\n".join(lines)
            )
        start, planes, prints = index.loc[list(self.paths), _ENTRY[2:]].to_numpy(np.int64).T
        pixels = np.memmap(file, np.uint8, "r", shape=(int((start + planes).max()), side, side))
        return Stack(pixels, start[:, None] + np.arange(3) % planes[:, None], prints)


def _decode_all(paths: list[str], side: int) -> list[tuple[np.ndarray, int] | str]:
    """Each file's planes and fingerprint, or what is wrong with it."""
    from soundrisk.images.decoding import decode

    found: list[tuple[np.ndarray, int] | str] = []
    for path in paths:
        try:
            found.append((pixels := decode(path, side), fingerprint(pixels)))
        except (MissingExtra, MemoryError):
            raise
        except Exception as error:  # each format's library has its own errors for a damaged file
            unknown = type(error).__name__ == "UnidentifiedImageError"
            found.append("it is no PNG, JPEG, TIFF, BMP or DICOM file" if unknown else " ".join(str(error).split()))
    return found


def _joined(paths: pd.Index) -> np.ndarray:
    return np.frombuffer(os.fsencode("\0".join(paths)), np.uint8)


def _read_index(path: Path, planes: int) -> pd.DataFrame:
    """The entries whose planes are all there."""
    entries, paths = np.empty((0, len(_ENTRY)), np.int64), []
    if path.exists():
        with np.load(path) as arrays:
            entries, paths = arrays["entries"], os.fsdecode(arrays["paths"].tobytes()).split("\0")
    index = pd.DataFrame(entries, pd.Index(paths[: len(entries)], dtype=object), _ENTRY)
    return index[index["start"] + index["planes"] <= planes]
