"""Faults that the user can mend. The command line prints these without a traceback."""


class SoundriskError(ValueError):
    """Base of every error that soundrisk raises on purpose."""


class DataError(SoundriskError):
    """The data, an option or a file needs mending."""


class FitError(SoundriskError):
    """A model has no estimate on these rows. `brief` says so without a word about any patient."""

    def __init__(self, message: str, brief: str = "") -> None:
        super().__init__(message)
        self.brief = brief or message


class MissingExtra(ModuleNotFoundError):
    """An optional library is not installed. The message says how to get it."""

    @classmethod
    def of(cls, needer: str, library: str, extra: str) -> MissingExtra:
        return cls(f"{needer} {library}. In soundrisk's folder, run: pip install '.[{extra}]'", name=library)


class DataWarning(UserWarning):
    """The work went on, after a decision about the data that the user should know of."""
