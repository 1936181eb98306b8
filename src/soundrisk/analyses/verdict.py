"""Three questions in plain words: does the model hold across sites, where does it fail, does it beat the event rate?

docs/report.md states the rules.
"""

from dataclasses import dataclass
from math import isnan
from typing import Literal

from soundrisk.analyses.faults import direction, distance, far, rates, site_faults
from soundrisk.analyses.findings import Findings
from soundrisk.arrays import Ints
from soundrisk.cohort import SMALLEST_GROUP
from soundrisk.estimate import Z95
from soundrisk.text import count
from soundrisk.validation import Figure, Scores, differences

type Tone = Literal["good", "mixed", "bad"]
ROUNDING = 1e-5  # in the log-loss: a fit that learnt nothing is not exactly the event rate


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
    cohort, scores = findings.cohort, findings.first.scores
    risk, rate = findings.risk, findings.event_rate_risk

    def against_rate(rows: Ints | slice) -> Figure:
        return differences(findings.truth[rows], risk[rows], rate[rows], "event rate", ["log_loss"])["log_loss"]

    judged = {
        name: rows
        for name, rows in cohort.rows_by_site().items()
        if scores.sites and scores.sites[name]["expected"].known and cohort.people_in(rows) >= SMALLEST_GROUP
    }
    gains = {name: -against_rate(rows).estimate for name, rows in judged.items()}
    faults = site_faults(
        scores, {name: cohort.inflation(rows) for name, rows in judged.items()}, external=findings.external
    )
    overall = against_rate(slice(None))
    beats = _beats(overall, scores, cohort.inflation(slice(None)), gains, findings.external)
    alone = findings.external and not scores.sites
    tone, short, detail, headline = (
        _holds_here(scores, cohort.inflation(slice(None))) if alone else _holds(scores, len(faults), beats)
    )
    holds = Answer(
        f"Does the model hold {'here' if alone else 'across sites'}?", tone, short, detail + _ranking(scores)
    )
    if beats.tone != "good":
        tone, headline = "bad", f"The model does not {'clearly ' * (beats.tone == 'mixed')}beat the event rate."
    return Verdict(headline, tone, holds, _fails(scores, faults, list(judged)), beats, faults, overall, gains)


def _beats(difference: Figure, scores: Scores, inflation: float, gains: dict[str, float], external: bool) -> Answer:
    question = "Does it beat the event rate?"
    plain = f"giving every patient the average risk of {'this cohort' if external else 'the training patients'}"
    wins = sum(gain > 0 for gain in gains.values())
    tally = f" It did better at {wins} of the {count(len(gains), 'site')} compared." * bool(gains)
    if difference.estimate + Z95 * difference.se * inflation**0.5 < -ROUNDING:
        # A few sites' event rates can line up with their patients' mean values by luck, however many the patients.
        within = scores.overall.get(f"{scores.measure}_within_site")
        if within and within.known and not within.estimate - Z95 * within.se * inflation**0.5 > 0.5:
            detail = f"It gained over {plain}, but within a site it ranked patients no better than chance.{tally}"
            return Answer(question, "mixed", "Not clearly", detail)
        return Answer(question, "good", "Yes", f"Its risks were more accurate than {plain}.{tally}")
    if difference.estimate < -ROUNDING:
        return Answer(question, "mixed", "Not clearly", f"Its small gain over {plain} could be chance.{tally}")
    return Answer(question, "bad", "No", f"Its risks were no more accurate than {plain}.{tally}")


def _holds_here(scores: Scores, inflation: float) -> tuple[Tone, str, str, str]:
    """As `_holds`, for a model from elsewhere in a cohort without sites."""
    figures, evidence = [scores.overall[name] for name in ("oe", "slope")], f"In this cohort, {rates(scores.overall)}."
    off = (it for it in figures if far(it.estimate) and abs(it.estimate - 1) > Z95 * it.se * inflation**0.5)
    if faults := " and ".join(map(direction, off)):
        return "bad", "No", f"{evidence} Its risks were {faults}.", f"In this cohort, the risks are {faults}."
    if any(isnan(limit) or far(limit) for it in figures for limit in (it.low, it.high)):
        detail = f"{evidence} The intervals do not rule out a fault that matters."
        return "mixed", "Uncertain", detail, "No large fault is clear, but this cohort cannot rule one out."
    return "good", "Yes", evidence, "The model holds in this cohort."


def _holds(scores: Scores, failing: int, beats: Answer) -> tuple[Tone, str, str, str]:
    """The tone, the short answer, the evidence, and the headline."""
    if not scores.sites:
        detail = "There is no second site to test it on."
        return "mixed", "Not tested", detail, "The model has not been tested at another site."
    if beats.tone != "good":
        detail = "At sites that it had not seen, it added nothing certain to the average risk."
        return "bad", "No" if beats.tone == "bad" else "Not shown", detail, ""
    pooled = [figure for name in ("oe", "slope") if (figure := scores.across.figures.get(name)) and figure.known]
    informative = len(pooled) == 2 and not scores.across.few
    outlook = ""
    if informative:
        outlook = (
            " For every 100 events that it predicts at a new site, expect about "
            f"{100 * pooled[0].prediction_low:.0f} to {100 * pooled[0].prediction_high:.0f}."
        )
    if failing:
        tone: Tone = "bad" if failing >= len(scores.sites) / 4 else "mixed"
        detail = (
            f"Its risks were clearly off at {failing} of {count(len(scores.sites), 'site')}, so check them on local "
            f"patients before using it at a new one.{outlook}"
        )
        if failing == len(scores.sites):
            return tone, "No", detail, "The model’s risks do not hold at any of these sites."
        return tone, "Not everywhere", detail, "The model’s risks do not hold at every site."
    if off := " and ".join(direction(it) for it in pooled if far(it.estimate) and not it.low <= 1 <= it.high):
        return "bad", "No", f"Over all sites, its risks were {off}.{outlook}", f"At new sites, the risks are {off}."
    limits = [limit for it in pooled for limit in (it.low, it.high, it.prediction_low, it.prediction_high)]
    # The one-stage model has a single slope, and so no prediction interval for it.
    if informative and not any(isnan(limit) or far(limit) for limit in limits):
        detail = f"Its risks matched what happened at sites that it had not seen.{outlook}"
        return "good", "Yes", detail, "The model holds across these sites."
    why = "the sites are too small or too varied" if informative else "too few sites have enough events"
    detail = f"No site was clearly off, but {why} to promise the same at the next one.{outlook}"
    return "mixed", "Uncertain", detail, "No site shows a clear fault, but the next one is uncertain."


def _ranking(scores: Scores) -> str:
    which = "the one with the event" if scores.measure == "auc" else "the one whose event came first"
    return (
        f" Of two patients{' at one site' * bool(scores.sites)} who fared differently, it gave {which} the higher risk "
        f"{scores.ranking.estimate:.0%} of the time."
    ) * scores.ranking.known


def _fails(scores: Scores, faults: dict[str, str], judged: list[str]) -> Answer:
    question, sites = "Where does it fail?", scores.sites
    if not sites:
        return Answer(question, "mixed", "Not tested", "That takes patients with an outcome at two or more sites.")
    unjudged = sum(not figures["expected"].known for figures in sites.values())
    small = sum(not figures["auc"].known for figures in sites.values()) - unjudged
    detail = f"At {small} of {len(sites)} sites the events are too few to show any but a gross fault." * bool(small)
    detail = f"{detail} {count(unjudged, 'site')} could not be judged at all.".strip() if unjudged else detail
    if faults:
        return Answer(question, "bad", f"At {count(len(faults), 'site')}", detail)
    if large := [name for name in judged if sites[name]["auc"].known]:
        worst = max(large, key=lambda name: distance(sites[name]))
        detail = f"The site furthest off was {worst} ({rates(sites[worst])}), within chance or tolerance. {detail}"
    return Answer(
        question, "mixed" if small + unjudged > len(sites) / 2 else "good", "No clear failure", detail.strip()
    )
