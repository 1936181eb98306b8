"""Three questions in plain words: does the model hold across sites, where does it fail, does it beat the event rate?

docs/report.md states the rules.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import bdtr, bdtrc, logit, ndtr

from soundrisk.analyses.findings import Findings
from soundrisk.cohort import SMALLEST_GROUP
from soundrisk.text import count, percent
from soundrisk.validation import Figure, differences

TOLERANCE = 1.25  # an O:E or a slope within this factor of 1 is close enough
AUC_TOLERANCE = 0.05

Tone = Literal["good", "mixed", "bad"]


@dataclass(frozen=True)
class Answer:
    """A question, its answer in a word or two, and the evidence."""

    question: str
    tone: Tone
    short: str
    detail: str


@dataclass(frozen=True)
class Verdict:
    """The headline, the three answers, and each failing site's faults, the worst site first."""

    headline: str
    tone: Tone
    holds: Answer
    fails: Answer
    beats: Answer
    faults: dict[str, str]
    against_rate: Figure  # the model's log-loss less the event rate's
    site_gains: dict[str, float]  # the same at each site, with the sign turned

    @property
    def answers(self) -> list[Answer]:
        """In the order asked."""
        return [self.holds, self.fails, self.beats]


def verdict(findings: Findings) -> Verdict:
    """Judge the study's first model."""
    y, risk, rate = findings.cohort.y, findings.first.held_out.risk, findings.event_rate_risk
    against_rate = differences(y, risk, rate, "event rate", ["log_loss"])["log_loss"]
    by_site = findings.cohort.rows_by_site()
    gains = {
        name: -differences(y[rows], risk[rows], rate[rows], "event rate", ["log_loss"])["log_loss"].estimate
        for name, figures in findings.first.scores.sites.items()
        if figures["expected"].known and findings.cohort.people_in(rows := by_site[name]) >= SMALLEST_GROUP
    }
    faults = _faults(findings, list(gains))
    beats = _beats(against_rate, gains)
    holds, headline = _holds(findings, faults, beats)
    if beats.tone != "good":
        headline = f"The model does not {'clearly ' * (beats.tone == 'mixed')}beat the event rate."
    tone = "bad" if beats.tone != "good" else holds.tone
    return Verdict(headline, tone, holds, _fails(findings, faults, gains), beats, faults, against_rate, gains)


def _beats(difference: Figure, gains: dict[str, float]) -> Answer:
    question = "Does it beat the event rate?"
    plain = "giving every patient the average risk of the training patients"
    tally = f" It did better at {sum(gain > 0 for gain in gains.values())} of {count(len(gains), 'site')}." * bool(
        gains
    )
    if difference.high < 0:
        return Answer(question, "good", "Yes", f"Its risks were more accurate than {plain}.{tally}")
    if difference.estimate < 0:
        return Answer(question, "mixed", "Not clearly", f"Its small gain over {plain} could be chance.{tally}")
    return Answer(question, "bad", "No", f"Its risks were no more accurate than {plain}.{tally}")


def _holds(findings: Findings, faults: dict[str, str], beats: Answer) -> tuple[Answer, str]:
    question, scores = "Does the model hold across sites?", findings.first.scores
    auc = scores.auc
    ranking = (
        f" Of two patients{' at one site' * bool(scores.sites)}, one with the event and one without, it gave the first "
        f"the higher risk {auc.estimate:.0%} of the time."
    ) * auc.known
    if not scores.sites:
        detail = f"There is no second site to test it on.{ranking}"
        return Answer(question, "mixed", "Not tested", detail), "The model has not been tested at another site."
    pooled = {name: scores.across.figures[name] for name in ("oe", "slope") if name in scores.across.figures}
    outlook = ""
    if "oe" in pooled and pooled["oe"].known and not scores.across.few:
        outlook = (
            " For every 100 events that it predicts at a new site, expect about "
            f"{100 * pooled['oe'].prediction_low:.0f} to {100 * pooled['oe'].prediction_high:.0f}."
        )
    if faults:
        detail = (
            f"It was clearly off at {len(faults)} of {count(len(scores.sites), 'site')}.{outlook}{ranking} "
            "Check its risks on local patients before using it at a new site."
        )
        tone: Tone = "bad" if len(faults) >= len(scores.sites) / 2 else "mixed"
        return Answer(question, tone, "Not everywhere", detail), "The model’s risks do not hold at every site."
    off = [
        _DIRECTIONS[name][it.estimate > 1]
        for name, it in pooled.items()
        if _far(it.estimate) and not it.low <= 1 <= it.high
    ]
    if off:
        detail = f"Over all sites together, its risks were {' and '.join(off)}.{outlook}{ranking}"
        return Answer(question, "bad", "No", detail), f"The model’s risks are {' and '.join(off)} at new sites."
    if beats.tone != "good":
        detail = f"No site was clearly off, but the model adds too little to the average risk to be of use.{ranking}"
        return Answer(question, "bad", "Nothing to hold", detail), ""
    limits = [pooled["oe"].prediction_low, pooled["oe"].prediction_high] if outlook else []
    if limits and scores.across.method == "two-stage":
        limits += [pooled["slope"].prediction_low, pooled["slope"].prediction_high]
    if len(limits) == 4 and all(1 / TOLERANCE <= limit <= TOLERANCE for limit in limits):
        detail = f"Its risks matched what happened at sites that it had not seen.{outlook}{ranking}"
        return Answer(question, "good", "Yes", detail), "The model holds across these sites."
    why = (
        "the sites are too few or too small"
        if scores.across.method != "two-stage" or scores.across.few
        else "the evidence is too loose"
    )
    detail = f"No site was clearly off, but {why} to promise the same at the next one.{outlook}{ranking}"
    return Answer(question, "mixed", "Uncertain", detail), "No site shows a clear fault, but the next one is uncertain."


def _fails(findings: Findings, faults: dict[str, str], gains: dict[str, float]) -> Answer:
    question, sites = "Where does it fail?", findings.first.scores.sites
    if not sites:
        return Answer(question, "mixed", "Not tested", "Name the column of hospitals with --site to find out.")
    small = sum(not figures["citl"].known for figures in sites.values())
    unjudged = (
        f"At {small} of {count(len(sites), 'site')} the events are too few to show any but a gross fault." * bool(small)
    )
    if faults:
        return Answer(question, "bad", f"At {count(len(faults), 'site')}", unjudged)
    judged = [name for name in gains if sites[name]["citl"].known]
    weakest = ""
    if judged:
        name = max(judged, key=lambda name: abs(sites[name]["citl"].estimate))
        weakest = f"Its risks were furthest off at site {name}: {_rates(sites[name])}. "
    tone: Tone = "mixed" if small > len(sites) / 2 else "good"
    return Answer(question, tone, "No clear failure", (weakest + unjudged).strip())


_DIRECTIONS = {"oe": ("too high", "too low"), "slope": ("too extreme", "too close to the average")}


def _faults(findings: Findings, names: list[str]) -> dict[str, str]:
    """The sites whose level of risk, spread of risks or ranking is off, by more than chance and enough to matter."""
    scores = findings.first.scores
    sites = [scores.sites[name] for name in names]
    found: dict[str, list[str]] = {name: [] for name in names}
    typical = scores.auc.estimate
    level = _holm([_level_p(site) for site in sites])
    spread = _holm([2 * ndtr(-abs(site["slope"].estimate - 1) / site["slope"].se) for site in sites])
    ranking = _holm([2 * ndtr((site["auc"].estimate - typical) / site["auc"].se) for site in sites])
    for index, (name, site) in enumerate(zip(names, sites, strict=True)):
        oe, slope, auc = site["oe"], site["slope"].estimate, site["auc"].estimate
        spared = (oe.rows - oe.events) / max(oe.rows - site["expected"].estimate, 1e-9)
        if level[index] and (_far(oe.estimate) or _far(spared)):
            found[name].append(f"risks {_DIRECTIONS['oe'][oe.estimate > 1]}: {_rates(site)}")
        if spread[index] and _far(slope):
            found[name].append(f"risks {_DIRECTIONS['slope'][slope > 1]} (slope {slope:.2f})")
        if ranking[index] and auc < typical - AUC_TOLERANCE:
            found[name].append(f"ranks patients less well than elsewhere (AUC {auc:.2f})")
    worst_first = sorted((name for name in names if found[name]), key=lambda name: -_gap(scores.sites[name]))
    return {name: "; ".join(found[name]) for name in worst_first}


def _level_p(site: dict[str, Figure]) -> float:
    """For the level of risk: Wald's test of the CITL, or with few events a binomial test, which is conservative."""
    citl, expected = site["citl"], site["expected"]
    if citl.known:
        return float(2 * ndtr(-abs(citl.estimate) / citl.se))
    rate = expected.estimate / expected.rows
    return float(2 * min(bdtr(citl.events, citl.rows, rate), bdtrc(citl.events - 1, citl.rows, rate)))


def _holm(p_values: list[float]) -> np.ndarray:
    """Which tests reject at 5% over all the sites together. NaN is no test."""
    p = np.array(p_values)
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    rejected = np.zeros(len(p), dtype=bool)
    rejected[order] = np.logical_and.accumulate(p[order] * np.arange(len(order), 0, -1) < 0.05)
    return rejected


def _far(ratio: float) -> bool:
    return ratio < 1 / TOLERANCE or ratio > TOLERANCE


def _gap(site: dict[str, Figure]) -> float:
    expected = site["expected"]
    return float(abs(np.ptp(logit((np.array([expected.events, expected.estimate]) + 0.5) / (expected.rows + 1)))))


def _rates(site: dict[str, Figure]) -> str:
    expected = site["expected"]
    predicted, observed = percent(expected.estimate / expected.rows), percent(expected.events / expected.rows)
    return f"it predicted {predicted}, and {observed} had the event"
