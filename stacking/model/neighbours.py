"""The form of k-nearest neighbours, by Euclidean distance."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from stacking.model.anchored import Anchored
from stacking.model.form import Joint, compiled
from stacking.model.records import Array, require


@compiled
def _find_nearest(
    rough: Array,
    slack: Array,
    queries: Array,
    pool: Array,
    starts: Array,
    uses: Array,
    counts: Array,
) -> tuple[Array, Array]:
    """Each form's nearest members for each query, in one scan of the pool.

    Returns their squared distances and their positions, each (forms, queries, the largest count).

    `rough + slack` is a lower bound on the squared distance, which only screens rows. Those that
    pass are measured exactly, and ties go to the earlier member, so that the batch cannot change
    the result. `uses[starts[i]:starts[i + 1]]` has the (form, position) pairs of pooled row i.
    """
    distances = np.full((len(counts), len(queries), counts.max()), np.inf)
    positions = np.zeros(distances.shape, np.int64)
    for query in range(len(queries)):
        bound = np.inf
        screen = rough[query]
        for row in range(len(pool)):
            if screen[row] > bound:
                continue
            distance = 0.0
            for column in range(pool.shape[1]):
                distance += (pool[row, column] - queries[query, column]) ** 2
            for use in range(starts[row], starts[row + 1]):
                form = uses[use, 0]
                position = uses[use, 1]
                place = counts[form]
                while place > 0:
                    ahead = distances[form, query, place - 1]
                    if ahead < distance or (
                        ahead == distance and positions[form, query, place - 1] < position
                    ):
                        break
                    if place < counts[form]:
                        distances[form, query, place] = ahead
                        positions[form, query, place] = positions[form, query, place - 1]
                    place -= 1
                if place < counts[form]:
                    distances[form, query, place] = distance
                    positions[form, query, place] = position
            worst = 0.0
            for form in range(len(counts)):
                worst = max(worst, distances[form, query, counts[form] - 1])
            bound = worst - slack[query]
    return distances, positions


def _uses_of_pool(forms: Sequence[Anchored]) -> tuple[Array, Array]:
    """The `starts` and `uses` of `_find_nearest`."""
    members = np.concatenate([form.members for form in forms]).astype(np.int64)
    sizes = [len(form.members) for form in forms]
    form_indices = np.repeat(np.arange(len(forms)), sizes)
    positions = np.concatenate([np.arange(size) for size in sizes])
    order = np.argsort(members, kind="stable")
    starts = np.searchsorted(members[order], np.arange(len(forms[0].pool) + 1))
    return starts, np.column_stack([form_indices, positions])[order]


@dataclass(eq=False)
class Neighbours(Anchored, tag="neighbours"):
    """The share of each class among the nearest members, or else their mean target."""

    targets: Array  # (members,)
    classes: int  # 0 for regression
    count: int  # of the members that vote
    by_distance: bool

    def restore(self, trusted: Sequence[str]) -> None:
        super().restore(trusted)
        require(self.targets.shape == self.members.shape, "neighbours")
        require(0 < self.count <= len(self.members), "neighbours")

    @classmethod
    def join_on_pool(cls, forms: Sequence[Self]) -> Joint:
        pool = np.array(forms[0].pool, float, order="C")
        centre = pool.mean(axis=0)
        centred = pool - centre
        shrink = 1 - 1e-9  # covers the rounding of the matrix product
        lifted = np.vstack([-2 * centred.T, shrink * np.einsum("rc,rc->r", centred, centred)])
        starts, uses = _uses_of_pool(forms)
        counts = np.array([form.count for form in forms], np.int64)

        def vote(block: Array) -> list[Array]:
            queries = np.array(block.T, float, order="C")
            moved = queries - centre
            rough = np.column_stack([moved, np.ones(len(moved))]) @ lifted
            slack = shrink * np.einsum("rc,rc->r", moved, moved)
            squared, positions = _find_nearest(rough, slack, queries, pool, starts, uses, counts)
            return [form._vote(squared[i], positions[i]) for i, form in enumerate(forms)]

        def apply_all(x: Array) -> list[Array]:
            require(len(x) == pool.shape[1], "number of columns")
            rows = max(64, 2**20 // len(pool))
            blocks = [vote(x[:, start : start + rows]) for start in range(0, x.shape[1], rows)]
            return [np.hstack(parts) for parts in zip(*blocks, strict=True)]

        return apply_all

    def _vote(self, squared: Array, positions: Array) -> Array:
        """(outputs, rows), from squared distances and positions of the shape (rows, nearest)."""
        squared = squared[:, : self.count]
        targets = self.targets[positions[:, : self.count]]
        weights = np.ones(squared.shape)
        if self.by_distance:
            with np.errstate(divide="ignore"):  # a row at distance 0 takes the whole vote
                weights = np.where(squared[:, :1] == 0, squared == 0, 1 / np.sqrt(squared))
        ballots = [targets]
        if self.classes:
            ballots = [targets == label for label in range(self.classes)]
        totals = np.array([(weights * ballot).sum(axis=1) for ballot in ballots])
        return totals / weights.sum(axis=1)
