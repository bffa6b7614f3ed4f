"""Bring the rows that share a key together, in memory that does not grow with the table."""

import operator
import os
import pickle
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import IO, Any, TypeVar

import numpy as np

from stacking.model.level import rows_by_code
from stacking.model.per_row import PerRow
from stacking.model.records import Array
from stacking.runtime.runner import Future, Runner, Threads

Rows = TypeVar("Rows", bound=PerRow)


def in_buckets(rows: Rows, keys: Array, buckets: int) -> list[Rows]:
    """`keys` are hashes. Rows keep their order inside a bucket."""
    if buckets == 1:
        return [rows]
    places = dict(rows_by_code((keys % np.uint64(buckets)).astype(np.uint16)))
    return [rows.take(places.get(bucket, np.empty(0, np.intp))) for bucket in range(buckets)]


@dataclass
class _Spill:
    """A nameless file, which no other user can open and which no kill leaves behind."""

    file: IO[bytes]
    lock: threading.Lock

    def write(self, blocks: Sequence[PerRow]) -> list[tuple[int, int]]:
        extents = []
        for block in blocks:
            data = pickle.dumps(block, protocol=5)
            with self.lock:
                extents.append((len(data), self.file.tell()))
                self.file.write(data)
                self.file.flush()
        return extents

    def read(self, extents: list[tuple[int, int]], bucket: int) -> PerRow:
        return pickle.loads(os.pread(self.file.fileno(), *extents[bucket]))


@contextmanager
def shuffled(
    runner: Runner,
    split: Callable[..., Sequence[PerRow]],
    items: Iterable[Any],
    *arguments: Any,
    buckets: int,
) -> Iterator[Callable[[int], list[Future]]]:
    """Run `split` on each item, which gives a block for each bucket. Yields how to get a bucket's blocks.

    Dask's workers spill blocks to disk by themselves. Our own threads do not, so theirs go to a file.
    """
    if buckets == 1 or not isinstance(runner, Threads):
        parts = runner.map(split, items, *arguments)
        yield partial(runner.map, operator.getitem, parts)
        return
    with tempfile.TemporaryFile() as file, runner.scope():
        spill = _Spill(file, threading.Lock())
        parts = runner.map(lambda *inputs: spill.write(split(*inputs)), items, *arguments)
        yield partial(runner.map, spill.read, parts)
