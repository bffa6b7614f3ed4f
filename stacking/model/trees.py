"""The form of every tree learner: a sum of trees."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from stacking.model.form import Form, Joint
from stacking.model.kernels.tree_program import TreeProgram
from stacking.model.records import Array, require, within


@dataclass(eq=False)
class Trees(Form, tag="trees"):
    """Splits and leaves of all trees, end to end. A tree with n splits has n + 1 leaves.

    A row goes left if its value is at most the threshold or, at a split that lists categories,
    is one of them.
    """

    sizes: Array  # (trees,) the number of splits
    outputs: Array  # (trees,) the first output that the tree adds to
    features: Array  # (splits,)
    thresholds: Array  # (splits,)
    missing_left: Array  # (splits,)
    children: Array  # (splits, 2) within the tree: a later split, or ~leaf
    category_counts: Array  # (splits,)
    categories: Array  # those of all splits, end to end
    values: Array  # (leaves, outputs of one tree)
    base: Array  # (outputs,)

    @classmethod
    def join(cls, forms: Sequence[Self]) -> Joint:
        program = TreeProgram(forms)
        edges = np.cumsum([len(form.base) for form in forms])[:-1]
        return lambda x: np.split(program.run(x), edges)

    def restore(self, trusted: Sequence[str]) -> None:
        """The kernel checks no index, so all are checked here."""
        self._check_trees()
        self._check_splits()
        self._check_children()

    def _check_trees(self) -> None:
        splits = len(self.features)
        require(within(self.sizes, splits + 1) and self.sizes.sum() == splits, "tree sizes")
        require(self.values.ndim == 2 and len(self.values) == splits + len(self.sizes), "leaves")
        require(self.base.ndim == self.sizes.ndim == 1, "trees")
        require(self.outputs.shape == self.sizes.shape, "trees")
        require(within(self.outputs, len(self.base) - self.values.shape[1] + 1), "tree outputs")

    def _check_splits(self) -> None:
        splits = len(self.features)
        per_split = (self.features, self.thresholds, self.missing_left, self.category_counts)
        require(all(array.shape == (splits,) for array in per_split), "splits")
        require(within(self.features, 2**24) and not np.isnan(self.thresholds).any(), "splits")
        require(within(self.category_counts, 2**31), "sets")
        require(self.category_counts.sum() == len(self.categories), "sets")

    def _check_children(self) -> None:
        """Every walk ends at a leaf of its own tree, and each split but a root has one parent."""
        splits = len(self.features)
        children = self.children
        require(children.shape == (splits, 2) and children.dtype.kind == "i", "children")
        tree_size = np.repeat(self.sizes, self.sizes)[:, None]
        tree_start = np.repeat(np.cumsum(self.sizes) - self.sizes, self.sizes)[:, None]
        place_in_tree = np.arange(splits)[:, None] - tree_start
        is_leaf = (children < 0) & (~children <= tree_size)
        is_later_split = (children > place_in_tree) & (children < tree_size)
        require((is_leaf | is_later_split).all(), "children")
        inner = (children + tree_start)[is_later_split]
        roots = np.count_nonzero(self.sizes)
        require(len(np.unique(inner)) == len(inner) == splits - roots, "parents")
