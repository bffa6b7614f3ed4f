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

from stacking.model.level import rows_by_code
from stacking.model.per_row import PerRow
from stacking.model.records import Array
from stacking.runtime.runner import URGENT, Future, Runner, Threads, together

Block = TypeVar("Block")
Rows = TypeVar("Rows", bound=PerRow)


def in_buckets(rows: Rows, keys: Array, buckets: int) -> list[Rows]:
    """`keys` are hashes. Rows keep their order inside a bucket."""
    if buckets == 1:
        return [rows]
    places = dict(rows_by_code((keys % np.uint64(buckets)).astype(np.uint16)))
    return [rows.take(places.get(bucket, np.empty(0, np.intp))) for bucket in range(buckets)]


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
