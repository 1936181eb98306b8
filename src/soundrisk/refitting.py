"""What validation asks of an estimator that can be refitted faster than by cloning it."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from soundrisk.arrays import Floats, Ints
from soundrisk.errors import FitError

NOTHING_LEARNT = "never did clearly better on the patients set aside than it began, so it gives everyone the same risk."


@dataclass(frozen=True)
class Learning:
    """A network's mean loss at each check, on its training batches and on the patients set aside."""

    epochs: Floats
    training: Floats
    aside: Floats
    best: int  # the check whose weights were kept
    cut_short: bool = False  # by the limit on the epochs


@dataclass(frozen=True)
class Robustness:
    """What a robust objective did.

    A penalty's `path` has a row for each strength: the strength; the sites' disagreement on the training rows and on
    those set aside; and on the latter the loss and the worst site's, as shares of the loss without predictors.
    """

    objective: str
    training: str = ""
    path: list[list[float]] = field(default_factory=list)
    chosen: int = 0
    columns: list[str] = field(default_factory=list)  # that `stable` left out
    gaps: list[str] = field(default_factory=list)  # the columns in which it balanced being missing
    mixes: int = 0  # that it balanced


@dataclass(frozen=True)
class Refit:
    """The risks from one fold or resample, and what that fit could not use."""

    risk: Floats
    unseen: dict[str, int] = field(default_factory=dict)  # scored rows with a level that training lacked, by column
    constant: list[str] = field(default_factory=list)  # columns that were constant or empty in training
    equation: Any = None  # of a linear model
    separated: Any = None  # how, if maximum likelihood had to be stopped
    learning: Learning | None = None
    robustness: Robustness | None = None


def check_outcomes(outcome: Floats | Ints, *, timed: bool) -> None:
    """That a model can be fitted to these training rows. The event is 1."""
    if not timed and outcome.min() == outcome.max():
        raise FitError("The training rows hold only one class of outcome.")
    if not (outcome == 1).any():
        raise FitError("The training rows hold no event.")


class Refitter(Protocol):
    """Bound to one table by an estimator's optional method `refitter(X, y, site)`."""

    def __call__(
        self, train: Ints, counts: Floats, score: Ints | slice, *, warm: bool = False, times: Floats | None = None
    ) -> Refit:
        """Fit from scratch on the `train` rows, each repeated `counts` times, and predict the `score` rows.

        With `warm` the solver may start from the fit to all rows. Without it, no other row may affect a single bit.
        A time-to-event outcome has a column of risks for each of the `times`, NaN past the training rows' follow-up.
        """
