"""The list that --exclude names: its hashes, and whether its ids still have all their digits."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from stacking.model.records import Array
from stacking.runtime.runner import Future, Runner, add_up
from stacking.scoring.checks import Finding
from stacking.scoring.checks.digits import FEWEST_LONG_IDS, SPREADSHEET_DIGITS, Digits
from stacking.tables.keys import hash_ids, is_missing_id
from stacking.tables.table import Partition, Table
from stacking.tables.writing import unguarded


@dataclass
class ListSummary:
    """The little that the driver needs to know of the list."""

    listed: int
    digits: Digits

    def findings(self) -> Iterator[Finding]:
        digits = self.digits
        if digits.rounded:
            sign = f"{digits.rounded:,} of them, such as {digits.example}"
        elif digits.zeroed == digits.long >= FEWEST_LONG_IDS:
            sign = f"all {digits.long:,} long ones have only zeros past digit {SPREADSHEET_DIGITS}"
        else:
            return
        yield Finding(
            check="rounded-ids",
            finding=f"The list for --exclude has ids that have lost digits ({sign}), so they "
            "cannot match. Export it again with that column as text.",
        )


@dataclass
class ExclusionList:
    hashes: Array = field(default_factory=lambda: np.empty(0, np.uint64))  # sorted and distinct
    digits: Digits = field(default_factory=Digits)

    @classmethod
    def joined(cls, parts: list["ExclusionList"]) -> "ExclusionList":
        hashes = np.unique(np.concatenate([part.hashes for part in parts]))
        return cls(hashes, add_up(part.digits for part in parts))

    def has(self, hashes: Array) -> Array:
        """A batch costs a search for each row, and no pass over the list."""
        if not len(self.hashes):
            return np.zeros(len(hashes), bool)
        places = np.searchsorted(self.hashes, hashes).clip(max=len(self.hashes) - 1)
        return np.asarray(self.hashes[places] == hashes)

    def summary(self) -> ListSummary:
        return ListSummary(len(self.hashes), self.digits)


def _read_partition(partition: Partition, columns: pa.Schema) -> ExclusionList:
    parts = [ExclusionList()]
    for batch in partition.batches(columns):
        cells = [unguarded(batch.column(name)) for name in columns.names]
        # A blank line of the list must not exclude every row that has no card.
        is_blank = np.any([is_missing_id(column) for column in cells], axis=0)
        parts.append(ExclusionList(hash_ids(cells)[~is_blank], add_up(map(Digits.of, cells))))
    return ExclusionList.joined(parts)


def read_exclusions(runner: Runner, table: Table, names: list[str]) -> Future[ExclusionList]:
    """`names` are the columns that an excluded row is known by."""
    columns = table.select(names, "--exclude needs the --per column or, with none, the model's id.")
    parts = runner.map(_read_partition, table.partitions, columns)
    return runner.reduce(ExclusionList.joined, parts)
