"""A folder gives its current rows, all of them, or a refusal."""

import json
import sys
from datetime import date

import fsspec
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from stacking.errors import InputError
from stacking.tables.sources import source_of
from tests.support.reading import opened, write
from tests.tables.rows import rows_of

CITIES = ["a b", "50%/x", None, "Zürich"]


def purchases(first):
    days = [date(2024, 3, 1), date(2024, 3, 2)] * 2
    return pa.table({"id": range(first, first + 4), "city": CITIES, "day": days})


def by_id(rows):
    return sorted(rows, key=lambda row: row["id"])


@pytest.fixture
def delta(tmp_path):
    for first in (0, 10):
        write_deltalake(
            tmp_path / "delta", purchases(first), mode="overwrite", partition_by=["day", "city"]
        )
    return tmp_path / "delta"


def commit(table, *actions):
    write(table / "_delta_log" / f"{2:020}.json", "\n".join(map(json.dumps, actions)))


def logged(table, kind):
    lines = [
        line
        for log in sorted(table.glob("_delta_log/*.json"))
        for line in log.read_text().splitlines()
    ]
    return [action[kind] for action in map(json.loads, lines) if kind in action][-1]


def protocol(feature):
    features = {"readerFeatures": [feature], "writerFeatures": [feature]}
    return {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}}


def test_a_delta_table_gives_the_rows_that_its_library_does(delta):
    DeltaTable(delta).delete("id = 11")
    wider = purchases(20).append_column("km", pa.array([1.5] * 4))
    write_deltalake(delta, wider, mode="append", schema_mode="merge")
    expected = DeltaTable(delta).to_pyarrow_table(engine="datafusion").to_pylist()
    assert len(expected) == 7
    assert by_id(rows_of(delta)) == by_id(expected)
    assert opened(delta).folder_keys == {"day", "city"}


def test_a_remote_delta_table_is_read_from_its_checkpoint_on(delta):
    DeltaTable(delta).create_checkpoint()
    write_deltalake(delta, purchases(20), mode="append")
    memory = fsspec.filesystem("memory")
    memory.put(str(delta), "/lake/delta", recursive=True)
    try:
        assert by_id(rows_of("memory://lake/delta")) == by_id(rows_of(delta))
    finally:
        memory.rm("/lake", recursive=True)


def test_the_version_is_the_fingerprint(delta):
    source = source_of(delta)
    write(delta / "uncommitted.parquet", "")
    assert source_of(delta).fingerprint == source.fingerprint
    write_deltalake(delta, purchases(20), mode="append")
    assert source_of(delta).fingerprint != source.fingerprint
    assert len(rows_of(source)) == 4


@pytest.mark.parametrize(
    "path", ["delta/*", "delta/**/*.parquet", "delta/day=2024-03-01", "d*", ""]
)
def test_a_path_into_or_around_a_delta_table_is_refused(path, delta):
    with pytest.raises(InputError, match="delta is a Delta table.*that folder itself"):
        source_of(delta.parent / path)


def test_deletion_vectors_are_refused_once_there_is_one(delta):
    added = logged(delta, "add")
    commit(delta, protocol("deletionVectors"))
    assert len(rows_of(delta)) == 4
    vector = {
        "storageType": "u",
        "pathOrInlineDv": "ab^-aqEH.-t@S}K{vb[*k^",
        "offset": 1,
        "sizeInBytes": 34,
        "cardinality": 1,
    }
    removed = {"remove": {"path": added["path"], "dataChange": True}}
    commit(delta, protocol("deletionVectors"), removed, {"add": added | {"deletionVector": vector}})
    with pytest.raises(InputError, match="deletion vectors"):
        source_of(delta)


def test_column_mapping_is_refused(tmp_path):
    write_deltalake(tmp_path, purchases(0), configuration={"delta.columnMapping.mode": "name"})
    with pytest.raises(InputError, match="column mapping"):
        source_of(tmp_path)


def test_a_lost_file_and_a_missing_library_are_named(delta, monkeypatch):
    for path in delta.glob("day=2024-03-01/*/*.parquet"):
        path.unlink()
    with pytest.raises(InputError, match="not in that folder"):
        source_of(delta)
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(InputError, match=r"dask-stacking\[delta\]"):
        source_of(delta)


@pytest.mark.parametrize("path", ["", "data", "data/*.csv"])
@pytest.mark.parametrize(
    ("name", "marker"),
    [("Iceberg", "metadata/v1.metadata.json"), ("Hudi", ".hoodie/hoodie.properties")],
)
def test_iceberg_and_hudi_are_refused_by_name(name, marker, path, tmp_path):
    write(tmp_path / marker, "{}")
    write(tmp_path / "data/1.csv", "id,y\n1,0\n")
    with pytest.raises(InputError, match=name):
        source_of(tmp_path / path)


@pytest.mark.parametrize("path", ["", "*"])
def test_no_file_that_may_hold_rows_is_skipped_in_silence(path, tmp_path, caplog):
    parts = ["tx.csv", "tx.csv.2024-03-01", "tx.CSV-20240302", "tx.2024-03-03", "_day=1/tx.csv"]
    doubtful = ["_late.csv", "tx.csv.bak", "tx.export"]
    for name in [*parts, *doubtful, "README.md", "tx.csv.md5", "_SUCCESS", "~$tx.xlsx"]:
        write(tmp_path / name, "id,y\n1,0\n")
    assert {file.url for file in source_of(tmp_path / path).files} == {
        str(tmp_path / name) for name in parts
    }
    assert f": {', '.join(doubtful)}. " in caplog.text
    write(tmp_path / "tx.avro", "Obj")
    with pytest.raises(InputError, match="tx.avro may hold rows"):
        source_of(tmp_path / path)
