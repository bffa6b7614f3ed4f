"""Rows that one worker holds for fitting."""

from dataclasses import dataclass, field

import numpy as np

from stacking.model.records import Array, digest
from stacking.steps.chain import FittedSteps
from stacking.training.rows import Rows


@dataclass
class Shard:
    """The sampled rows of some segments or, if the table has none, all of them."""

    rows: Rows  # in the table's order
    unlabeled: Rows | None
    totals: Array  # (segments + 1, classes) or (1, classes): the table's rows that these stand for
    fitted_steps: FittedSteps = field(default_factory=dict)  # tasks on one worker share these
    origin: str = ""  # the digest of other rows, if `fitted_steps` came from those
    digest: str = field(init=False)

    def __post_init__(self) -> None:
        self.digest = digest([self.rows, self.unlabeled, self.totals, self.origin])

    def __sizeof__(self) -> int:
        """For Dask's accounts of memory."""
        return sum(rows.__sizeof__() for rows in (self.rows, self.unlabeled) if rows is not None)


def sampling_shifts(rows: Rows, class_totals: Array) -> Array:
    """The log of how many of the table's rows each sampled row stands for, by class."""
    sampled = np.bincount(rows.strata, minlength=len(class_totals))
    return np.log(np.maximum(class_totals, 1) / np.maximum(sampled, 1))
