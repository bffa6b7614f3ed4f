"""Labels that come in a table of their own, and the rows for which they are final."""

import math
from dataclasses import dataclass
from datetime import date

from stacking.features.labels import Labels
from stacking.features.timing import start_of


@dataclass(frozen=True, kw_only=True)
class Cutoffs:
    """In seconds. By default every label is known and final."""

    # Later rows are left out, listed or not: the early positives alone would flatter.
    ripe_before: float = math.inf
    known_before: float = math.inf  # a label that came later is not there yet
    unlisted: float = math.nan  # the label of a row that then has none

    @classmethod
    def of(cls, labels: Labels, *, gap: float, as_of: date | None, is_dated: bool) -> "Cutoffs":
        """`is_dated` says whether the rows have a time at all."""
        is_still_growing = labels.lists_positives or labels.columns.time
        if not is_still_growing or labels.columns.time_kind != "date":
            return cls()
        now = start_of(as_of)
        return cls(
            ripe_before=now - gap if gap or (as_of and is_dated) else math.inf,
            known_before=now if labels.columns.time else math.inf,
            unlisted=0 if labels.lists_positives else math.nan,
        )


FINAL = Cutoffs()
