"""What the commands share."""

import os
from pathlib import Path
from typing import Any


def finish(found: Any, out: Path, what: str = "Report") -> None:
    """Save and print. Under torchrun every process has the same result, and the first speaks for all."""
    if "TORCHELASTIC_RUN_ID" not in os.environ or os.environ["RANK"] == "0":
        print(f"{found}\n\n{what}: {found.save(out.expanduser())}")
