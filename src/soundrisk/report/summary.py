"""The few lines that the terminal shows."""

import textwrap

from soundrisk.analyses.findings import Findings
from soundrisk.analyses.verdict import Verdict
from soundrisk.cohort import Notice
from soundrisk.report import wording
from soundrisk.text import count, listing, percent

WIDTH = 100
MOST_FAULTS = 5


def summary(views: list[Findings], verdicts: list[Verdict], notices: list[Notice]) -> str:
    """The cohort, the verdict and headline figures at each endpoint, and every warning."""
    cohort, sites = views[0].cohort, len(views[0].first.scores.sites)
    encoding = cohort.table.facts.get("encoding", "utf-8")
    lines = [
        f"{count(len(cohort.y), 'row')}{f' at {sites:,} sites' * bool(sites)}, {count(cohort.y.sum(), 'event')} "
        f"({percent(cohort.y.mean())}): {cohort.outcome} = {cohort.event}."
        + f" Read as {encoding}."
        * (encoding != "utf-8")
    ]
    if cohort.followup:
        competing = f"{count((cohort.followup.cause > 1).sum(), 'competing event')}, " * bool(cohort.competing)
        censored = (cohort.followup.cause == 0).sum()
        lines.append(f"{competing}{censored:,} censored. '{cohort.time_column}' runs to {cohort.followup.times[-1]:g}.")
    if views[0].external:
        lines.append(f"Risks from {listing(it.name for it in views[0].models)}.")
    if cohort.images:
        lines.append(f"Images from '{cohort.images.column}'.")
    if names := list(cohort.X.columns):
        lines.append(_wrapped(f"{count(len(names), 'predictor')}: {listing(names, 60, quote=False)}.", ""))
    for findings, verdict in zip(views, verdicts, strict=True):
        lines += ["", *_judgement(findings, verdict)]
    if notices:
        lines += ["", "Warnings:", *(_wrapped(f"- {notice}", "  ") for notice in notices)]
    return "\n".join(line.rstrip() for line in lines)


def _judgement(findings: Findings, verdict: Verdict) -> list[str]:
    scores = findings.first.scores
    lines = [f"Horizon {findings.truth.horizon:g}: " * bool(findings.cohort.followup) + verdict.headline]
    for answer in verdict.answers:
        lines.append(f"  {answer.question} {answer.short}.")
        if answer is verdict.fails:
            lines += [
                _wrapped(f"{site}: {fault}", "    ") for site, fault in list(verdict.faults.items())[:MOST_FAULTS]
            ]
    scope = "Pooled over sites" if scores.across.figures else "All rows" if findings.external else "Held out"
    lines += ["", f"  {scope:<26}{'estimate (95% CI)':<26}"]
    lines[-1] += f"{'at a new site' * bool(scores.across.figures):<18}" + "worst site" * bool(scores.worst)
    for figure in scores.headline:
        worst = scores.worst.get(figure.metric.partition("_")[0])
        cells = f"{wording.NAMES[figure.metric]:<26}{wording.with_interval(figure):<26}{wording.prediction(figure):<18}"
        lines.append(f"  {cells}{wording.at_site(worst) if worst else ''}")
    if scores.across.method == "none":
        for site, own in scores.sites.items():
            own_cells = (f"{wording.NAMES[name].lower()} {wording.estimate(own[name])}" for name in ("slope", "oe"))
            lines += [_wrapped(f"{site}: {', '.join(own_cells)}", "  ")] * own["auc"].known
    metric, name = ("brier", "Brier score") if findings.cohort.followup else ("log_loss", "Log-loss")
    losses = (f"{wording.estimate(model.scores.overall[metric], 1)} ({model.name})" for model in findings.models)
    return [*lines, _wrapped(f"{f'{name}, all rows':<26}{', '.join(losses)}", "  ")]


def _wrapped(text: str, indent: str) -> str:
    return textwrap.fill(text, WIDTH, initial_indent=indent, subsequent_indent=indent + "  ", break_on_hyphens=False)
