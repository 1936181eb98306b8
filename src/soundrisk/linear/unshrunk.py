"""The fits whose coefficients have intervals and tests: Firth, FLIC, FLAC and maximum likelihood."""

import warnings
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.internals import create_dataframe_from_blocks
from scipy.special import chdtrc

from soundrisk.arrays import Floats, Ints
from soundrisk.design import Equation
from soundrisk.errors import DataWarning, FitError
from soundrisk.estimate import Z95
from soundrisk.linear.separation import Separation
from soundrisk.linear.uncertainty import Covariance
from soundrisk.solver import fits
from soundrisk.solver.binomial import Binomial
from soundrisk.solver.firth import Firth
from soundrisk.solver.newton import maximise
from soundrisk.solver.profile import Profiler, Surface
from soundrisk.solver.rank import well_conditioned
from soundrisk.text import listing

STOP = 25  # Newton steps, the most that R's glm takes
LEVEL = 0.1  # two maxima that differ by less in height are as good as tied
STANDARD_ERRORS = "from the plain Fisher information, not the augmented one"


class Unshrunk:
    """One such fit. With `stop`, maximum likelihood on separated data ends after 25 steps, and is no error.

    `sample` is a `Sample`, or for a hazard model a `HazardSample`.
    """

    def __init__(self, method: str, sample: Any, rows: Ints, *, stop: bool = False) -> None:
        self.method, self.sample = method, sample
        self.separation: Separation | None = None
        self.firth: fits.FirthFit | None = None
        self.plain = self.likelihood = sample.likelihood
        if method == "ml":
            self.coef = self._maximum_likelihood(rows, stop)
        else:
            self._from_firth(fits.fit_firth(self.likelihood))

    @property
    def equation(self) -> Equation:
        """A collinear term has the coefficient 0."""
        return self.sample.design.equation(self.sample.every(self.coef[: len(self.sample.kept)], 0))

    @property
    def covariance(self) -> Covariance:
        """From the plain Fisher information."""
        conversion = np.zeros((len(self.sample.names), len(self.sample.kept)))
        conversion[self.sample.kept] = self.sample.conversion
        return Covariance(conversion, self.likelihood.fisher(self.coef))

    def table(self, predictors: Collection[str] | None = None, *, profile: bool = True) -> pd.DataFrame:
        """What `LogisticRisk.summary` returns. Only `predictors` get intervals and tests: by profile, or Wald's."""
        sample, size = self.sample, len(self.sample.kept)
        conversion = np.zeros((size, len(self.coef)))  # FLAC has a term of its own
        conversion[:, :size] = sample.conversion
        members: dict[str, list[int]] = {}
        for place, term in enumerate(sample.kept.tolist()):
            if predictors is None or sample.owners[term] in predictors:
                members.setdefault(sample.owners[term], []).append(place)
        asked = [place for places in members.values() for place in places]
        information = self.likelihood.fisher(self.coef)
        covariance = conversion @ np.linalg.inv(information) @ conversion.T
        coef, se = conversion @ self.coef, np.sqrt(covariance.diagonal())
        profiler = Profiler(surface := self._surface(information))
        low, high, chi2, degrees, joint = found = np.full((5, size), np.nan)
        wald = np.array([coef - Z95 * se, coef + Z95 * se, (coef / se) ** 2])
        found[:3, asked] = profiler.each(conversion[asked]) if profile and asked else wald[:, asked]
        for places in (places for places in members.values() if len(places) > 1):
            degrees[places] = len(places)
            if profile:
                joint[places] = profiler.joint(conversion[places])
            else:
                joint[places] = coef[places] @ np.linalg.solve(covariance[np.ix_(places, places)], coef[places])
        if self.firth and self.method != "flac" and profiler.highest[0] > profiler.top:
            self._move_to(profiler.highest[1])
            return self.table(predictors, profile=profile)

        numbers = np.full((len(NUMBERS), len(sample.owners)), np.nan)
        with np.errstate(over="ignore"):
            tests = chdtrc(1, chi2), *np.exp([coef, low, high]), chi2, degrees, chdtrc(degrees, joint)
        numbers[:-2, sample.kept], numbers[-2:] = (coef, se, low, high, *tests), sample.counts
        failed = np.isnan(low + high + chi2) | (np.isnan(joint) & (degrees > 0))
        remarks = dict.fromkeys(sample.kept[asked][failed[asked]].tolist(), "a limit or test did not converge")
        for place in np.flatnonzero((chi2 > 1.001 * Z95**2) & (low < 0) & (high > 0)).tolist():
            remarks[sample.kept[place]] = "the profile has several peaks: 0 fails its test, yet lies between the limits"
        for other in surface.maxima[1:]:
            if surface.careful(other).value > profiler.top - LEVEL:
                for place in np.flatnonzero(np.abs((rival := conversion @ other) - coef) > se / 10).tolist():
                    remarks[sample.kept[place]] = f"a second maximum fits about as well, with {rival[place]:.4g}"
        notes = self._notes(remarks)
        # The penalty depends on the terms' units, and others report it in the user's.
        units = np.log(np.abs(conversion.diagonal())).sum() if self.method in ("firth", "flic") else 0
        return summary_table(sample.names, numbers, notes, profiler.top - float(units))

    def _maximum_likelihood(self, rows: Ints, stop: bool) -> Floats:
        found, finite = fits.try_ml(self.likelihood)
        if finite:
            return found.coef
        if separation := Separation(self.sample, rows):
            if not stop:
                mend = "Use method=firth for odds ratios, or the default ridge for risks."
                raise FitError(
                    f"Maximum likelihood has no finite estimate. {separation} {mend}",
                    f"Separation leaves maximum likelihood with no finite estimate. {mend}",
                )
            self.separation = separation
            return maximise(self.likelihood, found.coef, max_steps=STOP - fits.FIRST_STEPS, tolerance=1e-8).coef
        return fits.converged(maximise(self.likelihood, found.coef), "maximum likelihood")

    def _from_firth(self, firth: fits.FirthFit) -> None:
        sample, self.firth, self.coef = self.sample, firth, firth.coef
        if self.method == "flic":
            self.coef = fits.refit_intercept(self.plain, firth.coef)
            # With the correction taken off the offset, this is Firth's estimate, and has its intervals.
            shifted = np.full(len(sample.y), firth.coef[0] - self.coef[0]) + (
                0 if sample.offset is None else sample.offset
            )
            self.likelihood = Binomial(sample.matrix, sample.y, sample.weight, shifted)
        elif self.method == "flac":
            self.likelihood = fits.with_added_covariate(self.plain, firth.coef)
            self.coef = fits.converged(maximise(self.likelihood, np.append(firth.coef, 0)), "FLAC")

    def _surface(self, information: Floats) -> Surface:
        plain = self.likelihood
        quick = plain.altered(rough=True, fits=len(self.coef))
        quick = quick if quick.rough and well_conditioned(information) else plain
        if self.firth is None or self.method == "flac":
            return Surface(quick, plain, [self.coef], len(plain.y), plain.bends)
        maxima = [other + (self.coef - self.firth.coef) for other in self.firth.maxima]
        rugged = len(maxima) > 1 or (self.firth.delicate and fits.is_small(plain))
        return Surface(Firth(quick), Firth(plain, exact=True), maxima, len(plain.y), plain.bends, rugged)

    def _move_to(self, higher: Floats) -> None:
        assert self.firth
        warnings.warn(
            "The intervals led to a higher maximum of the penalised likelihood, and the model now uses that one.",
            DataWarning,
            stacklevel=4,
        )
        found = fits.converged(fits.climb(self.likelihood, higher), "Firth's method") - (self.coef - self.firth.coef)
        self._from_firth(replace(self.firth, maxima=[found, *self.firth.maxima], delicate=True))

    def _notes(self, remarks: dict[int, str]) -> list[str]:
        sample, notes = self.sample, []
        for place, (term, owner) in enumerate(zip(sample.names, sample.owners, strict=True)):
            if term in sample.collinear:
                notes.append(f"left out: it follows from {listing(sample.collinear[term], 4) or 'the intercept'}")
            elif term in sample.remarks:
                notes.append(sample.remarks[term])
            elif place in remarks:
                notes.append(remarks[place])
            else:
                gaps = sample.filled.get(owner)
                notes.append(f"gaps filled: {gaps:,.10g}" if gaps else "")
        return notes


NUMBERS = (
    *("coef", "se", "low", "high", "p", "odds_ratio", "odds_ratio_low", "odds_ratio_high"),
    *("chi2", "joint_df", "joint_p", "patients", "events"),
)
_COLUMNS = pd.Index([*NUMBERS, "note"])


def summary_table(terms: list[str], numbers: Floats, notes: list[str], log_likelihood: float) -> pd.DataFrame:
    """`numbers` has a row for each of `NUMBERS`."""
    # From blocks, since the usual constructor takes a sixth as long as a small fit with all its limits.
    blocks = [(numbers, np.arange(len(NUMBERS))), (np.array([notes], dtype=object), np.array([len(NUMBERS)]))]
    table = create_dataframe_from_blocks(blocks, pd.Index(terms, object, name="term"), _COLUMNS.view())
    table.attrs = {"se": STANDARD_ERRORS, "log_likelihood": log_likelihood}
    return table
