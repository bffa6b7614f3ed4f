"""However a table was saved, jobs see the same values, or name the flag that settles a doubt."""

import bz2
import codecs
import csv
import gzip
import io
import lzma
import zipfile
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal, assert_equal

import stacking
from stacking.errors import InputError
from tests.conftest import QUICK
from tests.support.reading import (
    as_scored,
    as_trained,
    batches_of,
    column_file,
    opened,
    purchases,
    roles_of,
    write,
)

FRAME = purchases()


def text(frame=FRAME, **options):
    return frame.to_csv(index=False, **options)


def spelt(column, spell, **options):
    return text(FRAME.assign(**{column: FRAME[column].map(spell)}), **options)


def zipped(**members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def german(number):
    return f"{number:,}".translate(str.maketrans(".,", ",."))


SAVED = {
    "commas": text(),
    "semicolons": text(sep=";"),
    "tabs": text(sep="\t"),
    "pipes": text(sep="|"),
    "all quoted": text(quoting=csv.QUOTE_ALL),
    "decimal commas": text(sep=";", decimal=","),
    "quoted decimal commas": text(decimal=","),
    "thousands commas": spelt("amount", "{:,.2f}".format),
    "thousands points": spelt("items", german, sep=";", decimal=","),
    "thousands spaces": spelt("items", lambda items: f"{items:,}".replace(",", "\u202f")),
    "currency": spelt("amount", "${:,.2f}".format),
    "accounting": spelt("items", lambda items: f"({-items})" if items < 0 else items),
    "BOM": text().encode("utf-8-sig"),
    "UTF-16": text(sep="\t", lineterminator="\r\n").encode("utf-16"),
    "UTF-16 big-endian": codecs.BOM_UTF16_BE + text().encode("utf-16-be"),
    "Windows code page": text().encode("cp1252"),
    "CRLF": text(lineterminator="\r\n"),
    "CR": text(lineterminator="\r"),
    "no last line end": text().rstrip(),
    "title": "Purchases, 2024\n\n" + text(),
    "padded title": "Purchases;;;;;;;\n;;;;;;;\n" + text(sep=";"),
    "title over decimal commas": "Purchases, 2024\n" + text(sep=";", decimal=","),
    "sep line": "sep=;\n" + text(sep=";"),
    "empty rows": text().replace("\n0005", "\n\n,,,,,,,\n  \n0005") + ",,,,,,,\n\n",
    "padded cells": text(sep=";", quoting=csv.QUOTE_NONE, quotechar=None).replace(";", " ; "),
    "trailing delimiters": text().replace("\n", ",\n").replace(",\n", "\n", 1),
    "upper case": text().upper(),
    "padded names": text(FRAME.rename(columns=" {} ".format)),
    "pandas index": FRAME.to_csv(),
    "gzip": gzip.compress(text().encode()),
    "bzip2": bz2.compress(text().encode()),
    "xz": lzma.compress(text().encode()),
    "zip": zipped(table=text()),
    "zstd": pa.compress(text().encode(), "zstd", asbytes=True),
    **{
        f"missing as {word}": text(na_rep=word)
        for word in ("NA", "#N/A", "null", "?", " ", "None", "\\N", "-")
    },
    "yes and no": spelt("online", {True: "Yes", False: "no"}.get),
    "ones and zeros": spelt("online", int),
    "labels as words": spelt("y", {1: "TRUE", 0: "FALSE"}.get),
    "labels as floats": spelt("y", float, sep=";", decimal=","),
    **{
        f"dates as {style}": text(date_format=style)
        for style in (
            *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%Y/%m/%d", "%Y%m%d", "%d-%b-%y", "%B %d, %Y"),
            *("%Y-%m-%dT%H:%M:%SZ", "%m/%d/%Y %I:%M %p", "%Y-%m-%d 02:00:00+02:00"),
        )
    },
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    FRAME.to_parquet(path := tmp_path_factory.mktemp("clean") / "table.parquet")
    return roles_of(path, id="id").schema, as_trained(path, id="id")


def assert_reads_as(clean, path, **formats):
    schema, trained = clean
    assert_equal(as_trained(path, id="id", **formats), trained)
    scored = as_scored(schema, path, **formats)
    assert (scored.unreadable, scored.unseen) == ([], 0)
    assert_array_equal(scored.x, trained[1])


def test_the_clean_table_is_read_as_it_was_made(clean):
    features, x, y = clean[1]
    names = ["amount", "items", "km", "city", "online", "day (weekday)", "day (day)"]
    assert [name for name, _ in features] == names
    assert_array_equal(x[[0, 1, 2, 4]], FRAME[["amount", "items", "km", "online"]].astype(float).T)
    assert_array_equal(np.array(features[3][1])[x[3].astype(int)], FRAME.city.str.lower())
    assert_array_equal(x[5:7], [FRAME.day.dt.day_of_week, FRAME.day.dt.day])
    assert_array_equal(y, FRAME.y)


@pytest.mark.parametrize("trait", SAVED)
def test_a_csv_file_reads_as_the_clean_table(trait, clean, tmp_path):
    assert_reads_as(clean, write(tmp_path / "table.csv", SAVED[trait]))


def with_nullable_types(path):
    FRAME.convert_dtypes().astype({"city": "category"}).to_parquet(path)


def with_decimals(path):
    FRAME.assign(amount=[Decimal(f"{amount:.2f}") for amount in FRAME.amount]).to_parquet(path)


def with_a_time_zone(path):
    FRAME.assign(day=FRAME.day.dt.tz_localize("UTC").dt.tz_convert("Asia/Seoul")).to_parquet(path)


def with_an_index(path):
    FRAME.set_index(["id", pd.Index(np.arange(len(FRAME)) * 7 % 11)]).to_parquet(path)


def from_duckdb(path):
    duckdb.from_df(FRAME).project(
        "* REPLACE (day::DATE AS day, amount::DECIMAL(18, 2) AS amount)"
    ).to_parquet(str(path))


def as_spark_parts(path):
    write(path / "_SUCCESS", "")
    write(path / ".part-2.crc", "crc")
    first = pa.table(FRAME[:50].astype({"items": "int16"}))
    pq.write_table(first, path / "part-2.snappy.parquet", use_deprecated_int96_timestamps=True)
    FRAME[50:50].to_parquet(path / "part-9.snappy.parquet")
    FRAME[50:].iloc[:, ::-1].rename(columns=str.upper).to_parquet(path / "part-10.parquet.gzip")


def beside_csv(path):
    write(path / "2.csv", text(FRAME[50:].iloc[:, ::-1]))
    FRAME[:50].to_parquet(path / "1.parquet")


@pytest.mark.parametrize(
    "save",
    [
        with_nullable_types,
        with_decimals,
        with_a_time_zone,
        with_an_index,
        from_duckdb,
        as_spark_parts,
        beside_csv,
    ],
)
def test_parquet_reads_as_the_clean_table(save, clean, tmp_path):
    save(tmp_path / "table")
    assert_reads_as(clean, tmp_path / "table")


def test_hive_keys_are_columns_even_the_label(tmp_path):
    frame = FRAME.assign(city=FRAME.city.where(FRAME.index % 9 > 0))
    frame.to_parquet(tmp_path / "hive", partition_cols=["y", "city"])
    order = [
        cell
        for batch in batches_of(opened(tmp_path / "hive"))
        for cell in batch.column("id").to_pylist()
    ]
    frame.set_index("id").loc[order].to_parquet(tmp_path / "flat")
    schema = roles_of(tmp_path / "flat", id="id").schema
    assert_array_equal(
        as_scored(schema, tmp_path / "hive").x, as_scored(schema, tmp_path / "flat").x
    )
    labels = [
        cell
        for batch in batches_of(opened(tmp_path / "hive"), ["y"])
        for cell in batch.column("y").to_pylist()
    ]
    assert labels == sorted(frame.y.astype(str))


def test_an_index_that_pandas_keeps_in_the_metadata_is_a_column(tmp_path):
    FRAME.set_axis(pd.RangeIndex(10, 250, 2, name="key")).to_parquet(tmp_path / "table")
    batches = batches_of(opened(tmp_path / "table", partition_rows=50), ["key"])
    assert [cell for batch in batches for cell in batch.column("key").to_pylist()] == list(
        range(10, 250, 2)
    )


DOUBTFUL = {
    "--no-header": (text(header=False), {}),
    "--encoding": (text().encode("utf-16-le"), {"encoding": "utf-16-le"}),
    "--skip-rows": ("From,Jan,to,Dec,all\n" + text(), {"skip_rows": 1}),
}


@pytest.mark.parametrize("flag", DOUBTFUL)
def test_a_doubtful_file_names_the_flag_that_settles_it(flag, clean, tmp_path):
    content, formats = DOUBTFUL[flag]
    with pytest.raises(InputError, match=flag):
        opened(path := write(tmp_path / "table.csv", content))
    if formats:
        assert_reads_as(clean, path, **formats)


def test_a_file_of_words_with_no_header_is_not_given_one(tmp_path):
    with pytest.raises(InputError, match="--no-header"):
        opened(
            write(
                tmp_path / "table.csv",
                "red,round,yes\ngreen,long,no\nred,long,yes\ngreen,round,no\n",
            )
        )


def test_utf_8_is_not_taken_for_a_code_page(tmp_path):
    assert (
        batches_of(opened(write(tmp_path / "table.csv", "id,city,y\n0,é,1\n1,é,1\n2,é,1\n")))[0]
        .column("city")[0]
        .as_py()
        == "é"
    )


def test_a_model_remembers_the_flags_of_its_training(tmp_path):
    content = "Москва:1.500:-999:1\nКазань:2.500:7:0\nКазань:3.500:8:0\n"
    flags = {
        "header": False,
        "delimiter": ":",
        "encoding": "cp1251",
        "decimal": ",",
        "missing": "-999",
    }
    schema = roles_of(
        write(tmp_path / "train.csv", content.encode("cp1251")), "column4", **flags
    ).schema
    night = write(tmp_path / "night.csv", content.splitlines()[0].encode("cp1251"))
    assert_array_equal(as_scored(schema, night).x.T, [[1, 1500, np.nan]])


def test_the_decimal_mark_of_training_is_not_assumed_for_another_program(tmp_path):
    schema = roles_of(column_file(tmp_path, [1.5, 2.25, 3], delimiter=",")).schema
    with pytest.raises(InputError, match="'1.889'.*--decimal"):
        as_scored(schema, column_file(tmp_path, ["1.889", 12], "night.csv", delimiter=";"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "book.xlsx",
            zipped(**{"[Content_Types].xml": "", "xl/workbook.xml": ""}),
            "as a workbook.*Save the sheet as CSV",
        ),
        ("book.xls", b"\xd0\xcf\x11\xe0" + bytes(100), "as a workbook.*Save the sheet as CSV"),
        ("two.zip", zipped(first=text(), second=text()), "holds 2 files"),
        ("short.csv.gz", gzip.compress(text().encode())[:-200], "cut short"),
        ("short.parquet", FRAME.to_parquet()[:-200], "cut short"),
        ("twice.csv", "a,a,y\n1,2,0\n", "two columns named 'a'"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_what_is_no_table_is_refused_by_name(name, content, message, tmp_path):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        roles_of(write(tmp_path / name, content))


def test_a_part_with_no_bytes_is_not_passed_over(tmp_path):
    write(tmp_path / "1.parquet", FRAME.to_parquet())
    write(tmp_path / "2.parquet", "")
    with pytest.raises(InputError, match="2.parquet has no bytes"):
        opened(tmp_path)


def test_a_name_that_fits_two_columns_is_refused(clean, tmp_path):
    both = FRAME.rename(columns={"km": "KM"}).assign(Km=1)
    with pytest.raises(InputError, match="both 'KM' and 'Km'"):
        as_scored(clean[0], write(tmp_path / "table.csv", text(both)))


def test_models_and_scores_are_the_same_in_either_format(tmp_path):
    files = [write(tmp_path / "table.parquet", FRAME.to_parquet())]
    files += [
        write(
            tmp_path / "table.csv",
            text(sep=";", decimal=",", date_format="%d.%m.%Y").encode("cp1252"),
        )
    ]
    scores = []
    for trained, scored in (files, files[::-1]):
        stacking.train(trained, "y", tmp_path / "model", recipe=QUICK, id="id", checkpoints="none")
        stacking.score(tmp_path / "model", scored, out := tmp_path / f"scores-{scored.suffix[1:]}")
        scores.append(pd.read_parquet(out))
    pd.testing.assert_frame_equal(*scores, check_exact=True)
    assert scores[0].id.tolist() == FRAME.id.tolist()
    assert scores[0].score.nunique() > 100


def test_bank_as_published(data, tmp_path):
    stacking.train(table := data / "as_saved/bank.csv", "y", tmp_path / "model", recipe=QUICK)
    stacking.score(tmp_path / "model", table, tmp_path / "scores")
    assert set(pd.read_parquet(tmp_path / "scores").prediction) == {"yes", "no"}
    labels = as_trained(table)[2]
    assert (len(labels), labels.sum()) == (3432, 379)


def test_telco_as_published(data):
    roles = roles_of(table := data / "as_saved/telco.csv", "Churn")
    assert (roles.rows, list(roles.left_out)) == (7043, ["customerID"])
    assert (roles.schema.features[-1].column, roles.schema.features[-1].kind) == (
        "TotalCharges",
        "number",
    )
    assert np.isnan(as_scored(roles.schema, table).x[-1]).sum() == 11


def test_creditcard_as_published(data):
    _, x, labels = as_trained(data / "as_saved/creditcard.csv", target="Class", feature="Time")
    assert (len(labels), labels.sum()) == (1545, 124)
    assert 1e5 in x[0]


def test_adult_as_published(data):
    with pytest.raises(InputError, match="no header"):
        opened(table := data / "as_saved/adult.csv")
    features, x, labels = as_trained(table, target="column15", header=False)
    assert (len(labels), labels.sum()) == (3000, 734)
    assert features[1][1][0] == "private"
    assert np.isnan(x[1]).any()
