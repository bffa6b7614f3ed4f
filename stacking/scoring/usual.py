"""What was usual in training, to show beside a reason's value."""

import numpy as np

from stacking.features.kinds import kind_of
from stacking.model.records import Array
from stacking.model.stack import Stack


def _usual_features(stack: Stack) -> Array:
    """(features,): the median, or the commonest category. NaN if most rows had no value."""
    baseline = stack.baseline
    assert baseline is not None
    values = baseline.edges[:-1, baseline.edges.shape[1] // 2].copy()
    values[[kind_of(feature).is_category for feature in stack.schema.features]] = 0
    return np.where(baseline.shares[:-1, -1] > 0.5, np.nan, values)


def usual_values(stack: Stack) -> list[str]:
    """For each of `schema.feature_columns`."""
    schema = stack.schema
    by_column: dict[str, list[int]] = {}
    for index, feature in enumerate(schema.features):
        by_column.setdefault(feature.column, []).append(index)
    values = _usual_features(stack)
    texts = []
    for indices in by_column.values():
        features = [schema.features[index] for index in indices]
        if np.isnan(values[indices]).all():
            texts.append("missing")
        else:
            texts.append(kind_of(features[0]).usual(schema, features, values[indices].tolist()))
    return texts
