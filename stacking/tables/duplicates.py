"""Count repeated ids across partitions, in flat memory.

Hashes go to files in the order of their ranges, and are compared range by range.
"""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from stacking.model.form import compiled
from stacking.model.records import Array
from stacking.runtime.runner import Runner
from stacking.storage.files import filesystem
from stacking.storage.parts import write_bytes
from stacking.tables.keys import hash_ids, hash_spellings

RANGES = 256
RANGE_SHIFT = np.uint64(56)  # a hash's first byte is its range
HASHES_PER_TASK = 2**22


@compiled
def _by_range(hashes: Array) -> tuple[Array, Array]:
    """The hashes range after range, and the ranges' edges. A full sort takes many times as long."""
    edges = np.zeros(RANGES + 1, np.int64)
    for value in hashes:
        edges[np.int64(value >> RANGE_SHIFT) + 1] += 1
    for place in range(RANGES):
        edges[place + 1] += edges[place]
    next_places = edges.copy()
    ordered = np.empty_like(hashes)
    for value in hashes:
        ordered[next_places[value >> RANGE_SHIFT]] = value
        next_places[value >> RANGE_SHIFT] += 1
    return ordered, edges


@compiled
def _count_repeats(hashes: Array, multiplier: np.uint64) -> int:
    """Of one range, by a hash table. Its slot for a hash depends on the odd `multiplier`."""
    bits = 1
    while 1 << bits < 4 * len(hashes):
        bits += 1
    last_slot = np.uint64((1 << bits) - 1)
    holders = np.zeros(1 << bits, np.uint32)  # a place in `hashes`, from 1
    repeats = 0
    for place in range(len(hashes)):
        slot = (hashes[place] * multiplier) >> np.uint64(64 - bits)
        while holders[slot] and hashes[holders[slot] - np.uint32(1)] != hashes[place]:
            slot = (slot + np.uint64(1)) & last_slot
        repeats += holders[slot] != 0
        holders[slot] = place + 1
    return repeats


def save_hashes(hashes: Sequence[Array], url: str) -> list[int]:
    """Returns where each range starts in the file, and where the last ends."""
    ordered, edges = _by_range(np.concatenate([np.empty(0, np.uint64), *hashes]))
    write_bytes(url, ordered.tobytes())
    return list(edges.tolist())


def _count_in_range(slices: tuple[tuple[str, int, int], ...]) -> int:
    parts = [np.empty(0, np.uint64)]
    for url, start, end in slices:
        if start < end:
            system, path = filesystem(url)
            parts.append(
                np.frombuffer(system.cat_file(path, start=8 * start, end=8 * end), np.uint64)
            )
    ordered, edges = _by_range(np.concatenate(parts))  # so that each table stays in the cache
    multiplier = np.uint64(secrets.randbits(64) | 1)  # so that no ids can be made to collide
    return sum(_count_repeats(hashes, multiplier) for hashes in np.split(ordered, edges[1:-1]))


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
