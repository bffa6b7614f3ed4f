"""SMOTE: add rows of the smaller classes, each between a real row and one of its neighbours."""

import numpy as np
from pydantic import Field, PositiveInt

from stacking.model.records import Array
from stacking.steps.lineage import Lineage, coordinates, descendants, trace
from stacking.steps.resampling import LibraryResample, grown_to
from stacking.steps.step import FitRows, Setting

MOST_PARENTS = 20_000  # the search for neighbours grows with their square


class Smote(LibraryResample):
    """imbalanced-learn's, on scaled columns, and for a class of any size."""

    ratio: float = Field(1, gt=0, le=1)  # of each class to the largest
    neighbours: PositiveInt = 5

    def sizes(self, counts: Array) -> Array:
        return grown_to(self.ratio, counts)

    def resample(self, rows: FitRows, setting: Setting) -> FitRows:
        before = rows.class_counts()
        wanted = self.sizes(before) - before
        random = np.random.default_rng(setting.seed)
        parts = [Lineage.copies(np.arange(len(rows.y)))]
        for label in np.flatnonzero(wanted):
            members = np.flatnonzero((rows.y == label) & rows.is_real)
            parents = np.sort(random.permutation(members)[:MOST_PARENTS])
            if len(parents):
                parts.append(self._children(rows, parents, wanted[label], setting.seed))
        return descendants(rows, Lineage.joined(parts), rows.columns.numbers)

    def _children(self, rows: FitRows, parents: Array, count: int, seed: int) -> Lineage:
        from imblearn.over_sampling import SMOTE

        if len(parents) == 1:  # a lone row can only be copied
            return Lineage.copies(np.repeat(parents, count))
        sampler = SMOTE(
            sampling_strategy={1: len(parents) + count},
            k_neighbors=min(self.neighbours, len(parents) - 1),
            random_state=seed,
        )
        # It reads only the class that it grows, but wants to see another, so one row plays that.
        points = coordinates(rows.x[:, parents], rows.columns, scaled=True)
        is_parent = np.append(np.ones(len(parents), int), 0)
        lineage = trace(sampler, np.vstack([points, points[:1]]), is_parent)
        return Lineage(*(part[-count:] for part in lineage)).among(parents)
