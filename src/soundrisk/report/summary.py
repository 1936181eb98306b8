"""The few lines that the terminal shows."""

import textwrap

from soundrisk.analyses.findings import Findings
from soundrisk.analyses.verdict import Verdict
from soundrisk.report import wording
from soundrisk.text import count, listing, percent

WIDTH = 100
MOST_FAULTS = 5


def summary(findings: Findings, verdict: Verdict) -> str:
    """The cohort, the verdict, the headline figures and every warning."""
    cohort, scores = findings.cohort, findings.first.scores
    sites = f" at {count(len(scores.sites), 'site')}" * bool(scores.sites)
    encoding = cohort.table.facts.get("encoding", "ascii")
    lines = [
        f"{count(len(cohort.y), 'row')}{sites}, {count(cohort.y.sum(), 'event')} ({percent(cohort.y.mean())}): "
        f"{cohort.outcome} = {cohort.event}." + f" Read as {encoding}." * (encoding != "ascii"),
        _wrapped(f"{count(cohort.X.shape[1], 'predictor')}: {listing(cohort.X.columns, 60, quote=False)}.", ""),
        "",
        verdict.headline,
    ]
    for answer in verdict.answers:
        lines.append(f"  {answer.question} {answer.short}.")
        if answer is verdict.fails:
            lines += [
                _wrapped(f"{site}: {fault}", "    ") for site, fault in list(verdict.faults.items())[:MOST_FAULTS]
            ]
    lines += ["", f"  {'Pooled over sites' if scores.across.figures else 'Held out':<26}{'estimate (95% CI)':<26}"]
    lines[-1] += "at a new site" * bool(scores.across.figures)
    for figure in scores.headline:
        lines.append(
            f"  {wording.NAMES[figure.metric]:<26}{wording.with_interval(figure):<26}{wording.prediction(figure)}"
        )
    if scores.across.method == "none":
        for site, own in scores.sites.items():
            cells = (f"{wording.NAMES[name].lower()} {wording.estimate(own[name])}" for name in ("slope", "oe"))
            lines += [_wrapped(f"{site}: {', '.join(cells)}", "  ")] * own["citl"].known
    losses = (f"{wording.estimate(model.scores.overall['log_loss'], 1)} ({model.name})" for model in findings.models)
    lines.append(_wrapped(f"{'Log-loss, all rows':<26}{', '.join(losses)}", "  "))
    if findings.notices:
        lines += ["", "Warnings:", *(_wrapped(f"- {notice}", "  ") for notice in findings.notices)]
    return "\n".join(line.rstrip() for line in lines)


def _wrapped(text: str, indent: str) -> str:
    return textwrap.fill(text, WIDTH, initial_indent=indent, subsequent_indent=indent + "  ", break_on_hyphens=False)
