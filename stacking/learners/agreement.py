"""Compare a form with the estimator that it was made from."""

from collections import Counter
from collections.abc import Callable

import numpy as np
from sklearn.base import BaseEstimator

from stacking.learners.converted import Converted
from stacking.model.fit import Fit
from stacking.model.records import Array

COMPARED_ROWS = 32
# Of a probability, or of the target's spread. Some forms and libraries work in single precision.
TOLERANCE = 1e-3
# Segments make thousands of tiny fits, for which a comparison costs as much as the fit. A form
# that is wrong is so for an estimator's parameters, so this many agreements in a row settle it.
ENOUGH_AGREEMENTS = 50

_agreements: Counter[str] = Counter()


def is_confirmed(estimator: BaseEstimator, classes: int, compare: Callable[[], bool]) -> bool:
    """Whether a form of this estimator predicts what the library does."""
    params = estimator.get_params() | {"random_state": None}
    kind = repr((type(estimator), classes, params))
    if _agreements[kind] >= ENOUGH_AGREEMENTS:
        return True
    agrees = compare()
    _agreements[kind] = _agreements[kind] + 1 if agrees else 0
    return agrees


def some_rows(x: Array) -> Array:
    """An even sample of the rows of `x`, (rows, columns)."""
    return x[:: max(len(x) // COMPARED_ROWS, 1)][:COMPARED_ROWS]


def predictions(converted: Converted, x: Array, classes: int) -> Array:
    """(outputs, rows), from `x` of the shape (rows, columns)."""
    form, link = converted
    fit = Fit(0, 0, 0, [], form, link, classes=np.arange(classes), shifts=np.zeros(classes))
    return fit.predictions(form.apply(np.ascontiguousarray(x.T, float)), classes)


def agree(ours: Array, libraries: Array, y: Array, classes: int) -> bool:
    unit = 1 if classes else y.std()
    return ours.shape == libraries.shape and np.allclose(
        ours, libraries, rtol=1e-6, atol=TOLERANCE * unit, equal_nan=True
    )
