"""What scoring some partitions left behind: their staged files, and sums for the checks."""

from collections import Counter
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from stacking.metrics.histograms import Histograms
from stacking.model.records import Array, Record
from stacking.model.stack import Stack
from stacking.scoring import drift
from stacking.scoring.alerts import Candidates
from stacking.scoring.evidence import Evidence


@dataclass(eq=False)
class Scored(Record):
    histograms: Histograms
    best: Candidates
    evidence: Evidence
    counts: dict[str, int] = field(default_factory=dict)  # by the keys of `RowCounts`
    unseen: dict[str, int] = field(default_factory=dict)  # cells, by column
    first_rejection: str = ""
    parts: list[str] = field(default_factory=list)
    rejected_parts: list[str] = field(default_factory=list)
    fitted_parts: list[str] = field(default_factory=list)  # ids of rows that the model has seen
    hashes: dict[str, list[int]] = field(default_factory=dict)  # of the ids: see `save_hashes`
    # Likewise, of the column that --per names: see `Spellings`.
    spelling_hashes: dict[str, list[int]] = field(default_factory=dict)
    owner_hashes: dict[str, list[int]] = field(default_factory=dict)
    # The distinct hashes on the list for --exclude that some row has.
    matched: Array = field(default_factory=lambda: np.empty(0, np.uint64))
    cooled: Array = field(default_factory=lambda: np.empty(0, np.uint64))  # likewise, --cooldown

    @classmethod
    def none(cls, stack: Stack) -> "Scored":
        features = len(stack.schema.features)
        return cls(
            histograms=drift.measure(stack, np.zeros((features, 0)), np.zeros((1, 0))),
            best=Candidates.none(),
            evidence=Evidence.none(features),
        )

    @property
    def files(self) -> list[str]:
        hashes = [*self.hashes, *self.spelling_hashes, *self.owner_hashes]
        return [*self.parts, *self.rejected_parts, *self.fitted_parts, *hashes]

    def followed_by(self, later: "Scored", alerts: int) -> "Scored":
        return Scored(
            histograms=self.histograms + later.histograms,
            best=self.best.best_with(later.best, alerts),
            evidence=self.evidence + later.evidence,
            counts=dict(Counter(self.counts) + Counter(later.counts)),
            unseen=dict(Counter(self.unseen) + Counter(later.unseen)),
            first_rejection=self.first_rejection or later.first_rejection,
            parts=self.parts + later.parts,
            rejected_parts=self.rejected_parts + later.rejected_parts,
            fitted_parts=self.fitted_parts + later.fitted_parts,
            hashes=self.hashes | later.hashes,
            spelling_hashes=self.spelling_hashes | later.spelling_hashes,
            owner_hashes=self.owner_hashes | later.owner_hashes,
            matched=np.union1d(self.matched, later.matched),
            cooled=np.union1d(self.cooled, later.cooled),
        )


def merge_scored(partitions: list[Scored], alerts: int) -> Scored:
    """Of partitions in their order. The `alerts` best rows are kept."""
    return reduce(lambda first, later: first.followed_by(later, alerts), partitions)
