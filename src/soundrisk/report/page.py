"""report.html: one offline page, with its charts inline."""

from typing import Any

from soundrisk.analyses.calibration import calibration_plots, forest_sites, site_rates
from soundrisk.analyses.effects import Explained, explain
from soundrisk.analyses.findings import Findings
from soundrisk.analyses.patients import table_one
from soundrisk.analyses.ratios import odds_ratios
from soundrisk.analyses.separation import SeparationStudy
from soundrisk.analyses.verdict import Verdict
from soundrisk.cohort import SMALLEST_GROUP
from soundrisk.report import canvas, curves, sites, wording
from soundrisk.report.gallery import Gallery, Page
from soundrisk.report.ratios import ratio_plots
from soundrisk.validation.across import FEWEST_EVENTS, SCALES


def render(findings: Findings, verdict: Verdict, separation: SeparationStudy | None, record: dict[str, Any]) -> Page:
    """Run the analyses that only the report needs, draw them, and fill the template."""
    explained, ratios = explain(findings), odds_ratios(findings.cohort)
    gallery = Gallery()
    with canvas.style():
        _draw_sites(gallery, findings, verdict)
        _draw_curves(gallery, findings, explained)
        for number, drawn in enumerate(ratio_plots(ratios), 1):
            gallery.add("odds-ratios", str(number), "Odds ratios", drawn)
    return gallery.page(
        "report.html",
        findings=findings,
        cohort=findings.cohort,
        scores=findings.first.scores,
        verdict=verdict,
        record=record,
        explained=explained,
        ratios=ratios,
        separation=separation,
        table_one=table_one(findings),
        names=wording.NAMES,
        smallest=SMALLEST_GROUP,
        fewest_events=FEWEST_EVENTS,
    )


def _draw_sites(gallery: Gallery, findings: Findings, verdict: Verdict) -> None:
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


def _draw_curves(gallery: Gallery, findings: Findings, explained: Explained | None) -> None:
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
