"""What scikit-learn hands to an estimator, checked and put into one shape."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_array, column_or_1d

from soundrisk.arrays import Floats, Ints
from soundrisk.columns import require_column
from soundrisk.errors import DataError, FitError
from soundrisk.given import GivenTable
from soundrisk.outcomes import same_patients
from soundrisk.text import listing


def predictors(X: Any) -> GivenTable:
    """X with text for names."""
    if isinstance(X, pd.DataFrame):
        labels = X.columns.tolist()
    else:
        if type(X) is not np.ndarray or X.ndim != 2 or X.dtype.kind not in "fiub" or not X.size:
            X = check_array(X, dtype=None, ensure_all_finite=False)
        labels = range(X.shape[1])
    if not X.size:
        raise DataError(f"X has {X.shape[0]} rows and {X.shape[1]} columns. It needs at least one of each.")
    named = all(isinstance(label, str) for label in labels)
    return GivenTable(labels if named else [f"x{label}" for label in labels], X, named)


def training_table(X: Any) -> GivenTable:
    """As `predictors`, but every column is used, so no two may share a name."""
    table = predictors(X)
    if len(set(table.names)) < len(table.names):
        raise DataError(f"Two columns are named '{Counter(table.names).most_common(1)[0][0]}'. Rename one of them.")
    return table


def note_columns(estimator: Any, names: list[str], *, named: bool) -> None:
    """Set scikit-learn's `n_features_in_` and `feature_names_in_`."""
    estimator.n_features_in_ = len(names)
    vars(estimator).pop("feature_names_in_", None)
    if named:
        estimator.feature_names_in_ = np.array(names, dtype=object)


def new_table(estimator: Any, X: Any, names: Sequence[str], needed: Sequence[str]) -> pd.DataFrame:
    """New patients under the training `names`: found by name if both tables have names, and else by position."""
    given = predictors(X)
    table = given.frame()
    if given.named and hasattr(estimator, "feature_names_in_"):
        found = [require_column(name, given.names, "the model needs it") for name in needed]
        if table[found].shape[1] > len(found):
            raise DataError(f"{listing(table.columns[table.columns.duplicated()])} names two columns. Rename one.")
        return table[found].set_axis(needed, axis=1)
    if table.shape[1] != len(names):
        raise DataError(
            f"X has {table.shape[1]} features, but {type(estimator).__name__} is expecting {len(names)} features "
            "as input."
        )
    return table.set_axis(names, axis=1)


def two_classes(y: Any, rows: int) -> tuple[np.ndarray, Floats]:
    """The sorted labels, and y as 0 and 1. The second label is the event."""
    if y is None:
        raise DataError("This estimator requires y to be passed, but the target y is None.")
    labels = np.asarray(y) if isinstance(y, np.ndarray | pd.Series) and y.ndim == 1 else column_or_1d(y, warn=True)
    if len(labels) != rows:
        raise DataError(f"X has {rows:,} rows and y has {len(labels):,}. Give one outcome for each row.")
    if labels.dtype.kind in "fiub" and 0 < np.count_nonzero(labels == 1) == np.count_nonzero(labels) < rows:
        return np.array([0, 1], labels.dtype), labels.astype(float)
    gaps = np.flatnonzero(pd.isna(labels) | (labels == np.inf))
    if gaps.size:
        raise DataError(f"y is NaN or infinite in row {gaps[0] + 1}. Drop the rows that have no outcome.")
    codes, classes = pd.factorize(labels, sort=True)
    if classes.dtype.kind == "f" and (classes % 1).any():
        raise DataError("Unknown label type: y is continuous. Code the outcome as 0 and 1; counts go in sample_weight.")
    if len(classes) > 2:
        raise DataError(
            f"Only binary classification is supported. y holds {listing(classes)}: recode it to two values."
        )
    if len(classes) < 2:
        raise FitError(f"y holds one class, {listing(classes)}. A model needs patients with and without the event.")
    return classes, codes.astype(float)


def per_row(values: Any, rows: int, name: str, default: float) -> Floats:
    """One finite number for each row."""
    if values is None:
        return np.full(rows, default)
    numbers = np.asarray(values, dtype=float)
    if numbers.ndim and numbers.shape != (rows,):
        raise DataError(f"{name} has the shape {numbers.shape}. Give one number for each of the {rows:,} rows.")
    wrong = np.flatnonzero(~np.isfinite(numbers))
    if wrong.size:
        raise DataError(f"{name} is not finite in row {wrong[0] + 1}. Give that row a number.")
    return np.full(rows, numbers)


def groups(labels: Any, X: Any, name: str) -> Ints | None:
    """Each row's patient or site as a number, in the order of their first rows."""
    if labels is None:
        return None
    same_patients(labels, X, f"X and {name}")
    if np.shape(labels) != (len(X),):
        raise DataError(f"{name} has the shape {np.shape(labels)}. Give one label for each of the {len(X):,} rows.")
    codes = pd.factorize(pd.Series(labels))[0]
    if codes.min() < 0:
        raise DataError(f"{name} is empty in row {codes.argmin() + 1}. Give that row a label, or drop it.")
    return codes


def frequencies(sample_weight: Any, rows: int) -> Floats:
    """Weights, each the number of patients that its row stands for."""
    weight = per_row(sample_weight, rows, "sample_weight", 1.0)
    if weight.min() < 0:
        raise DataError(f"sample_weight is negative in row {np.argmax(weight < 0) + 1}. Weights count patients.")
    if not weight.any():
        raise DataError("Every sample_weight is zero. Give at least some rows a positive weight.")
    return weight
