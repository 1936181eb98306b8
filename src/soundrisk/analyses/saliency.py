"""What drives a risk: how far it falls as each part of the image is covered. That suits any encoder."""

from dataclasses import dataclass

import numpy as np

from soundrisk.analyses.findings import Findings
from soundrisk.arrays import Floats
from soundrisk.images import ImageFiles, Stack
from soundrisk.outcomes import log_odds
from soundrisk.progress import bar

CELLS = 8  # along each side. The cover spans two, and moves by one
MOST_MAPS = 24


@dataclass(frozen=True)
class Saliency:
    """One image, the saved model's risk for it, and for each cell the mean fall in the log-odds when it is covered."""

    pixels: np.ndarray
    risk: float
    event: bool
    falls: Floats


def saliency(findings: Findings, images: int) -> list[Saliency]:
    """For images spread evenly from the highest held-out risk to the lowest."""
    cohort, model = findings.cohort, findings.fitted
    if not images or cohort.images is None:
        return []
    order = np.argsort(-np.nan_to_num(findings.risk), kind="stable")
    rows = order[np.unique(np.linspace(0, len(order) - 1, images).round().astype(int))]
    files = ImageFiles(cohort.images.column, [cohort.images.paths[row] for row in rows], rows, progress=False)
    found = []
    pictures = files.once(model.trained_.inputs.pixels.shape[1]).read()
    for row, pixels in zip(bar(rows, "saliency", findings.show_progress, slow=True), pictures, strict=True):
        cell = np.arange(pixels.shape[1]) * CELLS // pixels.shape[1]
        covers = np.eye(CELLS - 1, CELLS, dtype=bool) | np.eye(CELLS - 1, CELLS, 1, dtype=bool)
        masks = (covers[:, None, :, None] & covers[None, :, None, :]).reshape(-1, CELLS, CELLS)
        plain = pixels.mean(axis=(1, 2), keepdims=True).astype(np.uint8)
        covered = np.concatenate([pixels[None], np.where(masks[:, None, cell][..., cell], plain, pixels)])
        outputs = model.outputs_of(model.parts(cohort.X.iloc[[row] * len(covered)], {}, Stack.of(covered)))
        risks = model.risks(outputs, [findings.truth.horizon])[:, 0]
        falls = np.tensordot(log_odds(risks[:1]) - log_odds(risks[1:]), masks, 1) / masks.sum(axis=0)
        found.append(Saliency(pixels, float(risks[0]), bool(findings.truth.y[row]), falls))
    return found
