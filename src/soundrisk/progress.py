"""Progress bars."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def bar(steps: Iterable[Any] | None, label: str, show: bool = True, *, slow: bool = False, **more: Any) -> tqdm:
    """On a terminal, once the work has taken a second. That of `slow` work goes to a log too, at a slower pace."""
    if slow and not sys.stderr.isatty():
        return tqdm(steps, desc=label, delay=10, mininterval=10, leave=False, disable=not show, **more)
    return tqdm(steps, desc=label, delay=1, leave=False, disable=None if show else True, **more)
