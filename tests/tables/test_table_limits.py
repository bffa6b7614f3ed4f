"""Input past a stated limit is refused before the work that it would cause."""

import gzip

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stacking.errors import InputError
from stacking.tables import limits
from tests.support.reading import batches_of, column_file, opened, roles_of, write


def test_too_many_columns(tmp_path):
    names = [f"c{number}" for number in range(limits.MOST_COLUMNS + 1)]
    write(tmp_path / "wide.csv", ",".join(names) + "\n" + ",".join("1" * len(names)))
    pq.write_table(
        pa.table([pa.array([1])] * len(names), names),
        tmp_path / "wide.parquet",
        write_statistics=False,
    )
    for name in ("wide.csv", "wide.parquet"):
        with pytest.raises(InputError, match=f"{name} has 20,001 columns, and the limit is 20,000"):
            opened(tmp_path / name)


def test_too_long_a_row(tmp_path):
    fitting = column_file(tmp_path, ["a", "b", "x" * (limits.MOST_ROW_BYTES - 10), "c"])
    assert sum(map(len, batches_of(opened(fitting)))) == 4
    with pytest.raises(InputError, match="a row is over the limit of 4 MiB"):
        roles_of(column_file(tmp_path, ["a", "b", "x" * 2 * limits.MOST_ROW_BYTES, "c"]))


def test_too_long_a_header(tmp_path):
    with pytest.raises(InputError, match="the first line is over the limit of 1 MiB"):
        opened(write(tmp_path / "table.csv", "x" * 2 * limits.MOST_HEADER_BYTES))


@pytest.mark.parametrize("option", ["categorical", "feature"])
def test_too_many_categories(option, tmp_path):
    numbers = np.arange(limits.MOST_CATEGORIES + 1)
    codes = numbers + 2**62  # too long to be measurements
    pq.write_table(pa.table({"v": codes, "y": numbers % 2}), tmp_path / "table.parquet")
    with pytest.raises(InputError, match="Column 'v' has over 1,000,000 categories"):
        roles_of(tmp_path / "table.parquet", **{option: "v"})


def test_too_many_classes(tmp_path):
    labels = [f"class {number}" for number in range(limits.MOST_CLASSES + 1)]
    assert len(roles_of(column_file(tmp_path, labels[1:]), "v").schema.classes) == 200
    with pytest.raises(InputError, match="over 200 classes"):
        roles_of(column_file(tmp_path, labels), "v")


def test_too_much_from_a_compressed_file(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_EXPANDED", 2**21)
    path = write(
        tmp_path / "table.csv.gz", gzip.compress(b"v,y\n" + (b"0" * 999 + b",1\n") * 20_000)
    )
    with pytest.raises(InputError, match="expands to over 500 times its size"):
        batches_of(opened(path))
