"""report.html: one offline page, with its charts inline."""

import re
from dataclasses import dataclass
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from soundrisk import text
from soundrisk.analyses.calibration import calibration_plots, forest_sites, site_rates
from soundrisk.analyses.effects import Explained, explain
from soundrisk.analyses.findings import Findings
from soundrisk.analyses.patients import table_one
from soundrisk.analyses.ratios import odds_ratios
from soundrisk.analyses.separation import SeparationStudy
from soundrisk.analyses.verdict import Verdict
from soundrisk.cohort import SMALLEST_GROUP
from soundrisk.report import canvas, curves, sites, wording
from soundrisk.report.ratios import ratio_plots
from soundrisk.validation.across import FEWEST_EVENTS, SCALES


@dataclass(frozen=True)
class Page:
    """The report, and each of its charts as SVG under a name fit for a file."""

    html: str
    charts: dict[str, str]


def render(findings: Findings, verdict: Verdict, separation: SeparationStudy | None, record: dict[str, Any]) -> Page:
    """Run the analyses that only the report needs, draw them, and fill the template."""
    explained, ratios = explain(findings), odds_ratios(findings.cohort)
    gallery = _Gallery()
    with canvas.style():
        _draw_sites(gallery, findings, verdict)
        _draw_curves(gallery, findings, explained)
        for number, drawn in enumerate(ratio_plots(ratios), 1):
            gallery.add("odds-ratios", str(number), "Odds ratios", drawn)
    environment = Environment(
        loader=PackageLoader("soundrisk.report"),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
    )
    filters = (wording.fixed, wording.estimate, wording.interval, wording.prediction, wording.with_interval)
    environment.filters |= {
        function.__name__: function
        for function in (*filters, wording.ratio, wording.p_value, text.number, text.percent)
    }
    environment.filters |= {"counted": text.count, "listing": text.listing, "whole": "{:,.0f}".format}
    html = environment.get_template("report.html").render(
        findings=findings,
        cohort=findings.cohort,
        scores=findings.first.scores,
        verdict=verdict,
        record=record,
        explained=explained,
        ratios=ratios,
        separation=separation,
        table_one=table_one(findings),
        charts=gallery.groups,
        names=wording.NAMES,
        smallest=SMALLEST_GROUP,
        fewest_events=FEWEST_EVENTS,
    )
    return Page(html, gallery.files)


class _Gallery:
    """The charts, by file name and by the part of the page that shows them."""

    def __init__(self) -> None:
        self.files: dict[str, str] = {}
        self.groups: dict[str, list[Markup]] = {}

    def add(self, group: str, subject: str, description: str, svg: str) -> None:
        slug = re.sub(r"[^a-z0-9]+", "-", subject.lower()).strip("-")[:40]
        name = f"{group}-{slug}".strip("-")
        if name in self.files or (subject and not slug):
            name += f"_{len(self.files)}"
        self.files[name] = svg
        # Each chart's clip paths and markers get names of their own in the page.
        own = re.sub(r'(<\w+ id="|clip-path="url\(#|xlink:href="#)(?=[^<>]*>)', rf"\g<1>c{len(self.files)}", svg)
        labelled = Markup('<svg role="img" aria-label="{}" ').format(description) + Markup(own.removeprefix("<svg "))
        self.groups.setdefault(group, []).append(labelled)


def _draw_sites(gallery: _Gallery, findings: Findings, verdict: Verdict) -> None:
    scores, rates = findings.first.scores, site_rates(findings)
    if len(rates):
        group = "event-rates" if len(rates) <= sites.MOST_RATES else "funnel"
        gallery.add(group, "", "Predicted and observed event rates by site", sites.event_rates(rates, verdict.faults))
    for metric in SCALES:
        own = forest_sites(findings, rates, metric)
        pooled = scores.across.figures.get(metric)
        if own:
            drawn = sites.forest(metric, own, pooled if pooled and pooled.known else None)
            gallery.add("forest", metric, f"Forest plot: {wording.NAMES[metric]}", drawn)


def _draw_curves(gallery: _Gallery, findings: Findings, explained: Explained | None) -> None:
    overall, by_site = calibration_plots(findings)
    if overall:
        gallery.add("calibration", "", "Calibration plot", curves.calibration("All held-out rows", overall, size=3.6))
    for name, plot in by_site.items():
        gallery.add("calibration-site", name, f"Calibration at {name}", curves.calibration(name, plot, size=2.4))
    if explained and explained.effects:
        scale = curves.risk_scale(explained.effects)
        for effect in explained.effects:
            group, draw = ("effect", curves.effect_curve) if effect.curve else ("effect-levels", curves.effect_points)
            gallery.add(group, effect.name, f"Effect of {effect.name}", draw(effect, scale, explained.risk))
