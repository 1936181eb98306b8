"""Time in the report: how long patients were followed, and how the held-out curves compare with what happened."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from soundrisk import metrics
from soundrisk.analyses.calibration import FEWEST_ROWS, largest_sites
from soundrisk.analyses.findings import Findings
from soundrisk.analyses.patients import site_groups
from soundrisk.arrays import Floats, Ints
from soundrisk.cohort import Cohort
from soundrisk.endpoint import FEWEST_EVENTS, ByHorizon
from soundrisk.followup import Followup
from soundrisk.metrics.incidence import risk_groups
from soundrisk.validation.across import too_few

RISK_GROUPS = 4


@dataclass(frozen=True)
class FollowupLine:
    """One group's counts, its median follow-up (NaN if the events leave it open), and its numbers at risk."""

    name: str
    rows: int
    events: int
    competing: int
    censored: int
    median: float
    at_risk: list[int]


@dataclass(frozen=True)
class Course:
    """One group's observed incidence, as `metrics.aalen_johansen` gives it, and its mean held-out risk."""

    name: str
    followup: Followup
    observed: pd.DataFrame
    times: Floats
    predicted: Floats


@dataclass(frozen=True)
class TimeCourse:
    """`accuracy` has the AUC and Brier score, with limits, at each of some times."""

    overall: Course | None
    sites: list[Course]
    risk_groups: list[Course]
    accuracy: pd.DataFrame


def followup_table(cohort: Cohort) -> tuple[list[float], list[FollowupLine]]:
    """The times at which the numbers at risk are counted, and a line for all patients and for each site."""
    assert cohort.followup
    (names, group), last = site_groups(cohort), cohort.horizons[-1]
    step = 10 ** np.floor(np.log10(last / 4))
    marks = [step * round(last * share / step) for share in (0.25, 0.5, 0.75)]
    marks = [mark for mark in marks if np.abs(mark - np.array(cohort.horizons)).min() > last / 8]
    times = sorted([*cohort.horizons, *marks[: max(5 - len(cohort.horizons), 0)]])

    def line(name: str, own: Followup) -> FollowupLine:
        censored, events, competing = np.bincount(own.cause, minlength=3).tolist()
        median = metrics.median_survival(own.reversed()).estimate
        return FollowupLine(name, len(own), events, competing, censored, median, at_risk(own, times))

    groups = (line(name, cohort.followup[group == index]) for index, name in enumerate(names))
    return times, [line("All", cohort.followup), *groups]


def at_risk(followup: Followup, times: list[float]) -> list[int]:
    """The patients still followed, with no event, just before each time."""
    return metrics.kaplan_meier(followup, times)["at_risk"].tolist()


def time_course(findings: Findings) -> TimeCourse:
    """Up to the last horizon, whose findings these are."""
    cohort, held_out = findings.cohort, findings.first.held_out
    followup, times, scored = cohort.followup, held_out.times, np.flatnonzero(~np.isnan(findings.risk))
    assert followup
    assert times is not None
    fine = np.linspace(0, times[-1], 121)

    def course(name: str, rows: Ints) -> Course:
        own = followup[rows]
        return Course(name, own, metrics.aalen_johansen(own, fine), times, held_out.risk[rows].mean(axis=0))

    own, risks, lines = followup[scored], held_out.risk[scored], []
    for time, risk in zip(times[1:], risks.T[1:], strict=True):
        if not too_few(truth := ByHorizon(own, time)):
            found = metrics.auc(truth, risk), metrics.brier(truth, risk)
            lines.append(
                [
                    time,
                    truth.rate * (1 - truth.rate),
                    *(part for it in found for part in (it.estimate, it.low, it.high)),
                ]
            )
    accuracy = pd.DataFrame(
        lines, columns=["time", "null", "auc", "auc_low", "auc_high", "brier", "brier_low", "brier_high"]
    )
    if cohort.people_in(scored) < FEWEST_ROWS:
        return TimeCourse(None, [], [], accuracy[:0])
    group = risk_groups(risks[:, -1], RISK_GROUPS)
    members = [scored[group == index] for index in range(group.max() + 1)]
    enough = len(members) > 1 and min(map(cohort.people_in, members)) >= FEWEST_ROWS / 2
    by_site = {
        name: rows
        for name, rows in cohort.rows_by_site().items()
        if not np.isnan(held_out.risk[rows[0], 0]) and cohort.endpoints[-1].y[rows].sum() >= FEWEST_EVENTS
    }
    return TimeCourse(
        course("All rows", scored),
        [course(name, rows) for name, rows in largest_sites(cohort, by_site).items()]
        if findings.first.scores.sites
        else [],
        [course(f"Group {index + 1}", rows) for index, rows in enumerate(members)] * enough,
        accuracy,
    )
