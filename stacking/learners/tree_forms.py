"""Trees of LightGBM and scikit-learn, as the form `Trees`."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from stacking.learners.converted import Converted, NoForm
from stacking.model.records import Array
from stacking.model.trees import Trees

LIGHTGBM_ZERO = float(np.float32(1e-35))  # LightGBM reads anything this small as 0
PLAIN_OBJECTIVES = ("regression", "regression_l1", "huber", "fair", "quantile", "mape")


def concatenate(parts: Sequence[Trees], base: Array) -> Trees:
    names = [field.name for field in fields(Trees) if field.name != "base"]
    return Trees(
        **{name: np.concatenate([getattr(part, name) for part in parts]) for name in names},
        base=base,
    )


def from_booster(booster: Any, rounds: int | None = None) -> Converted:
    head, *blocks = (
        booster.model_to_string(num_iteration=rounds).partition("end of trees")[0].split("\nTree=")
    )
    settings = dict(line.partition("=")[::2] for line in head.splitlines())
    trees = [dict(line.partition("=")[::2] for line in block.splitlines()) for block in blocks]

    def column(key: str, dtype: type, among: Sequence[dict[str, str]] = trees) -> Array:
        return np.array(" ".join(tree.get(key, "") for tree in among).split(), dtype)

    objective, *options = settings.get("objective", "custom").split()
    decisions, thresholds = column("decision_type", np.int8), column("threshold", float)
    is_set, missing_type = decisions & 1 > 0, decisions >> 2 & 3
    has_form = objective in (*PLAIN_OBJECTIVES, "binary", "multiclass") and "sqrt" not in options
    if not has_form or column("is_linear", int).any() or (missing_type[~is_set] == 1).any():
        raise NoForm
    sets = []
    for tree in (tree for tree in trees if tree["num_cat"] != "0"):
        edges, words = (
            column("cat_boundaries", int, [tree]),
            column("cat_threshold", np.uint32, [tree]),
        )
        bits = np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little")
        own = column("threshold", float, [tree])[
            column("decision_type", int, [tree]) & 1 > 0
        ].astype(int)
        sets += [np.flatnonzero(bits[32 * edges[index] : 32 * edges[index + 1]]) for index in own]
    counts = np.zeros(len(decisions), np.int32)
    counts[is_set] = [len(each) for each in sets]
    thresholds[thresholds == -LIGHTGBM_ZERO] = np.nextafter(-LIGHTGBM_ZERO, -1)
    width, values = int(settings["num_tree_per_iteration"]), column("leaf_value", float)
    if "average_output" in settings:
        values /= max(len(trees) // width, 1)
    if objective == "binary":
        values *= float(options[0].removeprefix("sigmoid:"))
    form = Trees(
        sizes=column("num_leaves", np.int32) - 1,
        outputs=np.arange(len(trees), dtype=np.int32) % width,
        features=column("split_feature", np.int32),
        thresholds=thresholds,
        missing_left=np.where(
            missing_type == 2, decisions & 2 > 0, thresholds >= 0
        ),  # else NaN counts as 0
        children=np.column_stack([column("left_child", np.int32), column("right_child", np.int32)]),
        category_counts=counts,
        categories=np.concatenate([np.empty(0, int), *sets]).astype(np.int32),
        values=values[:, None],
        base=np.zeros(width),
    )
    return Converted(form, "value" if objective in PLAIN_OBJECTIVES else "margin")


def from_lightgbm(estimator: Any) -> Converted:
    return from_booster(estimator.booster_)


def _before_rounding(thresholds: Array) -> Array:
    """scikit-learn compares `float32(x) <= t`. This is the largest float64 x for which that holds."""
    with np.errstate(over="ignore"):
        below = thresholds.astype(np.float32)
        below = np.where(below > thresholds, np.nextafter(below, np.float32(-np.inf)), below)
        middle = (below.astype(float) + np.nextafter(below, np.float32(np.inf))) / 2
        return np.where(middle.astype(np.float32) == below, middle, np.nextafter(middle, -np.inf))


def _one_tree(tree: Any, node_values: Array, output: int = 0) -> Trees:
    is_split = tree.children_left >= 0
    numbers = np.where(is_split, np.cumsum(is_split) - 1, -np.cumsum(~is_split)).astype(np.int32)
    splits = int(is_split.sum())
    return Trees(
        sizes=np.array([splits], np.int32),
        outputs=np.array([output], np.int32),
        features=tree.feature[is_split].astype(np.int32),
        thresholds=_before_rounding(tree.threshold[is_split]),
        missing_left=tree.missing_go_to_left[is_split].astype(bool),
        children=numbers[np.column_stack([tree.children_left, tree.children_right])[is_split]],
        category_counts=np.zeros(splits, np.uint8),
        categories=np.empty(0, np.int32),
        values=node_values[~is_split],
        base=np.zeros(0),
    )


def from_forest(estimator: Any) -> Converted:
    """Also a single tree."""
    trees = [each.tree_ for each in getattr(estimator, "estimators_", [estimator])]
    classes = len(getattr(estimator, "classes_", ()))
    parts = [_one_tree(tree, tree.value[:, 0, int(classes == 2) :] / len(trees)) for tree in trees]
    return Converted(
        concatenate(parts, np.zeros(parts[0].values.shape[1])), "share" if classes else "value"
    )


def from_gradient_boosting(estimator: Any) -> Converted:
    if estimator.init not in (None, "zero"):
        raise NoForm
    parts = [
        _one_tree(each.tree_, each.tree_.value[:, 0] * estimator.learning_rate, output)
        for stage in estimator.estimators_
        for output, each in enumerate(stage)
    ]
    form, origin = (
        concatenate(parts, np.zeros(estimator.estimators_.shape[1])),
        np.zeros((1, estimator.n_features_in_)),
    )
    is_classifier = hasattr(estimator, "classes_")
    raw = estimator.decision_function(origin) if is_classifier else estimator.predict(origin)
    base, scale = (
        raw.ravel() - form.apply(origin.T).ravel(),
        2 if estimator.loss == "exponential" else 1,
    )
    return Converted(
        replace(form, values=form.values * scale, base=base * scale),
        "margin" if is_classifier else "value",
    )


def from_adaboost(estimator: Any) -> Converted:
    if not all(hasattr(each, "tree_") for each in estimator.estimators_):
        raise NoForm
    classes, parts = len(estimator.classes_), []
    for each, weight in zip(estimator.estimators_, estimator.estimator_weights_, strict=False):
        is_chosen = each.tree_.value[:, 0].argmax(axis=1)[:, None] == np.arange(classes)
        votes = (
            np.where(is_chosen, 1, -1 / (classes - 1)) * weight / estimator.estimator_weights_.sum()
        )
        parts.append(
            _one_tree(each.tree_, 2 * votes[:, 1:] if classes == 2 else votes / (classes - 1))
        )
    return Converted(concatenate(parts, np.zeros(parts[0].values.shape[1])), "margin")
