"""What a cohort is read for."""

from collections.abc import Sequence
from dataclasses import dataclass

from soundrisk.conventions import Conventions


@dataclass(frozen=True)
class Purpose:
    """By default, to fit a model to. Otherwise only the predictors that the user names are read."""

    fitting: bool = True
    judging: bool = True  # which takes both outcomes, and with times a horizon
    risks: Sequence[str] = ()  # columns
    percent: bool = False
    study: Conventions | None = None  # of a saved model
    needed: Sequence[str] = ()  # a saved model's columns
    text: Sequence[str] = ()  # those of them to read as they are written
    side: int | None = None  # at which the model will want its images, if it says
    progress: bool = True


FITTING = Purpose()
