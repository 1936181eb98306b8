"""Terms that earlier terms explain."""

import numpy as np

from soundrisk.arrays import Floats, Ints
from soundrisk.solver.products import gram

EXPLAINED = 1e-11  # the share of a term's variance that may be left, and count as none


def collinear(design: Floats) -> dict[int, Ints]:
    """Going from left to right, each term that the earlier ones explain, with those that it takes to do so."""
    terms, patients = design.shape
    # Full rank in a sample is full rank, and most designs show it there.
    for step in dict.fromkeys([max(patients // (20 * terms), 1), 1]):
        sample = design[:, ::step]
        products = gram(sample, np.ones(sample.shape[1]))
        try:
            if (np.linalg.cholesky(products).diagonal() ** 2 > 1e4 * EXPLAINED * products.diagonal()).all():
                return {}
        except np.linalg.LinAlgError:
            continue
    found, axes, rank = {}, np.zeros((min(terms, patients), terms)), 0
    for term in range(terms):
        rest = -(axes[:rank] @ products[term]) @ axes[:rank]
        rest[term] += 1
        # From the patients' own values: the products would lose half the digits of a small remainder.
        left = rest @ products @ rest
        if left < 1e4 * EXPLAINED * products[term, term]:
            left = np.sum((rest @ design) ** 2)
        if left > EXPLAINED * products[term, term] and rank < patients:
            axes[rank], rank = rest / np.sqrt(left), rank + 1
        else:
            found[term] = np.flatnonzero(np.abs(rest[:term]) * np.sqrt(products.diagonal()[:term] / patients) > 1e-6)
    return found


def well_conditioned(information: Floats) -> bool:
    """Whether single precision does for such a matrix: its variance inflation factors sum to little."""
    try:
        return bool(0 < np.linalg.inv(information).diagonal() @ information.diagonal() < 1000)
    except np.linalg.LinAlgError:
        return False
