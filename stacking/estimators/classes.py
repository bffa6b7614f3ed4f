"""The classes of `y`: sorted, as scikit-learn has them, and in the order of the model."""

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array

from stacking.errors import InputError
from stacking.features.target import choose_classes
from stacking.model.records import Array
from stacking.model.schema import Label
from stacking.tables.column_types import Column
from stacking.tables.keys import key_of
from stacking.tables.memory import Values, is_lazy


def _count_lazily(y: Values) -> tuple[Array, Array]:
    import dask.array

    if not hasattr(y, "value_counts"):
        labels, counts = dask.compute(*dask.array.unique(y, return_counts=True))
        return labels, counts
    counted = y.value_counts(dropna=False).compute()
    counted = counted[counted > 0]  # a categorical lists the unused too
    return np.asarray(counted.index), counted.to_numpy()


def count_classes(y: Values) -> tuple[Array, Array]:
    """The sorted classes, and the rows of each."""
    if is_lazy(y):
        labels, counts = _count_lazily(y)
        check_array(labels, ensure_2d=False, dtype=None, input_name="y")
        order = np.argsort(labels)
        classes = labels[order]
        counts = counts[order]
    else:
        check_classification_targets(y)
        classes, counts = np.unique(y, return_counts=True)
    if len(classes) < 2:
        raise InputError(f"y has one class, {classes.tolist()[0]!r}. Add rows of another.")
    return classes, counts


def as_labels(classes: Array | None) -> list[Label]:
    if classes is None:
        return []
    return [label if isinstance(label, Label) else str(label) for label in classes.tolist()]


def positive_last(classes: Array, counts: Array, positive: object) -> Array:
    """Of two classes, the positive one is second. It is chosen as `train` chooses it."""
    if len(classes) > 2:
        if positive is not None:
            raise InputError(f"--positive is for two classes, and y has {len(classes)}.")
        return classes
    labels = as_labels(classes)
    keys = [key_of(label) for label in labels]
    if keys[0] == keys[1]:  # such as "a" and "A", which an estimator must tell apart
        return classes[::-1] if positive == labels[0] else classes
    column = Column(
        "category",
        counts=dict(zip(keys, counts.tolist(), strict=True)),
        spellings={key: place for place, key in enumerate(keys)},
    )
    if isinstance(positive, np.generic):
        positive = positive.item()
    return classes[np.array(choose_classes(column, "binary", positive, "y"))]
