"""A delivery that was cut short stops the job, and a whole file needs no last line end."""

import bz2
import csv
import gzip
import lzma

import pyarrow as pa
import pytest

import stacking
from stacking.errors import TryLater
from tests.conftest import QUICK, train_on
from tests.support.reading import batches_of, opened, purchases, write
from tests.tables.test_files_as_saved import zipped

FRAME = purchases(300).assign(price=lambda frame: frame.amount.map("{:.2f}".format))


def ending_in(column, **options):
    frame = FRAME[[*FRAME.columns.drop(column), column]]
    return frame.to_csv(index=False, **options).rstrip("\r\n")


def rows_in(path, **formats):
    return sum(map(len, batches_of(opened(path, **formats))))


@pytest.mark.parametrize(
    ("column", "encoding", "options"),
    [
        ("y", "utf-8", {}),
        ("price", "utf-8", {"lineterminator": "\r\n"}),
        ("city", "utf-8", {"sep": ";"}),
        ("day", "utf-16", {"sep": "\t"}),
        ("amount", "utf-8", {"quoting": csv.QUOTE_ALL}),
    ],
)
def test_every_cut_in_the_last_line_is_seen(column, encoding, options, tmp_path):
    text = ending_in(column, **options)
    content = text.encode(encoding)
    line_start = len(text[: text.rindex("\n") + 2].encode(encoding))
    for size in range(line_start, len(content)):
        with pytest.raises(TryLater, match="table.csv is cut short"):
            rows_in(write(tmp_path / "table.csv", content[:size]))


@pytest.mark.parametrize("column", FRAME.columns)
def test_a_whole_file_needs_no_last_line_end(column, tmp_path):
    lines = ending_in(column).split("\n")
    for rows in (3, *range(290, 301)):
        assert rows_in(write(tmp_path / "table.csv", "\n".join(lines[: rows + 1]))) == rows


@pytest.mark.parametrize("ending", ["\n,,,,,,,,", "\n  ", "\n\x1a", "\x1a", "\nTotal,5,,,,,,,"])
def test_what_spreadsheets_leave_at_the_end_is_no_cut(ending, tmp_path):
    assert rows_in(write(tmp_path / "table.csv", ending_in("y") + ending)) == 300


@pytest.mark.parametrize("size", [1, 100, 299])
def test_a_cut_is_seen_however_the_file_is_partitioned(size, tmp_path):
    for lost in (1, 20):
        with pytest.raises(TryLater, match="cut short"):
            rows_in(write(tmp_path / "table.csv", ending_in("price")[:-lost]), partition_rows=size)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("last_line", ["1,Zü", "Zü"])
def test_half_a_character_ends_a_large_file(last_line, encoding, tmp_path):
    content = ("n,city\n" + "1,Zürich\n" * 120_000 + last_line).encode(encoding)[:-1]
    with pytest.raises(TryLater, match="middle of a character"):
        rows_in(write(tmp_path / "table.csv", content))


PACKERS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zip": lambda content: zipped(table=content),
    "zstd": lambda content: pa.compress(content, "zstd", asbytes=True),
}


@pytest.mark.parametrize("packer", PACKERS)
def test_a_compressed_file_is_cut_before_or_after_packing(packer, tmp_path):
    content = ending_in("price").encode()
    packed = PACKERS[packer](content)
    assert rows_in(write(tmp_path / "table.csv", packed)) == 300
    cuts = [packed[:size] for size in (10, len(packed) // 2, -9, -4, -1)]
    for cut in (*cuts, PACKERS[packer](content[:-1])):
        with pytest.raises(TryLater, match="cut short"):
            rows_in(write(tmp_path / "table.csv", cut))


def test_a_cut_stops_scoring_and_training(tmp_path):
    train_on(FRAME, tmp_path, id="id")
    night = write(tmp_path / "night.csv", ending_in("price")[:-20])
    with pytest.raises(TryLater, match="cut short") as stopped:
        stacking.score(tmp_path / "model", night, tmp_path / "scores")
    assert stopped.value.exit_status == 75
    assert not list(tmp_path.glob("scores/*.parquet"))
    with pytest.raises(TryLater, match="cut short"):
        stacking.train(night, "y", tmp_path / "other", recipe=QUICK)
