"""A job's settings as TOML, whose keys are the keywords of `study` and `validate`."""

import os
import tomllib
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import tomli_w

from soundrisk.errors import DataError, DataWarning
from soundrisk.files import digest_of
from soundrisk.settings import as_words
from soundrisk.studies.keywords import as_mends

NAME = "study.toml"
_PATHS = ("data", "saved", "out")  # which start from the file's folder


def read(path: Path) -> dict[str, Any]:
    """With its paths made usable from here."""
    try:
        found = tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise DataError(f"'{path}' is not valid TOML in UTF-8: {error}.") from error
    found = {name.replace("-", "_"): value for name, value in found.items()}
    return found | {name: str(path.parent / Path(str(found[name])).expanduser()) for name in _PATHS if name in found}


def data(path: Path) -> str | None:
    """The file that it names, with a warning if that has changed since it was written."""
    found = read(path)
    if Path(file := found.get("data", "")).is_file() and found.get("sha256", digest := digest_of(Path(file))) != digest:
        warnings.warn(
            f"'{file}' has changed since '{path}' was written, so the results may differ.", DataWarning, stacklevel=1
        )
    return file or None


def options(settings: Mapping[str, Any], typed: Iterable[str]) -> list[str]:
    """As words of the command line, less the data and any option that was `typed`."""
    mends = as_mends(*map(settings.get, ("missing", "keep", "recode")))
    skipped = {
        "data",
        "sha256",
        *(word[2:].partition("=")[0].replace("-", "_") for word in typed if word.startswith("--")),
    }
    flat = {name: value for name, value in {**settings, **vars(mends)}.items() if name not in skipped}
    for name in (name for name, value in flat.items() if isinstance(value, dict)):
        raise DataError(f"The setting '{name}' should be a value or a list. Write each setting at the top of the file.")
    pairs = ((name, it) for name, value in flat.items() for it in (value if isinstance(value, list) else [value]))
    return as_words((name, value) for name, value in pairs if value is not False)


def written(job: str, settings: Mapping[str, Any], digest: str, folder: Path) -> bytes:
    """For the folder of results."""
    own = {name: _from(folder, value) if name in _PATHS else value for name, value in settings.items()}
    again = f"soundrisk {job}{' DATA' * ('data' not in own)} --config {NAME} --out FOLDER"
    return f"# To run it again: {again}\n{tomli_w.dumps(own | {'sha256': digest} if 'data' in own else own)}".encode()


def _from(folder: Path, path: str) -> str:
    target, start = Path(path).resolve(), folder.resolve()
    return Path(os.path.relpath(target, start) if target.anchor == start.anchor else target).as_posix()
