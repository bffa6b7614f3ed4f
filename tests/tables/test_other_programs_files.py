"""Files from Spark, spreadsheets and Windows give the values that were saved in them."""

import csv
import shutil
from datetime import datetime
from decimal import Decimal
from hashlib import md5
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_equal

import stacking
from stacking.errors import InputError
from stacking.tables import limits
from stacking.tables.sources import source_of
from tests.conftest import QUICK
from tests.support.reading import as_trained, batches_of, opened, purchases, write
from tests.tables.rows import rows_of

SPARK = Path(__file__).parent / "spark"
FRAME = purchases()
FAR = datetime(9999, 12, 31, 23, 59, 59)


@pytest.mark.parametrize(
    ("name", "decimals"),
    [
        ("default.parquet", ["INT32", "INT64", "FIXED_LEN_BYTE_ARRAY"]),
        ("legacy.parquet", ["FIXED_LEN_BYTE_ARRAY"] * 3),
    ],
)
def test_parquet_that_spark_wrote(name, decimals):
    stored = [column.physical_type for column in pq.read_metadata(SPARK / name).schema]
    assert stored[1:6] == ["INT96", *decimals, "BYTE_ARRAY"]
    row = rows_of(SPARK / name)[6]
    assert row["valid_to"] == FAR
    assert row["small"] == row["medium"] == row["large"] == Decimal("6.25")
    assert row["city"] == "Zürich"
    assert row["digest"] == md5(b"6").digest()


def test_a_part_in_nanoseconds_does_not_wrap_the_far_dates_of_another(tmp_path):
    shutil.copy(SPARK / "default.parquet", tmp_path / "1.parquet")
    near = pq.read_table(SPARK / "default.parquet").slice(1, 1)
    pq.write_table(near, tmp_path / "2.parquet")
    assert rows_of(tmp_path)[0]["valid_to"] == FAR


def test_bytes_that_stop_being_text_are_refused(tmp_path):
    pq.write_table(pa.table({"city": [b"Bern"] * 2000 + [b"\xff"]}), tmp_path / "table.parquet")
    with pytest.raises(InputError, match="'city' starts as text"):
        rows_of(tmp_path)


@pytest.mark.parametrize("partition_rows", [None, 7])
def test_csv_that_spark_wrote(partition_rows):
    rows = rows_of(SPARK / "default.csv", partition_rows=partition_rows)
    assert [row["note"] for row in rows] == [
        row["note"] for row in rows_of(SPARK / "default.parquet")
    ]


@pytest.mark.parametrize("plain_rows", [0, 30_000])
def test_backslash_quotes_are_read_wherever_they_start(plain_rows, tmp_path):
    escaped = ['"55\\""', '"\\"a\\",\\"b\\""', '"a\\\\"', '"two\n\\"lines\\""', "\\N"]
    cells = ["plain " * 8 + "text"] * plain_rows + escaped
    lines = [f"{row},{cell},1\n" for row, cell in enumerate(cells)]
    path = write(tmp_path / "table.csv", "id,note,y\n" + "".join(lines))
    batches = batches_of(opened(path, partition_rows=plain_rows + 2))
    notes = [cell for batch in batches for cell in batch.column("note").to_pylist()]
    assert notes[plain_rows:] == ['55"', '"a","b"', "a\\", 'two\n"lines"', "\\N"]
    assert batches[-1].locate(len(batches[-1]) - 1)[1] == len(cells)


def test_a_backslash_before_a_standard_quote_stays(tmp_path):
    frame = pd.DataFrame({"path": ["C:\\", 'say \\"hi\\"', "D:\\a,b\\"], "y": ["0", "1", "0"]})
    path = write(tmp_path / "table.csv", frame.to_csv(index=False, quoting=csv.QUOTE_ALL))
    assert rows_of(path) == frame.to_dict("records")


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", "Málaga Logroño Madrid"),
        ("cp1252", "Orléans Besançon Nîmes Sète"),
        ("cp1252", "£5 £7"),
        ("cp1250", "Łódź Kraków Gdańsk Poznań"),
        ("cp1251", "Москва Казань"),
        ("cp1253", "Αθήνα Πάτρα"),
        ("cp1254", "İstanbul Eskişehir Muğla"),
        ("cp932", "東京 大阪 名古屋 さいたま"),
        ("cp949", "서울 부산 대구"),
        ("gb18030", "北京 上海 广州 深圳"),
    ],
)
def test_a_code_page_is_read_and_named(encoding, words, tmp_path, caplog):
    cities = words.split() * 50
    content = pd.DataFrame({"city": cities}).to_csv(index_label="id").encode(encoding)
    path = write(tmp_path / "table.csv", content)
    assert [row["city"] for row in rows_of(path, encoding=encoding)] == cities
    assert not caplog.text
    assert [row["city"] for row in rows_of(path)] == cities
    assert all(part in caplog.text for part in (encoding, cities[0], "--encoding"))


def test_the_header_is_the_line_that_has_the_target(tmp_path):
    codes = ",X1,X2,X3,X4,X5,X6,X7\n"
    path = write(tmp_path / "table.csv", codes + FRAME.to_csv(index=False))
    stacking.train(path, "y", tmp_path / "model", recipe=QUICK, id="id", checkpoints="none")
    write(path, codes + FRAME.to_csv(index=False).replace(",y\n", ",other\n"))
    stacking.score(tmp_path / "model", path, tmp_path / "scores")
    assert pd.read_parquet(tmp_path / "scores").id.tolist() == FRAME.id.tolist()
    assert [row["X7"] for row in rows_of(source_of(path).expecting(["X7"]))] == list(
        FRAME.y.astype(str)
    )


def test_a_row_that_holds_the_name_of_the_target_is_no_header(tmp_path):
    path = write(tmp_path / "table.csv", "km,label\n1,legit\n2,fraud\n3,legit\n")
    assert opened(source_of(path).expecting(["fraud"])).schema.names == ["km", "label"]


def save_workbook(path, **sheets):
    with pd.ExcelWriter(path) as writer:
        for name, frame in sheets.items():
            frame.to_excel(writer, sheet_name=name, index=False, startrow=3, startcol=2)
            if len(frame):
                writer.sheets[name]["C2"] = "Purchases, 2024"
    return path


@pytest.mark.parametrize(
    "formats", [{}, {"skip_rows": 3}, {"decimal": ","}, {"partition_rows": 50}]
)
def test_a_sheet_reads_as_the_same_table_in_parquet(formats, tmp_path):
    frame = FRAME.assign(km=(1001 + 2 * FRAME.index) / 1000)
    frame.to_parquet(tmp_path / "table.parquet")
    path = save_workbook(tmp_path / "table.xlsx", empty=pd.DataFrame(), rows=frame)
    assert_equal(
        as_trained(path, id="id", **formats), as_trained(tmp_path / "table.parquet", id="id")
    )


def test_one_of_several_sheets_must_be_named(tmp_path):
    path = save_workbook(tmp_path / "table.xlsx", March=FRAME[:5], April=FRAME[:9])
    with pytest.raises(InputError, match="March, April.*--sheet"):
        opened(path)
    with pytest.raises(InputError, match="Did you mean 'April'"):
        opened(path, sheet="Apirl")
    assert len(rows_of(path, sheet="april")) == 9


def test_the_only_sheet_that_has_the_target_is_read_and_named(tmp_path, caplog):
    notes = pd.DataFrame({"Read me": ["Exported on Monday"]})
    source = source_of(save_workbook(tmp_path / "table.xlsx", Notes=notes, April=FRAME[:9]))
    assert len(rows_of(source.expecting(["y"]))) == 9
    assert "its sheet 'April'" in caplog.text


def test_a_sheet_over_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MOST_SHEET_CELLS", 1000)
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["Z100"] = 1
    workbook.save(tmp_path / "table.xlsx")
    with pytest.raises(InputError, match="spans 100 rows and 26 columns"):
        opened(tmp_path / "table.xlsx")
