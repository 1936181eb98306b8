"""An estimator's X, whether it came as an array or as a DataFrame."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from soundrisk.arrays import Floats


@dataclass(frozen=True)
class GivenTable:
    """Under text names. An array stays one while it can: a small fit would feel a DataFrame."""

    names: list[str]
    values: pd.DataFrame | np.ndarray
    named: bool  # by the user

    @property
    def rows(self) -> int:
        return len(self.values)

    def frame(self) -> pd.DataFrame:
        """As a DataFrame."""
        return pd.DataFrame(self.values, copy=False).set_axis(self.names, axis=1)

    def plain(self) -> Floats | None:
        """As an array, if every value is a finite number."""
        dtypes = [self.values.dtype] if isinstance(self.values, np.ndarray) else self.values.dtypes.tolist()
        if not all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes):
            return None
        numbers = np.asarray(self.values if isinstance(self.values, np.ndarray) else self.values.to_numpy(float), float)
        flat = numbers.ravel("K")
        with np.errstate(all="ignore"):
            return numbers if np.isfinite(flat @ flat) else None
