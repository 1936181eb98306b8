"""What a manifest adds to the audit: readable files, repeated images, and the columns that the images might show."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

from soundrisk.arrays import Flags, Floats, Ints
from soundrisk.cohort import screens
from soundrisk.cohort.checked import Notice
from soundrisk.cohort.predictors import repeats_question
from soundrisk.cohort.purpose import Purpose
from soundrisk.cohort.questions import Question
from soundrisk.cohort.rules import with_labels
from soundrisk.columns import Rule, as_levels
from soundrisk.images import ImageFiles, resolve
from soundrisk.tables import Table
from soundrisk.text import count

MOST_LEVELS, MOST_COLUMNS = 12, 40


def other_columns(
    table: Table, names: Sequence[str], rules: Mapping[str, Rule], kept: Flags, y: Floats, *, has_id: bool
) -> tuple[dict[str, pd.Categorical], list[Question]]:
    """Those that sort the images into a few kinds, and a question about any that looks like a patient's ID."""
    kinds: dict[str, pd.Categorical] = {}
    questions = []
    for name in names:
        levels = as_levels(table.column(name)[kept], with_labels(table, name, rules[name]))
        if not has_id and screens.repeated_patients(name, tally := screens.Tally.of(levels, y), fewest=2):
            questions.append(repeats_question(name, tally))
        elif 1 < len(levels.categories) <= MOST_LEVELS and len(kinds) < MOST_COLUMNS:
            kinds[name] = levels
    return kinds, questions


def read_images(
    table: Table, column: str, kept: Flags, patient: Ints | None, how: Purpose
) -> tuple[ImageFiles, Ints | None, list[Notice]]:
    """Decode every file. Rows with the same pixels become one patient, so that no fold can part them."""
    rows = np.flatnonzero(kept)
    files = ImageFiles(column, resolve(table.column(column)[kept], table.folder), rows, how.progress)
    image = pd.factorize(files.cached(how.side or files.usual_side(np.arange(len(rows)))).prints)[0]
    if not (repeated := np.flatnonzero(pd.Series(image).duplicated())).size:
        return files, patient, []
    patient = np.arange(len(rows)) if patient is None else patient
    first = np.unique(image, return_index=True)[1][image]
    links = coo_array((np.ones(len(rows)), (patient, patient[first])), shape=(patient.max() + 1,) * 2)
    notice = Notice(
        f"{count(len(repeated), 'row')} had the same pixels as an earlier one. Such rows count as one patient, who is "
        "never on both sides of a fold.",
        f"The first is row {rows[repeated[0]] + 1}, which repeats row {rows[first[repeated[0]]] + 1}.",
    )
    return files, connected_components(links, directed=False)[1][patient].astype(np.intp), [notice]
