"""Count repeated ids across partitions, in flat memory.

Sorted hashes go to files, and are compared range by range.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from stacking.model.records import Array
from stacking.runtime.runner import Runner
from stacking.storage.files import filesystem
from stacking.storage.parts import write_bytes
from stacking.tables.keys import hash_ids, hash_spellings

RANGES = 256
HASHES_PER_TASK = 2**22


def save_hashes(hashes: Sequence[Array], url: str) -> list[int]:
    """Returns where each range starts in the file, and where the last ends."""
    ordered = np.sort(np.concatenate([np.empty(0, np.uint64), *hashes]))
    write_bytes(url, ordered.tobytes())
    return [
        *np.searchsorted(ordered, np.arange(RANGES, dtype=np.uint64) << np.uint64(56)).tolist(),
        len(ordered),
    ]


def _count_in_range(slices: tuple[tuple[str, int, int], ...]) -> int:
    parts = [np.empty(0, np.uint64)]
    for url, start, end in slices:
        if start < end:
            system, path = filesystem(url)
            parts.append(
                np.frombuffer(system.cat_file(path, start=8 * start, end=8 * end), np.uint64)
            )
    hashes = np.sort(np.concatenate(parts))
    return int(np.count_nonzero(hashes[1:] == hashes[:-1]))


def count_duplicates(runner: Runner, saved: dict[str, list[int]]) -> int:
    """The rows whose id an earlier row has. `saved` has what `save_hashes` returned, by file."""
    tasks = min(RANGES, sum(starts[-1] for starts in saved.values()) // HASHES_PER_TASK + 1)
    edges = [RANGES * task // tasks for task in range(tasks + 1)]
    ranges = [
        tuple((url, starts[first], starts[last]) for url, starts in saved.items())
        for first, last in zip(edges, edges[1:], strict=False)
    ]
    return sum(runner.gather(runner.map(_count_in_range, ranges)))


@dataclass
class Spellings:
    """The distinct spellings in a partition's column of text, and the id that each stands for.

    Over all partitions, the ids repeat more often than the spellings do by the number of spellings
    that are not their id's first.
    """

    spellings: list[Array] = field(default_factory=list)
    ids: list[Array] = field(default_factory=list)

    def add(self, cells: pa.Array) -> None:
        self.spellings.append(hash_spellings(cells))
        self.ids.append(hash_ids([cells]))

    def distinct(self) -> tuple[Array, Array]:
        spellings, firsts = np.unique(np.concatenate(self.spellings), return_index=True)
        return spellings, np.concatenate(self.ids)[firsts]
