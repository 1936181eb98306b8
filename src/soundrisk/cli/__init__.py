"""The command line: options in, messages out. The rest is imported lazily, so that --help is quick."""

import argparse
import atexit
import gc
import signal
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

from soundrisk.cli.commands import app
from soundrisk.errors import DataWarning, MissingExtra, SoundriskError
lazy from soundrisk.studies import config


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. A fault that the user can mend ends it with a message and status 1."""
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    gc.set_threshold(200_000)  # imports and charts make many objects that live on, and sweeping them costs a tenth
    atexit.register(gc.freeze)  # nor need they be swept on the way out
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))  # so that a kill also tidies up
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", DataWarning)
            app(_with_config(list(sys.argv[1:] if arguments is None else arguments)))
    except (SoundriskError, MissingExtra) as error:
        sys.exit(f"Error: {error}")
    except BrokenPipeError:  # whoever read the output has stopped, as `head` does
        sys.exit(1)
    except OSError as error:
        sys.exit(
            f"Error: {error.strerror or error}{f': {error.filename}' * bool(error.filename)}. Nothing was changed."
        )
    except MemoryError:
        sys.exit("Error: the machine ran out of memory. Use fewer predictors, or a larger machine.")
    for warning in caught:
        print(f"Warning: {warning.message}", file=sys.stderr)


def _with_config(words: list[str]) -> list[str]:
    """With the options of any --config file after those that were typed, which overrule them."""
    finder = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    finder.add_argument("--config", type=Path, nargs="?")
    if (path := finder.parse_known_args(words)[0].config) is None:
        return words
    return words + config.options(config.read(path.expanduser()), words)
