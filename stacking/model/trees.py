"""The form of every tree learner: a sum of trees."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from stacking.model.form import Form, Joint
from stacking.model.kernels.tree_program import TreeProgram
from stacking.model.records import Array, require, within


@dataclass(eq=False)
class Trees(Form):
    """Splits and leaves of all trees, end to end. A tree with n splits has n + 1 leaves.

    A row goes left if its value is at most the threshold or, at a split that lists categories, is one of them.
    """

    sizes: Array  # (trees,) the number of splits
    outputs: Array  # (trees,) the first output that the tree adds to
    features: Array  # (splits,)
    thresholds: Array  # (splits,)
    missing_left: Array  # (splits,)
    children: Array  # (splits, 2) within the tree: a later split, or ~leaf
    category_counts: Array  # (splits,)
    categories: Array
    values: Array  # (leaves, outputs of one tree)
    base: Array  # (outputs,)

    @classmethod
    def join(cls, forms: Sequence[Self]) -> Joint:
        program = TreeProgram(forms)
        edges = np.cumsum([len(form.base) for form in forms])[:-1]
        return lambda x: np.split(program.run(x), edges)

    def restore(self, trusted: Sequence[str]) -> None:
        splits = len(self.features)
        require(within(self.sizes, splits + 1) and self.sizes.sum() == splits, "tree sizes")
        require(self.values.ndim == 2 and len(self.values) == splits + len(self.sizes), "leaves")
        require(
            self.outputs.shape == self.sizes.shape and self.base.ndim == self.sizes.ndim == 1,
            "trees",
        )
        require(within(self.outputs, len(self.base) - self.values.shape[1] + 1), "tree outputs")
        per_split = (self.features, self.thresholds, self.missing_left, self.category_counts)
        require(
            all(each.shape == (splits,) for each in per_split)
            and self.children.shape == (splits, 2),
            "splits",
        )
        require(within(self.features, 2**24) and not np.isnan(self.thresholds).any(), "splits")
        require(
            within(self.category_counts, 2**31)
            and self.category_counts.sum() == len(self.categories),
            "sets",
        )
        size = np.repeat(self.sizes, self.sizes)[:, None]
        first = np.repeat(np.cumsum(self.sizes) - self.sizes, self.sizes)[:, None]
        own, children = np.arange(splits)[:, None] - first, self.children
        in_range = np.where(
            children < 0, -children - 1 <= size, (children > own) & (children < size)
        )
        require(children.dtype.kind == "i" and in_range.all(), "children")
        inner = (children + first)[children >= 0]
        require(
            len(np.unique(inner)) == len(inner) == splits - np.count_nonzero(self.sizes), "parents"
        )
