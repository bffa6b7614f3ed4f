"""What the tree families share in making the form `Trees`."""

from collections.abc import Sequence
from dataclasses import fields

import numpy as np
from sklearn.tree import BaseDecisionTree

from stacking.model.records import Array
from stacking.model.trees import Trees


def concatenate(parts: Sequence[Trees], base: Array) -> Trees:
    """One sum of all the parts' trees, which starts from `base`, of the shape (outputs,)."""
    names = [field.name for field in fields(Trees) if field.name != "base"]
    arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
    return Trees(**arrays, base=base)


def before_rounding(thresholds: Array) -> Array:
    """For libraries that test `float32(x) <= threshold`: the largest float64 x that passes."""
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
        below = np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)
        above = np.nextafter(below, np.float32(np.inf))
        middle = (below.astype(float) + above) / 2
        rounds_down = middle.astype(np.float32) == below
        return np.where(rounds_down, middle, np.nextafter(middle, -np.inf))


def from_decision_tree(estimator: BaseDecisionTree, node_values: Array, output: int = 0) -> Trees:
    """A tree of scikit-learn that adds `node_values`, (nodes, outputs), from `output` onwards."""
    tree = estimator.tree_
    is_split = tree.children_left >= 0
    split_count = int(is_split.sum())
    split_numbers = np.cumsum(is_split) - 1
    leaf_numbers = np.cumsum(~is_split) - 1
    node_numbers = np.where(is_split, split_numbers, ~leaf_numbers).astype(np.int32)
    children = np.column_stack([tree.children_left, tree.children_right])[is_split]
    return Trees(
        sizes=np.array([split_count], np.int32),
        outputs=np.array([output], np.int32),
        features=tree.feature[is_split].astype(np.int32),
        thresholds=before_rounding(tree.threshold[is_split]),
        missing_left=tree.missing_go_to_left[is_split].astype(bool),
        children=node_numbers[children],
        category_counts=np.zeros(split_count, np.uint8),
        categories=np.empty(0, np.int32),
        values=node_values[~is_split],
        base=np.zeros(0),
    )
