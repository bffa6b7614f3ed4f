"""No row is lost, repeated or renamed on its way from a file to the scores."""

import csv
import io
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stacking
from stacking.errors import CheckFailed, InputError
from tests.conftest import QUICK, train_on
from tests.support.reading import batches_of, opened, purchases, write

FRAME = purchases(300)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    train_on(FRAME, folder := tmp_path_factory.mktemp("purchases"), id="id")
    return folder / "model"


def rows_of(table):
    return [list(row.values()) for batch in batches_of(table) for row in batch.table.to_pylist()]


@given(
    notes=st.lists(st.text('ab,"\r\né', max_size=6), min_size=1, max_size=12),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    size=st.integers(1, 5),
)
def test_csv_is_cut_at_row_ends(notes, line_end, size, tmp_path_factory):
    rows = [[str(number), f"<{note}>"] for number, note in enumerate(notes)]
    csv.writer(buffer := io.StringIO(), lineterminator=line_end, quoting=csv.QUOTE_ALL).writerows(
        [["n", "note"], *rows]
    )
    path = write(
        tmp_path_factory.mktemp("cut") / "table.csv", f"\ufeffTítle{line_end}{buffer.getvalue()}"
    )
    table = opened(path, delimiter=",", encoding="utf-8", partition_rows=size)
    assert rows_of(table) == rows
    assert [len(batch) for batch in batches_of(table)] == [
        len(rows[at : at + size]) for at in range(0, len(rows), size)
    ]


def test_a_large_csv_file_is_cut_at_row_ends_unasked(tmp_path):
    note = "two\nlines, " + "x" * 1000
    path = write(
        tmp_path / "table.csv",
        "n,note\n" + "".join(f'{number},"{note}"\n' for number in range(9000)),
    )
    pieces = opened(path).partitions[0].pieces[0].split(cells=1, rows=None, parts=1)
    batches = [batch for piece in pieces for batch in piece.read({"n": "n"}, 1000)]
    assert len(pieces) == 3
    assert [cell for batch in batches for cell in batch.column("n").to_pylist()] == list(
        map(str, range(9000))
    )
    assert batches[-1].locate(len(batches[-1]) - 1)[1] == 9000


@pytest.mark.parametrize("size", [None, 1, 4])
def test_a_row_has_one_number_however_the_file_is_cut(size, tmp_path):
    path = write(
        tmp_path / "table.csv",
        "Title\n\nn,a,b\n1,x,x\nshort\n\n3,x,x\n,,\n5,x,x\n6,x,x\n7,x,x,x\n8,x,x\n",
    )
    batches = batches_of(opened(path, partition_rows=size))
    assert [batch.locate(row)[1] for batch in batches for row in range(len(batch))] == [
        1,
        3,
        5,
        6,
        8,
    ]
    assert [row.text for batch in batches for row in batch.broken] == ["short", "7,x,x,x"]


@pytest.mark.parametrize(
    "rest", ['3,"c,z\n4,d,z\n', '3,c,"z\n4,d,z\n', '3,"c,z\n4,d,z\n5,"e",z\n6,f,z\n']
)
def test_an_open_quote_does_not_swallow_rows(rest, tmp_path):
    with pytest.raises(InputError, match="quote is never closed"):
        rows_of(
            opened(write(tmp_path / "table.csv", f"n,a,b\n1,a,z\n2,b,z\n{rest}"), delimiter=",")
        )


@pytest.mark.parametrize("size", [None, 1])
def test_a_last_row_of_totals_is_no_case(size, tmp_path):
    path = write(tmp_path / "table.csv", "part,city,n\nTotal,,1\nb,Oslo,2\nTotal:,,3\n")
    assert rows_of(table := opened(path, partition_rows=size)) == [
        ["Total", None, "1"],
        ["b", "Oslo", "2"],
    ]
    assert [row.text for batch in batches_of(table) for row in batch.broken] == ["Total:,,3"]


@pytest.mark.parametrize("content", ["a,b", "a,b\n", "a,b\r\n\r\n,\r\n"])
def test_a_header_alone_is_a_table_with_no_rows(content, tmp_path):
    table = opened(write(tmp_path / "table.csv", content))
    assert (table.schema.names, rows_of(table)) == (["a", "b"], [])


def test_ten_thousand_tiny_files_are_read_in_order_by_few_tasks(tmp_path):
    contents = [pd.DataFrame({"n": [number]}).to_parquet() for number in range(7)]
    for number in range(10_000):
        (tmp_path / f"part-{number}.parquet").write_bytes(contents[number % 7])
    table = opened(tmp_path)
    assert len(table.partitions) < 50
    assert rows_of(table) == [[number % 7] for number in range(10_000)]


def test_csv_files_with_one_header_are_sniffed_once(tmp_path, monkeypatch):
    import duckdb

    calls = []
    connect = duckdb.connect
    monkeypatch.setattr(duckdb, "connect", lambda **options: calls.append(1) or connect(**options))
    for number in range(30):
        write(tmp_path / f"{number}.csv", f"n;a\n{number};x\n")
    write(tmp_path / "30.csv", "a,n\nx,30\n")
    assert rows_of(opened(tmp_path)) == [[str(number), "x"] for number in range(31)]
    assert len(calls) == 2


@pytest.mark.parametrize(
    "ids",
    [
        pa.array(["007", "7", "1e5", "NA", "1234567890123456789", "1234567890123456788"]),
        pa.array([2**63 - 1, 2**63 - 2, None]),
        pa.array([uuid.UUID(int=2**127 + number).bytes for number in range(3)], pa.uuid()),
    ],
)
def test_ids_survive_exactly(ids, model, tmp_path):
    table = pa.table(FRAME[: len(ids)]).set_column(0, "id", ids)
    if ids.type == pa.string():
        write(tmp_path / "night", table.to_pandas().to_csv(index=False))
    else:
        pq.write_table(table, tmp_path / "night")
    result = stacking.score(model, tmp_path / "night", tmp_path / "scores")
    assert pq.read_table(tmp_path / "scores")["id"].to_pylist() == ids.to_pylist()
    assert result["rows"]["duplicate_ids"] == (ids.type == pa.string())  # 007 is 7


def test_a_long_id_is_not_rounded_to_suit_another_file(tmp_path):
    pq.write_table(pa.table({"id": [2**62 + 1]}), tmp_path / "1.parquet")
    pq.write_table(pa.table({"id": [1.0]}), tmp_path / "2.parquet")
    with pytest.raises(InputError, match="1.parquet: column 'id' holds int64"):
        rows_of(opened(tmp_path))


def night_with_two_bad_rows(folder):
    frame = FRAME.astype({"amount": object})
    frame.loc[200, "amount"] = "lots"
    return write(
        folder / "night.csv", frame.to_csv(index=False).replace("\n00100,", "\n00100,extra,")
    )


def test_unreadable_rows_are_set_aside_with_their_reasons(model, tmp_path):
    result = stacking.score(model, night_with_two_bad_rows(tmp_path), tmp_path / "scores")
    assert [result["rows"][name] for name in ("read", "scored", "rejected")] == [300, 298, 2]
    assert pd.read_parquet(tmp_path / "scores").id.tolist() == FRAME.id.drop([100, 200]).tolist()
    rejected = pd.read_parquet(tmp_path / "scores/_rejected.parquet").set_index("reason")
    assert rejected.loc[
        "column 'amount' has 'lots', which is not a number", ["row", "id"]
    ].tolist() == [201, "00200"]
    assert rejected.loc["9 cells where the header has 8", "line"].startswith("00100,extra,")


def test_too_many_unreadable_rows_stop_the_job(model, tmp_path):
    with pytest.raises(CheckFailed, match="2 of 300 rows cannot be read"):
        stacking.score(
            model, night_with_two_bad_rows(tmp_path), tmp_path / "scores", max_rejected=0.005
        )
    assert not list(tmp_path.glob("scores/*.parquet"))


def test_training_refuses_a_broken_row(tmp_path):
    with pytest.raises(InputError, match="night.csv: the line '00100,extra.*9 cells"):
        stacking.train(night_with_two_bad_rows(tmp_path), "y", tmp_path / "model", recipe=QUICK)


def test_a_missing_column_stops_scoring(model, tmp_path):
    night = write(tmp_path / "night.csv", FRAME.rename(columns={"amount": "amounts"}).to_csv())
    with pytest.raises(
        InputError, match="night.csv has no column 'amount'. Did you mean 'amounts'"
    ):
        stacking.score(model, night, tmp_path / "scores")


def test_unseen_categories_and_repeated_ids_are_scored_and_counted(model, tmp_path):
    night = pd.concat([FRAME, FRAME[:4].assign(city="Oslo")]).assign(extra="?")
    result = stacking.score(
        model, write(tmp_path / "night.csv", night.to_csv()), tmp_path / "scores", partition_rows=99
    )
    assert (result["rows"]["scored"], result["rows"]["duplicate_ids"], result["unseen"]) == (
        304,
        4,
        {"city": 4},
    )


def test_kept_columns_overwrite_nothing(model, tmp_path):
    night = write(tmp_path / "night.parquet", FRAME.assign(score=-1, date="then").to_parquet())
    stacking.score(model, night, tmp_path / "scores", keep=["score", "date"])
    scores = pd.read_parquet(tmp_path / "scores")
    assert scores.score.between(0, 1).all()
    assert (set(scores.input_score), set(scores.input_date)) == ({-1}, {"then"})


def test_rows_with_no_label_are_counted_and_left_out(tmp_path):
    frame = pd.concat([FRAME.assign(y=np.where(FRAME.index < 9, None, FRAME.y)), FRAME[-2:]])
    table = write(tmp_path / "train.csv", frame.to_csv(index=False, na_rep="NA"))
    result = stacking.train(table, "y", tmp_path / "model", recipe=QUICK, id="id", time="none")
    assert (result["rows"]["no_label"], result["rows"]["duplicate_ids"]) == (9, 2)
    assert (
        pd.read_parquet(tmp_path / "model/meta_train.parquet").id.tolist() == frame.id[9:].tolist()
    )
