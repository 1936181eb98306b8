"""Charts and a template, put together as one offline page."""

import re
from dataclasses import dataclass
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from soundrisk import text
from soundrisk.report import wording


@dataclass(frozen=True)
class Page:
    """The report, and each of its charts as SVG under a name fit for a file."""

    html: str
    charts: dict[str, str]


class Gallery:
    """The charts, by file name and by the part of the page that shows them."""

    def __init__(self) -> None:
        self.files: dict[str, str] = {}
        self.private: list[str] = []
        self.groups: dict[str, list[Markup]] = {}

    def add(self, group: str, subject: str, description: str, svg: str, *, private: bool = False) -> None:
        """Give the chart a file name from its group and subject, and a description for screen readers.

        A `private` one shows a patient, and gets no file.
        """
        slug = re.sub(r"[^a-z0-9]+", "-", subject.lower()).strip("-")[:40]
        name = f"{group}-{slug}".strip("-")
        if name in self.files or (subject and not slug):
            name += f"_{len(self.files)}"
        self.files[name] = svg
        self.private += [name] * private
        # Each chart's clip paths and markers get names of their own in the page.
        own = re.sub(r'(<\w+ id="|clip-path="url\(#|xlink:href="#)(?=[^<>]*>)', rf"\g<1>c{len(self.files)}", svg)
        labelled = Markup('<svg role="img" aria-label="{}" ').format(description) + Markup(own.removeprefix("<svg "))
        self.groups.setdefault(group, []).append(labelled)

    def page(self, template: str, **values: Any) -> Page:
        """Fill the template, which finds the charts of each group in `charts`."""
        environment = Environment(
            loader=PackageLoader("soundrisk.report"),
            autoescape=True,
            undefined=StrictUndefined,
            lstrip_blocks=True,
        )
        filters = (wording.fixed, wording.estimate, wording.interval, wording.prediction, wording.with_interval)
        environment.filters |= {
            function.__name__: function
            for function in (
                *filters,
                wording.at_site,
                wording.ratio,
                wording.log_ratio,
                wording.p_value,
                text.number,
                text.percent,
            )
        }
        environment.filters |= {"counted": text.count, "listing": text.listing, "whole": "{:,.0f}".format}
        files = {name: svg for name, svg in self.files.items() if name not in self.private}
        return Page(environment.get_template(template).render(charts=self.groups, **values), files)
