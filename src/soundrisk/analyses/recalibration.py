"""Recalibration: what each site would need, how far sites differ in that, and a new site's, shrunk by it.

It works on link(hazard) in each bin, of which a yes/no outcome has one: the new value is the old one, plus a shift,
plus (slope − 1) times the patient's distance from the site's mean.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from scipy.optimize import brentq

from soundrisk import outcomes
from soundrisk.analyses.findings import Findings
from soundrisk.arrays import Floats
from soundrisk.cohort import SMALLEST_GROUP
from soundrisk.design.grid import Cells, cells
from soundrisk.design.hazards import LINKS
from soundrisk.solver.newton import maximise
from soundrisk.travel.cells import derivatives

# Sites' usual SD of the shift and of the slope, and as how many more sites that counts beside a study's own.
USUAL, USUAL_SITES = {"shift": 0.5, "slope": 0.2}, 2
IDEAL = {"shift": 0.0, "slope": 1.0}


@dataclass(frozen=True)
class Needed:
    """What one site would need: a `shift` alone, or this `intercept` and `slope`."""

    site: str
    shift: float
    intercept: float
    slope: float


def needed_by_site(findings: Findings) -> list[Needed]:
    """On the log-odds of the risks, or with times on log(−log(1 − risk)). Each is fitted on that site."""
    cohort, scores, link = (
        findings.cohort,
        findings.first.scores,
        LINKS["cloglog" if findings.cohort.followup else "logit"],
    )
    groups = {name: (rows, scores.sites[name]) for name, rows in cohort.rows_by_site().items() if scores.sites}
    risk, found = outcomes.floored(findings.first.held_out.at(findings.truth)), []
    for name, (rows, own) in (groups or {"All": (np.flatnonzero(risk > 0), scores.overall)}).items():
        if own["slope"].known and cohort.people_in(rows) >= SMALLEST_GROUP:
            linked, slope, rate = link.link(risk[rows]), own["slope"].estimate, own["oe"].rate
            found.append(Needed(name, _matching(link, linked, rate), _matching(link, slope * linked, rate), slope))
    return found


def _matching(link: Any, linked: Floats, rate: float) -> float:
    """The intercept that gives this mean risk."""

    def excess(intercept: float) -> float:
        return float(-np.expm1(-link.hazard(np.minimum(linked + intercept, 50))).mean() - rate)

    centre = link.link(rate)
    return brentq(excess, centre - linked.max() - 0.1, centre - linked.min() + 0.1, xtol=1e-7)


def between_sites(findings: Findings) -> dict[str, list[float]]:
    """For the shift and the slope: their mean over the held-out sites, and the SD around it at a new one."""
    pooled, found = findings.first.scores.across.figures, dict[str, list[float]]()
    for name, metric in ("shift", "oe" if findings.cohort.followup else "citl"), ("slope", "slope"):
        if (figure := pooled.get(metric)) is None or not figure.known or not figure.tau >= 0:
            continue
        mean, tau, sites = figure.estimate, figure.tau, figure.sites
        error = (figure.high - figure.low) / 4
        if metric == "oe":  # from the log of a risk to that of a hazard
            rate = min(findings.truth[~np.isnan(findings.risk)].rate, 0.9)
            factor = rate / ((rate - 1) * np.log1p(-rate))
            tau *= 1 if findings.first.scores.across.method == "one-stage" else factor
            mean, error = factor * np.log(mean), factor * np.log(figure.high / figure.low) / 4
        variance = ((sites - 1) * tau**2 + USUAL_SITES * USUAL[name] ** 2) / (sites - 1 + USUAL_SITES)
        trust = variance / (variance + error**2)  # a mean over few sites is drawn to no change
        own = [IDEAL[name] + trust * (mean - IDEAL[name]), np.sqrt(variance * (2 - trust))]
        found |= {name: list(map(float, own))} if np.isfinite(own).all() else {}
    return found


@dataclass(frozen=True)
class Recalibration:
    """For each cause. `centre` is the mean link(hazard) in each bin, and `covariance` that of the first cause's two."""

    shift: Floats
    slope: Floats
    centre: Floats
    covariance: Floats

    @classmethod
    def fit(
        cls, link: str, linked: Floats, last: Sequence[Cells], prior: Mapping[str, Sequence[float]], inflation: float
    ) -> Recalibration:
        """The posterior mode under normal priors. `linked` is causes by bins by patients.

        Each row counts for 1 / `inflation`. A competing cause that no row has is left as it is.
        """
        mean, sd = np.transpose([prior.get(name, (IDEAL[name], USUAL[name])) for name in IDEAL])
        found, errors, centre = [], [], linked.mean(axis=2)
        for cause, own in enumerate(last):
            y, weight = cells(*own, np.full(linked.shape[2], 1 / inflation))
            used, start = weight > 0, (mean - [0, 1]) * (cause == 0)  # the study measured only the event's
            if cause and not y.any():
                found.append(np.array([0.0, 1.0]))
                continue
            old = linked[cause, : len(y)]
            design = np.array([np.ones(used.sum()), (old - centre[cause, : len(y), None])[used]])
            likelihood = LINKS[link](design, y[used], weight[used], old[used] + start @ design)
            top = maximise(likelihood, np.zeros(2), penalty=lambda _: sd**-2.0)
            found.append(start + top.coef + [0, 1])
            errors.append(np.linalg.inv(top.point.information + np.diag(sd**-2.0)))
        shift, slope = np.transpose(found)
        return cls(shift, slope, centre, errors[0])

    @property
    def shifts(self) -> Floats:
        """For each cause and bin, what is added to slope × the old value."""
        return self.shift[:, None] + (1 - self.slope[:, None]) * self.centre

    def __call__(self, linked: Floats) -> Floats:
        return self.shifts[..., None] + self.slope[:, None, None] * linked


def losses(link: str, linked: Floats, last: Sequence[Cells]) -> Floats:
    """Each patient's negative log-likelihood, which for a yes/no outcome is the log-loss."""
    total = np.zeros(linked.shape[2])
    for cause, own in enumerate(last):
        y, weight = cells(*own, np.ones(len(total)))
        total += derivatives(link, linked[cause, : len(y)], y, weight)[0].sum(axis=0)
    return total
