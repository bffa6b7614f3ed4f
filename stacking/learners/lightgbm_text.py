"""Read the text of a LightGBM model into the form `Trees`."""

from collections.abc import Sequence

import numpy as np

from stacking.learners.converted import NoForm
from stacking.model.records import Array
from stacking.model.trees import Trees

LIGHTGBM_ZERO = float(np.float32(1e-35))  # LightGBM reads anything this small as 0
VALUE_OBJECTIVES = ("regression", "regression_l1", "huber", "fair", "quantile", "mape")
MARGIN_OBJECTIVES = ("binary", "multiclass")

# A split's `decision_type` has two flags, and then two bits that say what counts as missing.
ON_CATEGORIES = 1
DEFAULT_LEFT = 2
ZERO_IS_MISSING = 1
NAN_IS_MISSING = 2

Section = dict[str, str]  # the `key=value` lines of the header, or of one tree


def read_trees(text: str) -> Trees:
    """The form gives values for a regression's objective, and margins for a classification's."""
    header, *trees = map(_section, text.partition("end of trees")[0].split("\nTree="))
    objective, *options = header.get("objective", "custom").split()
    if objective not in (*VALUE_OBJECTIVES, *MARGIN_OBJECTIVES, "custom") or "sqrt" in options:
        raise NoForm

    decisions = _numbers(trees, "decision_type", np.int8)
    on_categories = (decisions & ON_CATEGORIES) > 0
    missing_type = (decisions >> 2) & 3
    has_linear_leaves = _numbers(trees, "is_linear", int).any()
    if has_linear_leaves or (missing_type[~on_categories] == ZERO_IS_MISSING).any():
        raise NoForm

    thresholds = _numbers(trees, "threshold", float)
    thresholds[thresholds == -LIGHTGBM_ZERO] = np.nextafter(-LIGHTGBM_ZERO, -1)
    # At a split that met no NaN in training, NaN counts as 0.
    default_left = (decisions & DEFAULT_LEFT) > 0
    missing_left = np.where(missing_type == NAN_IS_MISSING, default_left, thresholds >= 0)

    category_sets = [categories for tree in trees for categories in _category_sets(tree)]
    category_counts = np.zeros(len(decisions), np.int32)
    category_counts[on_categories] = [len(categories) for categories in category_sets]

    output_count = int(header["num_tree_per_iteration"])
    values = _numbers(trees, "leaf_value", float)
    if "average_output" in header:
        values /= max(len(trees) // output_count, 1)
    if objective == "binary":
        values *= float(options[0].removeprefix("sigmoid:"))

    left = _numbers(trees, "left_child", np.int32)
    right = _numbers(trees, "right_child", np.int32)
    return Trees(
        sizes=_numbers(trees, "num_leaves", np.int32) - 1,
        outputs=np.arange(len(trees), dtype=np.int32) % output_count,
        features=_numbers(trees, "split_feature", np.int32),
        thresholds=thresholds,
        missing_left=missing_left,
        children=np.column_stack([left, right]),
        category_counts=category_counts,
        categories=np.concatenate([np.empty(0, int), *category_sets]).astype(np.int32),
        values=values[:, None],
        base=np.zeros(output_count),
    )


def gives_margins(text: str) -> bool:
    header = _section(text.partition("\nTree=")[0])
    return header.get("objective", "custom").split()[0] in MARGIN_OBJECTIVES


def _section(text: str) -> Section:
    lines = (line.partition("=") for line in text.splitlines())
    return {key: value for key, _, value in lines}


def _numbers(trees: Sequence[Section], key: str, dtype: type) -> Array:
    """One line of each tree, end to end."""
    return np.array(" ".join(tree.get(key, "") for tree in trees).split(), dtype)


def _category_sets(tree: Section) -> list[Array]:
    """The categories that go left, for each of the tree's splits on categories."""
    if tree["num_cat"] == "0":
        return []
    # The sets are bits in words of 32, and such a split's threshold is the number of its set.
    words = _numbers([tree], "cat_threshold", np.uint32)
    bits = np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little")
    edges = 32 * _numbers([tree], "cat_boundaries", int)
    on_categories = (_numbers([tree], "decision_type", int) & ON_CATEGORIES) > 0
    set_numbers = _numbers([tree], "threshold", float)[on_categories].astype(int)
    return [np.flatnonzero(bits[edges[number] : edges[number + 1]]) for number in set_numbers]
