"""The analyses that take fits of their own, and so wait until a study is saved or shown."""

from dataclasses import dataclass
from typing import Any, Self

from soundrisk.analyses.findings import Findings
from soundrisk.analyses.networks import Imaging, Inside, ModuleUse
from soundrisk.analyses.ratios import Ratios, adjusted_ratios
from soundrisk.analyses.saliency import Saliency, saliency
from soundrisk.analyses.separation import SeparationStudy, study_separation
from soundrisk.analyses.travel import Travel, effects_by_site
from soundrisk.text import listing


@dataclass(frozen=True)
class Extras:
    """None where one does not apply."""

    ratios: Ratios
    separation: SeparationStudy | None
    travel: Travel | None
    module_use: ModuleUse | None
    imaging: Imaging | None
    maps: list[Saliency]

    @classmethod
    def of(cls, views: list[Findings], maps: int) -> Self:
        cohort, inside = views[0].cohort, Inside(views[0])
        return cls(
            adjusted_ratios(cohort),
            None if cohort.followup or cohort.X.empty else study_separation(views[0]),
            None if cohort.X.empty else effects_by_site(cohort),
            inside.module_use(),
            inside.imaging(),
            saliency(views[-1], maps),
        )

    @property
    def exact(self) -> dict[str, Any]:
        """For study.json."""
        return {
            "separation": self.separation and self.separation.exact,
            "ratios": self.ratios.exact,
            "effects_by_site": self.travel and self.travel.exact,
            "shortcuts": self.shortcuts,
        }

    @property
    def shortcuts(self) -> list[str]:
        """A sentence for each likely one."""
        travel, found = self.travel or Travel(), []
        if names := travel.shortcuts:
            found.append(
                f"Likely shortcut{'s' * bool(names[1:])}: {listing(names)}, whose link to the outcome differs by site."
            )
        if travel.mix:
            found.append(f"Likely shortcut: a mix of {listing(travel.mix)}, whose link to the outcome differs by site.")
        for shown in (it for it in (self.imaging or Imaging()).shown if it.shortcut):
            pure = f"all rows of {listing(shown.pure)} have one outcome; " * bool(shown.pure)
            found.append(
                f"Likely shortcut: '{shown.name}' {'nearly determines' if shown.pure else 'goes with'} the outcome "
                f"({pure}AUC {shown.outcome_auc:.2f} by itself), and can be read from the images (AUC "
                f"{shown.image_auc:.2f})."
            )
        if self.imaging and self.imaging.unstable:
            found.append("Likely shortcut: something in the images, whose link to the outcome differs by site.")
        return found
