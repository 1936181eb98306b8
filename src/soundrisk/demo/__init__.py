"""The cohort that comes with soundrisk."""

from importlib.resources import files
from pathlib import Path

from soundrisk.errors import DataError
from soundrisk.files import write_folder
from soundrisk.studies import check_folder

COHORT, CREDIT = "heart4.csv", "heart4-credit.txt"
OPTIONS = ["--outcome", "disease", "--site", "hospital", "--id", "id", "--exclude", "num"]
MISSING = ["--missing", "chol=0", "--missing", "trestbps=0"]


def unpack(folder: Path) -> list[str]:
    """Write the cohort and its credit into the folder, and return the arguments that study it there."""
    check_folder(folder)
    contents = {name: files(__name__).joinpath(name).read_bytes() for name in (COHORT, CREDIT)}
    for name, content in contents.items():
        if (folder / name).exists() and (folder / name).read_bytes() != content:
            raise DataError(
                f"'{folder / name}' is not the demo's own file, and will not be replaced. Use another --out."
            )
    write_folder(folder, contents)
    return ["study", str(folder / COHORT), *OPTIONS, *MISSING, "--out", str(folder)]
