"""The array types that the numerical code passes around, and ways to put their rows in order."""

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Ints = NDArray[np.intp]
type Flags = NDArray[np.bool_]


def ascending(values: np.ndarray) -> Ints:
    """As `np.argsort`, and quick for values that are in order."""
    return np.arange(len(values)) if (values[1:] >= values[:-1]).all() else np.argsort(values)


def by_group(rows: Ints, codes: np.ndarray) -> Ints:
    """These rows by their codes, and otherwise as they come. NumPy sorts short integers in linear time."""
    return rows[np.argsort(codes.astype(np.min_scalar_type(codes.max()))[rows], kind="stable")]
