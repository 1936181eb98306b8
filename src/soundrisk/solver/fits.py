"""Maximum likelihood and Firth's estimate for a design of full rank, from a good start and to the highest maximum."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from soundrisk.arrays import Floats
from soundrisk.errors import FitError
from soundrisk.solver.binomial import LARGE, Binomial
from soundrisk.solver.firth import Firth, FirthPoint
from soundrisk.solver.newton import FAR, Maximum, maximise
from soundrisk.solver.products import Products
from soundrisk.solver.rank import well_conditioned

FIRST_STEPS = 10
SAMPLE = 300  # patients for each term, in the sample that starts a large fit
SMALL = 2e6  # multiplications in an exact Hessian
INFLUENTIAL = 0.3  # a leverage
AMPLE = 15  # patients for each term
EXTREME = 3  # six standard deviations of a standardised term


@dataclass(frozen=True)
class FirthFit:
    """The local maxima that were found, the highest first. In a `delicate` fit, single patients have great sway."""

    maxima: list[Floats]
    delicate: bool

    @property
    def coef(self) -> Floats:
        return self.maxima[0]


def try_ml(plain: Binomial) -> tuple[Maximum, bool]:
    """A few steps of maximum likelihood, and whether they found a finite estimate.

    Under separation each Newton step moves some patient's log-odds by about 1, for ever. A step that moves nobody's
    by that much proves that there is none.
    """
    rough = plain.altered(rough=True, stale=0.5)
    found = maximise(rough, _start(rough), max_steps=FIRST_STEPS, tolerance=1e-9 if rough.rough else 1e-8)
    if not found.converged or (rough.rough and not well_conditioned(found.point.information)):
        return found, False
    return found, bool(np.abs(plain.products.forward(found.coef - found.point.coef)).max() < 0.1)


def fit_firth(plain: Binomial) -> FirthFit:
    """The penalised likelihood is not concave. Where single patients could make a second maximum, look for it."""
    # The penalty acts much like ½ leverage added to each outcome, and a few steps on such data are cheap.
    extra = plain.products.terms / plain.weight.sum()
    padded = plain.altered((plain.y + extra / 2) / (1 + extra), rough=True, stale=0.5)
    near = maximise(padded, _start(padded), max_steps=5, tolerance=1.5)
    if padded.rough and well_conditioned(near.point.information):
        plain = plain.altered(rough=True)
    start = near.coef
    del padded, near  # they hold several arrays as long as the data
    first = climb(plain, start)
    if first.converged and not _delicate(plain, cast(FirthPoint, first.point)):
        return FirthFit([first.coef], delicate=False)

    flat = plain.start()
    starts = [flat, *[maximise(plain, flat, max_steps=steps).coef for steps in (6, 12) if is_small(plain)]]
    found, searched = [first, *(climb(plain, start) for start in starts)], None
    while (best := _highest(found)) is not searched and len(found) < 30:  # search around each new best
        searched = best
        stretched = [flat + factor * (best.coef - flat) for factor in ((3, 10, 100) if is_small(plain) else (3,))]
        found += [climb(plain, start) for start in (*stretched, *_without_outliers(plain, best))]
    maxima, information = [converged(best, "Firth's method")], best.point.information
    for other in found:
        if other.converged and all((other.coef - it) @ information @ (other.coef - it) > 1e-3 for it in maxima):
            maxima.append(other.coef)
    return FirthFit(maxima, delicate=True)


@np.errstate(all="ignore")  # far from a maximum the information underflows, and the value is then −∞
def climb(plain: Binomial, start: Floats) -> Maximum:
    """To the nearest maximum of the penalised likelihood, by the cheapest steps that get there."""
    if not is_small(plain):
        found = maximise(Firth(plain), start, max_steps=25, tolerance=1e-9 if plain.rough else 1e-12)
        if found.converged:
            return found
        plain, start = plain.altered(), found.coef
    careful = Firth(plain, exact=True)
    return maximise(careful, start, max_steps=500, tolerance=1e-9 if careful.exact else 1e-12)


def is_small(plain: Binomial) -> bool:
    """Whether an evaluation costs little more than its calls, even with the exact Hessian."""
    return plain.products.cells * plain.products.terms**3 <= SMALL


def refit_intercept(plain: Binomial, coef: Floats) -> Floats:
    """FLIC: the same slopes, with the intercept that makes the mean risk equal the event rate."""
    shift = maximise(Binomial(np.ones((1, len(plain.y))), plain.y, plain.weight, plain.parts(coef)[0]), np.zeros(1))
    return coef + np.pad(converged(shift, "FLIC"), (0, len(coef) - 1))


def with_added_covariate(plain: Binomial, coef: Floats) -> Binomial:
    """FLAC's data: a copy of each patient with the outcome ½ and its leverage as weight, and a last term to mark it."""
    patients = len(plain.y)
    return Binomial(
        np.vstack([np.tile(plain.products.design, 2), np.repeat([0.0, 1.0], patients)]),
        np.append(plain.y, np.full(patients, 0.5)),
        np.append(plain.weight, Firth(plain)(coef).sway()[0]),
        None if plain.offset is None else np.tile(plain.offset, 2),
    )


def converged(found: Maximum, what: str) -> Floats:
    """The estimate, or an error: a number that has not converged is no result."""
    if not found.converged:
        raise FitError(
            f"The fit by {what} did not converge. Look for extreme values in the predictors, or use method=ridge."
        )
    return found.coef


def _start(likelihood: Binomial) -> Floats:
    """For a large problem, the fit to a sample, kept finite by a slight penalty. Its information serves a step."""
    products, terms, patients = likelihood.products, likelihood.products.terms, likelihood.products.cells
    step = patients // (SAMPLE * terms)
    if step < 4 or products.work < LARGE or not isinstance(products, Products):
        return likelihood.start()
    parts = products.design, likelihood.y, likelihood.weight, likelihood.offset
    sample = Binomial(*(part[..., ::step].copy() for part in parts if part is not None), rough=True, stale=0.5)
    penalty = np.full(terms, sample.weight.mean())
    found = maximise(sample, likelihood.start(), penalty=lambda _: penalty, max_steps=8, tolerance=4 * terms)
    likelihood.guess = step * (found.point.information + np.diag(penalty))
    return found.coef


def _delicate(plain: Binomial, point: FirthPoint) -> bool:
    """Whether some patient has a high leverage, or would have if the fit did not give them a risk of 0 or 1.

    That is so wherever a level is rare, and there a second maximum is seldom. So with many patients for each term
    the leverage must be higher, and in a large table the patient must have an extreme value.
    """
    (leverage, unsure), products = point.sway(), plain.products
    unsure = unsure & (plain.weight > 0)
    swaying = (leverage > INFLUENTIAL) | unsure
    if not swaying.any():
        return False
    foremost = products.cells < AMPLE * products.terms or leverage.max() > 2 * INFLUENTIAL or unsure.any()
    return bool((foremost and is_small(plain)) or np.abs(products.columns(swaying)).max() > EXTREME)


def _highest(found: list[Maximum]) -> Maximum:
    """The first that converged at the greatest height, or else the highest, which did not."""
    top = max(found, key=lambda it: (np.abs(it.coef).max() < FAR, it.point.value))
    return next((it for it in found if it.converged and it.point.value > top.point.value - 1e-6 - top.point.noise), top)


def _without_outliers(plain: Binomial, found: Maximum) -> list[Floats]:
    """Starts at which the patients who sway the fit count for nothing: all of them, and each of the foremost alone."""
    leverage = cast(FirthPoint, found.point).sway()[0]
    foremost = [row for row in np.argsort(-leverage)[:3] if INFLUENTIAL < leverage[row] < 1 - 1e-9]
    starts, penalty = [], np.full(len(found.coef), 1e-6)
    for rows in [*([row] for row in foremost), *[foremost] * (len(foremost) > 1)]:
        weight = plain.weight.copy()
        weight[rows] = 0
        rest = plain.altered(0.02 + 0.96 * plain.y, weight)
        starts.append(maximise(rest, plain.start(), penalty=lambda _: penalty, max_steps=10, tolerance=0.1).coef)
    return starts
