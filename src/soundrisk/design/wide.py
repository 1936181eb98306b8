"""A design with more terms than patients, in as few terms as a ridge fit needs."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from soundrisk.arrays import Floats, Ints
from soundrisk.design.equation import Equation
from soundrisk.design.matrix import Design
from soundrisk.design.numbers import NumbersDesign


@dataclass(frozen=True, eq=False)
class Narrowed:
    """Each group's terms, turned so that all but as many as there are patients are 0 for everyone, and those dropped.

    A group has one penalty, to which turning makes no difference. So the model and its evidence are the same.
    """

    whole: Design | NumbersDesign
    matrix: Floats
    groups: Ints
    sizes: Floats  # each new term's sum of squares

    @classmethod
    def of(cls, design: Design | NumbersDesign) -> Self:
        parts, groups, sizes = [design.matrix[:1]], [-1], [np.ones(1)]
        for group in np.unique(design.groups[1:]):
            terms = design.matrix[design.groups == group]
            spread, axes = np.linalg.eigh(terms.T @ terms)
            kept = spread > 1e-11 * spread[-1]
            parts.append((axes[:, kept] * np.sqrt(spread[kept])).T)
            groups += [group] * kept.sum()
            sizes.append(spread[kept])
        return cls(design, np.vstack(parts), np.array(groups), np.concatenate(sizes))

    @property
    def names(self) -> list[str]:
        """None but the intercept's recurs in another fit, whose terms are turned another way."""
        return [self.whole.names[0], *(f"{at} {size}" for at, size in enumerate(self.sizes[1:]))]

    def equation(self, coef: Floats) -> Equation:
        """As `Design.equation`."""
        by_patient = (self.groups == np.arange(self.groups.max() + 1)[:, None]) * (coef / self.sizes) @ self.matrix
        every = np.take_along_axis(self.whole.matrix[1:] @ by_patient.T, self.whole.groups[1:, None], axis=1)
        return self.whole.equation(np.append(coef[0], every))


def for_ridge[Some: Design | NumbersDesign](design: Some, most: int) -> Some | Narrowed:
    """Narrowed if it has over `most` terms, and a group of them outnumbers the patients."""
    wide = len(design.groups) > most and np.bincount(design.groups + 1).max() > design.matrix.shape[1]
    return Narrowed.of(design) if wide else design
