"""Bring the rows that share a key together, in memory that does not grow with the table."""

import os
import pickle
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, NamedTuple, TypeVar

import numpy as np

from stacking.model.form import compiled
from stacking.model.per_row import PerRow
from stacking.model.records import Array
from stacking.runtime.runner import URGENT, Future, Runner, Threads, together

Block = TypeVar("Block")
Rows = TypeVar("Rows", bound=PerRow)

BUCKET_BITS = 20  # of a hash; the others are left for the hash tables inside a bucket


@compiled
def _deal(keys: Array, among: Array, buckets: int) -> tuple[Array, Array]:
    """A counting sort: each row's destination, and the buckets' edges. Dropped rows go last."""
    destinations = np.empty(len(keys), np.int64)
    edges = np.zeros(buckets + 2, np.int64)
    for row in range(len(keys)):
        # The lowest bits, scaled: a remainder would take a division.
        bucket = (np.int64(keys[row]) & (2**BUCKET_BITS - 1)) * buckets >> BUCKET_BITS
        destinations[row] = buckets - among[row] * (buckets - bucket)
        edges[destinations[row] + 1] += 1
    edges = edges.cumsum()
    free = edges.copy()
    for row in range(len(keys)):
        bucket = destinations[row]
        destinations[row] = free[bucket]
        free[bucket] += 1
    return destinations, edges[:-1]


def in_buckets(rows: Rows, keys: Array, buckets: int, among: Array | None = None) -> list[Rows]:
    """`keys` are hashes. Rows keep their order inside a bucket. `among` marks those to keep."""
    if buckets == 1:
        return [rows if among is None else rows.where(among)]
    if among is None:
        among = np.ones(len(keys), bool)
    destinations, edges = _deal(np.require(keys, np.uint64, ["C", "W"]), among, buckets)
    return rows.split(destinations, edges.tolist())


class _Extent(NamedTuple):
    offset: int
    size: int


@dataclass
class _Spill:
    """A nameless file, which no other user can open and which no kill leaves behind."""

    file: IO[bytes]
    lock: threading.Lock

    def write(self, blocks: Sequence[PerRow]) -> list[_Extent]:
        extents = []
        for block in blocks:
            data = pickle.dumps(block, protocol=5)
            with self.lock:
                extents.append(_Extent(offset=self.file.tell(), size=len(data)))
                self.file.write(data)
                self.file.flush()
        return extents

    def read(self, extent: _Extent) -> bytes:
        return os.pread(self.file.fileno(), extent.size, extent.offset)


def in_bundles(blocks: Sequence[Block], bundles: int) -> list[list[Block]]:
    """Blocks that travel together. Each bundle from each part is a task, so they should be few."""
    return [list(blocks[first::bundles]) for first in range(bundles)]


def _block_of(blocks: Sequence[Block], bucket: int) -> Block:
    return blocks[bucket]


def transposed(
    runner: Runner, parts: Sequence[Future[list[Block]]], buckets: int
) -> list[Future[list[Block]]]:
    """Each part has a block for each bucket. Gives each bucket its blocks, in the parts' order.

    A part is taken apart as soon as it is made. Once spilled, it would be read for every bucket.
    No block may be a view of a larger array, or spilling it would free nothing.
    """
    return [
        together(runner.map(_block_of, parts, bucket, priority=URGENT)) for bucket in range(buckets)
    ]


@contextmanager
def shuffled(
    runner: Runner,
    split: Callable[..., Sequence[Rows]],
    items: Iterable[object],
    *arguments: object,
    buckets: int,
) -> Iterator[Callable[[int], list[Future[Rows]]]]:
    """Run `split(item, *arguments)` on each item, which gives a block of rows for each bucket.

    Yields a function from a bucket's number to its blocks, one for each item. Dask's workers spill
    blocks to disk by themselves. Our own threads do not, so their blocks go to a file.
    """
    if buckets == 1 or not isinstance(runner, Threads):
        blocks: list[Future[Sequence[Rows]]] = runner.map(split, items, *arguments)
        yield lambda bucket: runner.map(_block_of, blocks, bucket)
        return

    with tempfile.TemporaryFile() as file, runner.scope():
        spill = _Spill(file, threading.Lock())

        def write_blocks(*inputs: object) -> list[_Extent]:
            return spill.write(split(*inputs))

        def read_block(extents: list[_Extent], bucket: int) -> Rows:
            return pickle.loads(spill.read(extents[bucket]))

        written = runner.map(write_blocks, items, *arguments)
        yield lambda bucket: runner.map(read_block, written, bucket)
