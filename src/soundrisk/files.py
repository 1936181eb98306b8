"""Writing results: whole or not at all, and never over a file that soundrisk did not write."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from soundrisk.errors import DataError

MANIFEST = "study.json"
_SCRATCH = ".soundrisk-"


def sha256(content: bytes) -> str:
    """The digest by which a file is later known to be unchanged."""
    return hashlib.sha256(content).hexdigest()


def digest_of(path: Path) -> str:
    """The same for a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def csv_bytes(table: pd.DataFrame) -> bytes:
    """A table as CSV, with a quote mark before any text that a spreadsheet would run as a formula."""

    def disarm(text: pd.Series) -> pd.Index:
        codes, values = pd.factorize(text.astype("str"), use_na_sentinel=False)
        return values.str.replace(r"^(?![-+]\d+(?:\.\d+)?$)(\s*[-+=@])", r"'\1", regex=True)[codes]

    safe = table.assign(**{name: disarm(table[name]) for name in table.select_dtypes(exclude=["number", "bool"])})
    safe.columns = disarm(table.columns.to_series())
    return safe.to_csv(index=False, lineterminator="\n").encode()


def listed_files(folder: Path, kind: str = "study") -> dict[str, str | None]:
    """The files that a study, or another `kind` of job, says it wrote into the folder, with their digests."""
    try:
        record = json.loads((folder / MANIFEST).read_bytes())
        return {MANIFEST: None, **record["files"]} if (record["program"], record["kind"]) == ("soundrisk", kind) else {}
    except FileNotFoundError, ValueError, KeyError, TypeError:
        return {}


def own_files(folder: Path, wanted: Iterable[str], kind: str = "study") -> list[str]:
    """The files of an earlier job of this kind in the folder. Any other file under a wanted name is an error."""
    if folder.exists() and not folder.is_dir():
        raise DataError(f"'{folder}' is a file. Choose a folder for the results with --out.")
    settle(folder)
    written = listed_files(folder, kind)
    inside = [name for name in written if (folder / name).resolve().is_relative_to(folder.resolve())]
    own = [
        name
        for name in inside
        if (folder / name).is_file() and (name == MANIFEST or digest_of(folder / name) == written[name])
    ]
    for name in wanted:
        if (folder / name).exists() and name not in own:
            raise DataError(
                f"'{folder / name}' was not written by `soundrisk {kind}`, or has been edited since, so it will not "
                "be replaced. Move it, or choose another folder with --out."
            )
    return own


def write_results(folder: Path, contents: Mapping[str, bytes], record: Mapping[str, Any], kind: str = "study") -> None:
    """Write the files in place of an earlier job's. The manifest holds the record and their digests."""
    files = {name: sha256(content) for name, content in contents.items()}
    manifest = {"program": "soundrisk", "kind": kind, **record, "files": files}
    contents = {**contents, MANIFEST: json.dumps(manifest, indent=1, ensure_ascii=False, allow_nan=False).encode()}
    write_folder(folder, contents, replacing=own_files(folder, contents, kind))


def write_folder(folder: Path, contents: Mapping[str, bytes], *, replacing: Iterable[str] = ()) -> None:
    """Write the files into the folder, and take away those named in `replacing`. On any failure nothing changes."""
    home = folder if folder.exists() else folder.parent
    home.mkdir(parents=True, exist_ok=True)
    settle(home)
    with tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=home) as scratch, FileLock(Path(scratch, "lock")):
        new, ready, old = (Path(scratch, name) for name in ("new", "ready", "old"))
        for name, content in contents.items():
            (new / name).parent.mkdir(parents=True, exist_ok=True)
            (new / name).write_bytes(content)
        if home is folder:
            away = [(folder / name, old / name) for name in replacing]
            _move_all([*away, (new, ready), *((ready / name, folder / name) for name in contents)])
        else:
            new.rename(folder)


def settle(folder: Path) -> None:
    """Clear up after a write that was killed. Within its instant of renaming, that finishes it or takes it back."""
    for lock in folder.glob(f"{_SCRATCH}*/lock"):
        with suppress(Timeout, PermissionError):  # another job's, or another user's
            with FileLock(lock, timeout=0):
                source = lock.with_name("ready" if lock.with_name("ready").exists() else "old")
                _move_all([(it, folder / it.relative_to(source)) for it in source.rglob("*") if it.is_file()])
            shutil.rmtree(lock.parent, ignore_errors=True)


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    done = []
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            done.append((source, target))
            source.replace(target)
    except BaseException:
        for source, target in reversed(done):
            if not source.exists():
                target.replace(source)
        raise
