"""What a study's model keeps of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from soundrisk.columns import NO_RULE, Rule


@dataclass(frozen=True)
class Conventions:
    """How to read new patients' raw columns, and what to compare them with."""

    model: str = "model"
    outcome: str | None = None
    event: str | None = None
    site: str | None = None
    id: str | None = None
    ids_within_site: bool = False
    thousands: str | None = None
    rules: dict[str, Rule] = field(default_factory=dict)
    time: str | None = None
    dates: Sequence[str] = ()  # the columns of the start and the end, if `time` came from those
    horizons: Sequence[float] = ()
    training: dict[str, Any] = field(default_factory=dict)  # who its patients were: see `analyses.case_mix`
    between_sites: dict[str, list[float]] = field(default_factory=dict)  # see `analyses.recalibration`
    update: dict[str, Any] = field(default_factory=dict)  # see `studies.updating`
    inflation: float = 1.0  # of variances, by patients with several rows

    def rule(self, name: str | None) -> Rule:
        """For reading that column."""
        return self.rules.get(name or "", NO_RULE)
