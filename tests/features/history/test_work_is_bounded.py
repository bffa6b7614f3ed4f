"""History does no more work, and hides no more memory, than its rows need."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from dask.sizeof import sizeof

from stacking.features.history import computing
from stacking.features.history.computing import Dealing, ExtendedPartition, without_history
from stacking.features.labels import LabelledPartition
from stacking.runtime.shuffle import in_buckets
from stacking.tables.keys import mix
from stacking.tables.memory import MemoryPartition
from stacking.tables.sieve import Sieve
from stacking.tables.table import Table
from stacking.training.rows import Rows
from tests.support.events import RUNNER, event_table, features, saved, schema_for


@pytest.mark.parametrize("size", [0, 1, 1000])
def test_a_sieve_passes_its_own_hashes_and_few_others(size):
    hashes = mix(np.arange(size + 10_000))
    sieve = Sieve.of(hashes[:size])
    assert sieve.passes(hashes[:size]).all()
    assert sieve.passes(hashes[size:]).mean() < 0.1


@pytest.mark.parametrize("buckets", [1, 7, 400])
def test_buckets_keep_each_key_together_and_its_rows_in_order(buckets):
    keys = mix(np.random.default_rng(0).integers(50, size=300))
    rows = Rows.of(keys, None)
    rows.x = np.array([rows.numbers, -rows.numbers])
    among = rows.numbers % 3 > 0
    parts = in_buckets(rows, keys, buckets, among)
    assert len(parts) == buckets
    assert sum(len(set(part.y)) for part in parts) == len(set(keys[among]))
    assert sorted(Rows.concat(parts).numbers) == list(rows.numbers[among])
    for part in parts:
        assert (np.diff(part.numbers) > 0).all()
        np.testing.assert_array_equal(part.x, rows.x[:, part.numbers])
        assert part.x.base is None  # or spilling it would free nothing


def test_thirty_million_rows_travel_in_few_bundles_of_small_buckets():
    dealing = Dealing.of(30_000_000, threads=2)
    assert dealing.bundles <= 60
    assert dealing.buckets >= 300


def test_a_night_goes_through_the_past_of_its_own_keys_alone(tmp_path, monkeypatch):
    frame = event_table(0)
    schema = schema_for()
    whole = saved(frame, tmp_path / "whole.parquet")
    expected = features(schema, whole)
    sizes = []
    entity_history = computing.EntityHistory

    def counted(events, *arguments):
        sizes.append(len(events))
        return entity_history(events, *arguments)

    monkeypatch.setattr(computing, "EntityHistory", counted)
    monkeypatch.setattr(computing, "ROWS_PER_BUNDLE", 100)
    monkeypatch.setattr(computing, "ROWS_PER_BUCKET", 30)
    night = features(schema, saved(frame[-1:], tmp_path / "night.parquet"), history=whole)
    pd.testing.assert_frame_equal(night, expected[-1:].reset_index(drop=True), rtol=1e-6)
    assert sum(sizes) < len(frame) * len(schema.history.entities) / 2


def test_dask_sees_the_cells_inside_a_wrapped_partition():
    cells = pa.table({"id": np.arange(10_000)})
    assert sizeof(LabelledPartition(MemoryPartition(cells), None, None, "y")) >= cells.nbytes


def test_a_table_without_its_history_has_the_same_rows_and_none_of_the_weight():
    cells = pa.table({"id": np.arange(1000)})
    values = np.zeros((50, 400), np.float32)
    extended = ExtendedPartition(MemoryPartition(cells), 100, list(map(str, range(50))), values)
    table = without_history(RUNNER, Table("rows", cells.schema, [extended]))
    (bare,) = RUNNER.gather(table.partitions)
    assert sizeof(bare) < values.nbytes / 4
    read = pa.concat_tables(batch.table for batch in bare.batches(cells.schema))
    assert read == cells.slice(100, 400)
