"""Our exchange of blocks against Dask's P2P shuffle, on the same pieces and the same workers."""

import logging
import statistics
import time
from dataclasses import dataclass

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client

from benchmarks.harness import REPEATS, print_table
from stacking.features.history.computing import Dealing
from stacking.model.per_row import PerRow
from stacking.model.records import Array
from stacking.runtime.connecting import connect
from stacking.runtime.connection import Connection
from stacking.runtime.shuffle import in_buckets, transposed

SIZES = (3_000_000, 30_000_000)
PIECES = 60
WORKERS = 2


@dataclass(eq=False)
class Piece(PerRow):
    """As wide as the events of two entities and an amount."""

    keys: Array
    values: Array  # (6, rows)


def _piece(number, rows):
    random = np.random.default_rng(number)
    return Piece(random.integers(2**63, size=rows, dtype=np.uint64), random.random((6, rows)))


def _split(number, rows, buckets):
    piece = _piece(number, rows)
    return in_buckets(piece, piece.keys, buckets)


def _frame(number, rows):
    piece = _piece(number, rows)
    return pd.DataFrame({"key": piece.keys, **dict(zip("abcdef", piece.values, strict=True))})


def _sum_of_blocks(blocks):
    return Piece.concat(blocks).values.sum()


def _sum_of_frame(frame):
    return pd.Series([sum(frame[name].to_numpy().sum() for name in "abcdef")])


def ours(runner, rows, buckets):
    with runner.scope():
        blocks = transposed(runner, runner.map(_split, range(PIECES), rows, buckets), buckets)
        return sum(runner.gather(runner.map(_sum_of_blocks, blocks)))


def peer_to_peer(runner, rows, buckets):
    pieces = dd.from_map(_frame, range(PIECES), args=[rows], meta=_frame(0, 0))
    shuffled = pieces.shuffle("key", npartitions=buckets, shuffle_method="p2p", ignore_index=True)
    sums = shuffled.map_partitions(_sum_of_frame, meta=(None, float))
    return sums.compute(scheduler=runner.client).sum()


def _median_seconds(shuffle, runner, rows, buckets):
    expected = sum(_piece(number, rows).values.sum() for number in range(PIECES))
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        total = shuffle(runner, rows, buckets)
        times.append(time.perf_counter() - start)
        np.testing.assert_allclose(total, expected)
    return statistics.median(times)


def cases(runner, scale):
    for shuffle in (ours, peer_to_peer):  # the workers import what they need
        shuffle(runner, 100, 2)
    for size in SIZES:
        rows = int(size * scale)
        buckets = Dealing.of(rows, WORKERS).bundles
        own = _median_seconds(ours, runner, rows // PIECES, buckets)
        peer = _median_seconds(peer_to_peer, runner, rows // PIECES, buckets)
        yield [f"{rows:,}", buckets, f"{own:.1f}", f"{peer:.1f}", f"{peer / own:.1f}"]


def main(scale=1.0):
    workers = {"n_workers": WORKERS, "threads_per_worker": 1, "memory_limit": "2GiB"}
    with (
        Client(**workers, dashboard_address=None, silence_logs=logging.ERROR),
        connect(Connection(), "processes") as runner,
    ):
        header = ["rows", "buckets", "ours, seconds", "P2P, seconds", "ours is faster by"]
        print_table(header, cases(runner, scale))
