"""The analyses that take fits of their own, and so wait until a study is saved or shown."""

from dataclasses import dataclass
from typing import Any, Self

from soundrisk.analyses.case_mix import Contrast, contrasts
from soundrisk.analyses.findings import Findings
from soundrisk.analyses.networks import Imaging, Inside, ModuleUse
from soundrisk.analyses.ratios import Ratios, adjusted_ratios, ratio_name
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
    case_mix: list[Contrast]

    @classmethod
    def of(cls, views: list[Findings], maps: int) -> Self:
        cohort, inside = views[0].cohort, Inside(views[0])
        if views[0].external:
            case_mix = contrasts(views[-1]) if views[0].fitted else []
            travel = None if cohort.X.empty or cohort.site is None else effects_by_site(cohort)
            return cls(Ratios(ratio_name(cohort)), None, travel, None, None, [], case_mix)
        return cls(
            adjusted_ratios(cohort),
            None if cohort.followup or cohort.X.empty else study_separation(views[0]),
            None if cohort.X.empty else effects_by_site(cohort),
            inside.module_use(),
            inside.imaging(),
            saliency(views[-1], maps),
            [],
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
        names = []
        if self.travel and (search := self.travel.found):
            names += [f"'{it}'" for it in search.columns] + [f"whether '{it}' is missing" for it in search.gaps]
            names += [f"a mix of {listing(it)}" for it in search.mixes]
        names += ["something in the images"] * bool(self.imaging and self.imaging.unstable)
        found = [f"Likely shortcut: {name}, whose link to the outcome differs by site." for name in names]
        for shown in (it for it in (self.imaging or Imaging()).shown if it.shortcut):
            pure = f"all rows of {listing(shown.pure)} have one outcome; " * bool(shown.pure)
            found.append(
                f"Likely shortcut: '{shown.name}' {'nearly determines' if shown.pure else 'goes with'} the outcome "
                f"({pure}AUC {shown.outcome_auc:.2f} by itself), and can be read from the images (AUC "
                f"{shown.image_auc:.2f})."
            )
        return found
