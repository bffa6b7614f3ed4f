"""The arguments of `fit` that have a value for each row, as columns of the training table."""

from collections.abc import Sequence

import numpy as np
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils.validation import check_array, column_or_1d

from stacking.errors import InputError
from stacking.model.records import Array
from stacking.tables.memory import Frame, Values, is_lazy

# The names of the columns that the other arguments of `fit` become.
LABEL = "label"
WEIGHT = "sample weight"
GROUP = "sample group"
FOLD = "sample fold"


def checked_target(y: Values) -> Values:
    """One dimension, and still lazy if it was."""
    if is_lazy(y):
        if y.ndim == 2 and y.shape[1] == 1:
            return y[y.columns[0]] if hasattr(y, "columns") else y[:, 0]
        return y
    if hasattr(y, "iloc"):
        y = y.to_numpy()  # keeps the type of nullable labels with no missing one
    elif hasattr(y, "__arrow_c_stream__") or hasattr(y, "__arrow_c_array__"):
        y = np.asarray(y)
    return column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)


def target_name(y: Values, taken: Sequence[str]) -> str:
    """A series' own name, unless a feature has it."""
    names = [LABEL, f"the {LABEL}"]
    if isinstance(getattr(y, "name", None), str) and y.name:
        names.insert(0, y.name)
    return next(name for name in names if name not in taken)


def given_folds(splitter: BaseCrossValidator, X: Frame, y: Array, groups: Values | None) -> Array:
    """(rows,): the fold in which `cv` holds each row out."""
    refusal = InputError(
        "cv must hold each row out once, and fit on all the others. "
        "For folds in time, pass time=COLUMN."
    )
    if is_lazy(X):
        X = np.empty((len(y), 0))
    folds = np.full(len(y), -1)
    held_rows = 0
    for fold, (fitted, held) in enumerate(splitter.split(X, y, groups)):
        folds[held] = fold
        held_rows += len(held)
        if len(fitted) + len(held) != len(y) or held_rows > len(y):
            raise refusal
    if (folds < 0).any():
        raise refusal
    return folds


def as_columns(values_by_name: dict[str, Values | None]) -> dict[str, Values]:
    """Those that were given."""
    given = {
        name: values if is_lazy(values) else np.asarray(values)
        for name, values in values_by_name.items()
        if values is not None
    }
    weights = given.get(WEIGHT)
    if isinstance(weights, np.ndarray) and not weights.any():
        raise InputError("Every sample weight is zero. At least one must be more.")
    return given
