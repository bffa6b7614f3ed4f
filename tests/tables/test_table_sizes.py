"""Memory and traffic follow a table's real size, whatever its encoding hides."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stacking.errors import InputError
from stacking.tables import limits, survey
from stacking.tables.batch import BATCH_BYTES
from stacking.tables.memory import MemoryPartition
from tests.support.reading import RUNNER, batches_of, opened, roles_of

ROWS = 30_000
NOTES = pa.array(["x" * 3000 + str(number) for number in range(50)])


def test_counts_of_many_cards_pickle_to_their_own_size(tmp_path):
    cards = pa.array(np.arange(400_000) % 300_000).cast(pa.string())
    pq.write_table(pa.table({"card": cards}), tmp_path / "table", row_group_size=200_000)
    table = opened(tmp_path / "table", partition_rows=200_000)
    column = survey.survey_table(table, RUNNER, ["card"], ["card"]).columns["card"]
    counts = column.distinct()
    assert len(counts) == 300_000
    assert len(pickle.dumps(column)) < 1.1 * counts.nbytes


def test_a_slice_of_a_frame_travels_without_the_rest():
    rows = pa.table({"card": NOTES, "n": np.arange(50)}).slice(3, 2)
    pickled = pickle.dumps(MemoryPartition(rows))
    assert len(pickled) < 2 * rows.nbytes
    assert pickle.loads(pickled).table == rows


def test_counts_of_long_values_are_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "MOST_CATEGORY_BYTES", 2**16)
    notes = ["x" * 900 + str(number % 200) for number in range(1000)]
    pq.write_table(pa.table({"note": notes}), tmp_path / "table")
    column = survey.survey_table(opened(tmp_path / "table"), RUNNER, ["note"]).columns["note"]
    assert (column.too_many, column.counts) == (True, [])


def repeated(notes):
    return pa.DictionaryArray.from_arrays(np.arange(ROWS, dtype=np.int32) % len(notes), notes)


def late_notes():
    """Nothing in the first rows, or in the least and the greatest, shows how long the rest are."""
    places = np.where(np.arange(ROWS) < 1000, np.arange(ROWS) % 2, 2)
    return pa.array(["a", "z", "x" * 3000]).take(places)


def in_prefixes():
    return {"use_dictionary": False, "column_encoding": {"note": "DELTA_BYTE_ARRAY"}}


@pytest.mark.parametrize(
    ("notes", "options"),
    [
        (lambda: repeated(NOTES), {}),
        (lambda: repeated(NOTES), {"store_schema": False, "row_group_size": 2000}),
        (late_notes, {}),
        (lambda: repeated(NOTES).cast(pa.string()), {"use_dictionary": False}),
        (lambda: repeated(NOTES).cast(pa.string()), in_prefixes()),
        (lambda: pa.StructArray.from_arrays([late_notes()], ["text"]), {}),
        (lambda: pa.ListArray.from_arrays(np.arange(ROWS + 1), repeated(NOTES).cast("string")), {}),
    ],
    ids=["categorical", "small groups", "late", "plain", "prefixes", "record", "list"],
)
def test_batches_of_long_text_are_sized_by_bytes(notes, options, tmp_path):
    pq.write_table(pa.table({"n": np.arange(ROWS), "note": notes()}), tmp_path / "table", **options)
    table = opened(tmp_path / "table")
    numbers = []
    for partition in table.partitions:
        for batch in partition.batches(table.schema):
            assert batch.table.nbytes < 1.1 * BATCH_BYTES
            numbers += batch.column("n").to_pylist()
    assert numbers == list(range(ROWS))


def test_partitions_are_sized_by_bytes_and_short_columns_keep_large_batches(tmp_path):
    rows = pa.table({"n": np.arange(ROWS), "note": repeated(NOTES)})
    pq.write_table(pa.concat_tables([rows] * 6), tmp_path / "table", row_group_size=ROWS)
    table = opened(tmp_path / "table")
    sizes = [list(map(len, part.batches(table.select(["n"])))) for part in table.partitions]
    assert sizes == [[2 * ROWS]] * 3


@pytest.mark.parametrize("use_dictionary", [True, False])
@pytest.mark.parametrize("rows", [2, 100])
def test_too_long_a_parquet_cell(use_dictionary, rows, tmp_path):
    notes = ["a"] * (rows - 1) + ["x" * 5 * limits.MOST_ROW_BYTES]
    table = pa.table({"note": notes, "v": np.arange(rows) / 7, "y": np.arange(rows) % 2})
    pq.write_table(table, tmp_path / "table", use_dictionary=use_dictionary)
    with pytest.raises(InputError, match="column 'note' has a cell over the limit of 4 MiB"):
        roles_of(tmp_path / "table")
    assert sum(map(len, batches_of(opened(tmp_path / "table"), ["v"]))) == rows


@pytest.mark.parametrize("use_dictionary", [True, False])
def test_too_much_from_a_parquet_file(use_dictionary, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_EXPANDED", 2**20)
    monkeypatch.setattr(limits, "ALWAYS_DECODED", 2**21)
    frame = pd.DataFrame({"note": "x" * 3000, "y": np.arange(5000) % 2})
    frame.to_parquet(
        tmp_path / "table",
        compression="zstd",
        write_statistics=False,
        use_dictionary=use_dictionary,
    )
    with pytest.raises(InputError, match="expands to over 500 times its size"):
        roles_of(tmp_path / "table")
