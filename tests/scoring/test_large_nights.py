"""What keeps a large night quick changes none of its figures."""

import subprocess
import sys
import threading
from contextlib import closing

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stacking.runtime.runner import Threads
from stacking.runtime.stopping import Stopped
from stacking.scoring.evidence import RowSketch
from stacking.storage import versions
from stacking.storage.parts import content_hash
from stacking.tables import duplicates
from stacking.tables.formats import Formats
from stacking.tables.keys import mix
from stacking.tables.sources import source_of
from tests.conftest import ROOT

SCORE_AND_LIST_MODULES = """
import sys, stacking
stacking.score(*sys.argv[1:])
print(*sys.modules)
"""


def numbers_in_groups(path, groups):
    with pq.ParquetWriter(path, pa.schema([("n", pa.int64())])) as writer:
        for start, rows in zip(np.cumsum([0, *groups]), groups, strict=False):
            writer.write_table(pa.table({"n": start + np.arange(rows)}), row_group_size=rows)
    return source_of(path)


@pytest.mark.parametrize("groups", [[400_000], [400_000, 10], [10, 200_000, 10, 200_000]])
@pytest.mark.parametrize("threads", [2, 16])
def test_huge_row_groups_are_shared_among_all_threads(tmp_path, groups, threads):
    with closing(Threads(threads)) as runner:
        table = numbers_in_groups(tmp_path / "rows.parquet", groups).open(runner, Formats())
    parts = [
        np.concatenate([batch.column("n") for batch in partition.batches(table.schema)])
        for partition in table.partitions
    ]
    assert max(map(len, parts)) <= 1.01 * sum(groups) / threads
    np.testing.assert_array_equal(np.concatenate(parts), np.arange(sum(groups)))


def test_a_task_that_is_given_up_stops_at_its_next_batch(tmp_path):
    has_started = threading.Event()

    def read_again_and_again(partition):
        has_started.set()
        for _ in range(100_000):
            list(partition.batches(table.schema))

    with closing(Threads(1)) as runner:
        table = numbers_in_groups(tmp_path / "rows.parquet", [10]).open(runner, Formats())
        with runner.scope():
            task = runner.submit(read_again_and_again, table.partitions[0])
            has_started.wait()
        assert isinstance(task.exception(), Stopped)
        later = runner.submit(list, table.partitions[0].batches(table.schema))
        assert len(runner.result(later)) == 1


@pytest.mark.parametrize("distinct", [1, 100, 5000, 10**9])
def test_repeated_ids_are_counted_as_numpy_counts_them(tmp_path, monkeypatch, distinct):
    monkeypatch.setattr(duplicates, "HASHES_PER_TASK", 7000)
    ids = np.random.default_rng(0).integers(distinct, size=20_000)
    hashes = np.append(mix(ids), np.array([0, 0, 2**64 - 1, 2**64 - 1], np.uint64))
    saved = {}
    for number, part in enumerate(np.split(hashes, [0, 1, 9000])):
        url = str(tmp_path / str(number))
        saved[url] = duplicates.save_hashes([part], url)
    with closing(Threads(2)) as runner:
        assert duplicates.count_duplicates(runner, saved) == len(hashes) - len(np.unique(hashes))


@pytest.mark.parametrize("distinct", [50, 1000, 10**9])
def test_a_sketch_that_skips_hopeless_rows_is_that_of_all_rows(distinct):
    rows = np.random.default_rng(0).integers(distinct, size=20_000).astype(np.uint64)
    sketch = RowSketch.of(rows[:0])
    for batch in np.array_split(rows, 30):
        sketch += sketch.contenders(batch)
    assert sketch.as_text() == RowSketch.of(rows).as_text()


def test_a_file_hashed_in_sections_has_a_new_version_whichever_byte_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(versions, "SECTION_BYTES", 8)
    monkeypatch.setattr(versions, "BLOCK_BYTES", 3)
    path = tmp_path / "file"
    hashes = set()
    for place in range(30):
        path.write_bytes(bytes(place) + b"x" + bytes(29 - place))
        hashes |= {content_hash(str(path)), content_hash(str(path))}
    assert len(hashes) == 30


def test_scoring_loads_its_kernels_without_the_compiler(cards, tmp_path):
    for run in ("may compile", "is cached"):
        places = cards / "model", cards / "night.parquet", tmp_path / run
        command = [sys.executable, "-c", SCORE_AND_LIST_MODULES, *places]
        done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, check=True)
    assert not {"scipy.linalg", "numba.np.linalg", "distributed"} & set(done.stdout.split())
