"""Numbers that may not be measurements: codes for missing, and extreme values."""

from collections.abc import Mapping

import numpy as np

from soundrisk.arrays import Floats
from soundrisk.cohort.checked import Notice
from soundrisk.cohort.questions import Question
from soundrisk.columns import Rule
from soundrisk.text import count, level_key, listing

MISSING_CODES = (-9999, -999, -99, -9, -1, 0, 9, 99, 777, 888, 998, 999, 999.9, 8888, 9999, 99999)
_SPIKE = 5  # rows, and at least one in a thousand


def missing_codes(numbers: Mapping[str, Floats], rules: Mapping[str, Rule]) -> tuple[list[Question], list[Notice]]:
    """A question for each likely missing code, and a notice for one that is too rare to tell."""
    found = {name: _suspects(values, rules[name]) for name, values in numbers.items()}
    questions, notices = [], []
    for code in MISSING_CODES:
        by_strength = {
            strength: [name for name, suspects in found.items() if suspects.get(code) == strength]
            for strength in ("sure", "adjacent", "rare")
        }
        # −1 just below a column's 0 and 1 is a missing code if the file uses it as one elsewhere.
        names = by_strength["sure"] and by_strength["sure"] + by_strength["adjacent"] + by_strength["rare"]
        if names:
            everywhere = len(names) > 2 and not any(code in numbers[name] for name in numbers.keys() - names)
            questions.append(code_question(code, {name: numbers[name] for name in names}, everywhere))
        else:
            notices += [
                Notice(
                    f"Column '{name}' holds {code}, far from its other values, in a few rows. It was taken as real.",
                    f"The first is row {np.argmax(numbers[name] == code) + 1}; --missing {name}={code} drops it.",
                )
                for name in by_strength["rare"]
            ]
    return questions, notices


def _suspects(values: Floats, rule: Rule) -> dict[float, str]:
    """The codes that lie beyond one end of the column's other values, and how sure a sign each is."""
    distinct, rows = np.unique(values[~np.isnan(values)], return_counts=True)
    suspects = {}
    kept = set(map(level_key, rule.keep))
    for sign in (1, -1):  # from the bottom, then from the top
        ordered, sizes = sign * distinct[::sign], rows[::sign]
        for index, value in enumerate(ordered[:4]):
            code, others = sign * value, ordered[index + 1 :]
            if code not in MISSING_CODES or (code > 0) == (sign > 0) or len(others) < 2:
                break
            gap, spacing = others[0] - value, np.median(np.diff(others[:11]))
            quartiles = np.repeat(others, sizes[index + 1 :])[sizes[index + 1 :].sum() * np.array([1, 3]) // 4]
            spike = sizes[index] >= max(_SPIKE, rows.sum() / 1000)
            apart = 2.5 if code == 9 and spike and spacing == 1 else 5  # as 9 is from a score of 1 to 6
            detached = gap > apart * spacing and gap > np.ptp(quartiles) / 10
            lone_negative = code < 0 and others[0] >= 0
            if level_key(code) in kept:
                continue
            if (detached and spike) or (code not in (0, 9) and gap > others[-1] - others[0] and detached):
                suspects[float(code)] = "sure"
            elif lone_negative:
                suspects[float(code)] = "sure" if code < -1 or (spike and len(others) > 10) else "adjacent"
            elif detached and (sizes[index] >= _SPIKE or gap > (others[-1] - others[0]) / 2):
                suspects[float(code)] = "rare"
    return suspects


def code_question(code: float, columns: Mapping[str, Floats], everywhere: bool = False) -> Question:
    """Whether the code means missing in these columns. `everywhere` says that no other column holds it."""
    (name, values), *rest = columns.items()
    others = values[~np.isin(values, [code, *(other for other in MISSING_CODES if abs(other) > abs(code) + 10)])]
    finding = (
        f"Column '{name}' holds {code} in {count(np.count_nonzero(values == code), 'row')} (the first is row "
        f"{np.argmax(values == code) + 1}), apart from its other values"
    )
    finding += f", {np.nanmin(others):g} to {np.nanmax(others):g}." if np.isfinite(others).any() else "."
    if rest:
        finding += f" So {'does' if len(rest) == 1 else 'do'} {listing(dict(rest), 40)}."
    entries = [str(code)] if everywhere else [f"{name}={code}" for name in columns]
    return Question(
        finding,
        {
            "If it means missing": [("missing", entry) for entry in entries],
            "If it is real": [("keep", entry) for entry in entries],
        },
    )


def extreme_values(name: str, values: Floats) -> Notice | None:
    """A few values so far out that they set the column's scale, which flattens its effect."""
    observed = np.sort(values[~np.isnan(values)])
    if len(observed) < 8 or observed[len(observed) // 4] == observed[-1 - len(observed) // 4]:
        return None
    middle = observed[len(observed) // 2]
    squares = np.sort((observed - middle) ** 2)
    if squares[-max(1, len(observed) // 500) :].sum() < 0.9 * squares.sum():
        return None
    row = np.nanargmax(np.abs(values - middle))
    return Notice(
        f"Column '{name}' has a few extreme values, which can flatten its effect. Check them.",
        f"Row {row + 1} holds {values[row]:g}, and the median is {middle:g}.",
    )
