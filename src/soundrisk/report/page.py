"""report.html: one offline page, with its charts inline."""

from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from typing import Any

from markupsafe import Markup

from soundrisk.analyses import usefulness
from soundrisk.analyses.calculator import calculator
from soundrisk.analyses.calibration import calibration_plots, forest_sites, site_rates
from soundrisk.analyses.effects import Explained, explain
from soundrisk.analyses.extras import Extras
from soundrisk.analyses.findings import Findings
from soundrisk.analyses.patients import table_one
from soundrisk.analyses.recalibration import needed_by_site
from soundrisk.analyses.timecourse import TimeCourse, followup_table, time_course
from soundrisk.analyses.verdict import Verdict
from soundrisk.cohort import SMALLEST_GROUP, Notice
from soundrisk.endpoint import FEWEST_EVENTS
from soundrisk.report import canvas, curves, decisions, sites, timecourse, training, travel, wording
from soundrisk.report.gallery import Gallery, Page
from soundrisk.report.ratios import ratio_plots
from soundrisk.validation.across import SCALES


def render(
    views: list[Findings],
    verdicts: list[Verdict],
    extras: Extras,
    notices: list[Notice],
    record: dict[str, Any],
) -> Page:
    """Run the analyses that only the report needs, draw them, and fill the template. There is a view per endpoint."""
    findings, gallery = views[0], Gallery()
    cohort, explained = findings.cohort, explain(views[-1])
    ratios, useful = extras.ratios, {_tag(view): usefulness.decisions(view) for view in views}
    script = files("soundrisk.report").joinpath("templates/calculator.js").read_text("utf-8")
    with canvas.style():
        for view, verdict in zip(views, verdicts, strict=True):
            _draw_sites(gallery, view, verdict)
            _draw_calibration(gallery, view)
            _draw_decisions(gallery, useful[_tag(view)], _tag(view))
        _draw_effects(gallery, explained)
        _draw_learning(gallery, findings)
        for number, drawn in enumerate(ratio_plots(ratios), 1):
            gallery.add("ratios", str(number), f"{ratios.name}s", drawn)
        _draw_shortcuts(gallery, findings, extras)
        reach = max((abs(it.falls).max() for it in extras.maps), default=0) or 1
        for number, found in enumerate(extras.maps, 1):
            gallery.add(
                "saliency", str(number), "An image and its saliency map", travel.saliency(found, reach), private=True
            )
        if cohort.time_column and not findings.first.held_out.borrowed:
            _draw_time_course(gallery, time_course(views[-1]), cohort.time_column)
    return gallery.page(
        "report.html",
        findings=findings,
        cohort=cohort,
        scores=findings.first.scores,
        endpoints=[(view, verdict, _tag(view)) for view, verdict in zip(views, verdicts, strict=True)],
        notices=notices,
        record=record,
        explained=explained,
        **vars(extras),
        shortcuts=extras.shortcuts,
        decisions=useful,
        needed={_tag(view): needed_by_site(view) for view in views},
        sizes=usefulness.sizes(findings),
        calculator=calculator(findings, explained),
        script=Markup(script),
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        saliency_reach=reach,
        table_one=table_one(findings),
        followup=cohort.followup and followup_table(cohort),
        names=wording.NAMES,
        smallest=SMALLEST_GROUP,
        fewest_events=FEWEST_EVENTS,
    )


def _tag(findings: Findings) -> str:
    """Ends the name of each group of charts that is drawn for every horizon."""
    return f"-at-{findings.truth.horizon:.10g}" * bool(findings.cohort.followup)


def _draw_sites(gallery: Gallery, findings: Findings, verdict: Verdict) -> None:
    scores, rates, tag = findings.first.scores, site_rates(findings), _tag(findings)
    if len(rates):
        group = "event-rates" if len(rates) <= sites.MOST_RATES else "funnel"
        drawn = sites.event_rates(rates, verdict.faults)
        gallery.add(group + tag, "", "Predicted and observed event rates by site", drawn)
    for metric in SCALES:
        own = forest_sites(findings, rates, metric)
        pooled = scores.across.figures.get(metric)
        if own:
            drawn = sites.forest(metric, own, pooled if pooled and pooled.known else None)
            gallery.add("forest" + tag, metric, f"Forest plot: {wording.NAMES[metric]}", drawn)


def _draw_calibration(gallery: Gallery, findings: Findings) -> None:
    (overall, by_site), tag = calibration_plots(findings), _tag(findings)
    if overall:
        gallery.add("calibration" + tag, "", "Calibration plot", curves.calibration("All rows", overall, size=3.6))
    for name, plot in by_site.items():
        gallery.add("calibration-site" + tag, name, f"Calibration at {name}", curves.calibration(name, plot, size=2.4))


def _draw_decisions(gallery: Gallery, found: usefulness.Decisions, tag: str) -> None:
    if found.models:
        gallery.add("decisions" + tag, "", "Decision curves", decisions.overall(found))
    if found.sites:
        gallery.add("decisions-site" + tag, "", "Decision curves by site", decisions.by_site(found))


def _draw_effects(gallery: Gallery, explained: Explained | None) -> None:
    if explained and explained.effects:
        scale = curves.risk_scale(explained.effects)
        for effect in explained.effects:
            group, draw = ("effect", curves.effect_curve) if effect.curve else ("effect-levels", curves.effect_points)
            gallery.add(group, effect.name, f"Effect of {effect.name}", draw(effect, scale, explained.risk))


def _draw_learning(gallery: Gallery, findings: Findings) -> None:
    for model in findings.models:
        if folds := model.held_out.learning.values():
            drawn = training.learning(model.name, folds, findings.learning if model is findings.first else None)
            gallery.add("learning", model.name, f"Learning curves of {model.name}", drawn)


def _draw_shortcuts(gallery: Gallery, findings: Findings, extras: Extras) -> None:
    if extras.travel and extras.travel.terms:
        gallery.add("travel", "", "Effects by site", travel.effects(extras.travel.terms, extras.ratios.name))
    for number, model in enumerate((it for it in findings.models if it.held_out.robustness), 1):
        folds, saved = (
            model.held_out.robustness.values(),
            findings.fitted.robustness_ if model is findings.first else None,
        )
        if any(it.training for it in folds):
            for subject, drawn in zip(("disagreement", "loss"), travel.paths(model.name, folds, saved), strict=True):
                gallery.add(f"path-{number}", subject, f"Path of {model.name}: {subject}", drawn)


def _draw_time_course(gallery: Gallery, course: TimeCourse, unit: str) -> None:
    if course.overall is None:
        return
    top = timecourse.top_of([course.overall, *course.risk_groups])
    for subject, title, members in (
        ("", "All rows", [course.overall]),
        ("groups", "By risk group", course.risk_groups),
    ):
        if members:
            gallery.add(
                "incidence",
                subject,
                f"Predicted and observed: {title}",
                timecourse.incidence(title, members, unit, top),
            )
    top = timecourse.top_of([course.overall, *course.sites])
    for site in course.sites:
        drawn = timecourse.incidence(site.name, [site], unit, top, small=True)
        gallery.add("incidence-site", site.name, f"Predicted and observed at {site.name}", drawn)
    for metric in ("auc", "brier") if len(course.accuracy) > 1 else ():
        title = f"{wording.NAMES[metric]} over time"
        gallery.add(
            "over-time",
            metric,
            title,
            timecourse.accuracy(metric, title, course.accuracy, unit, course.overall.times[-1]),
        )
