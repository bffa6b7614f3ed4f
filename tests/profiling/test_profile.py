"""A profile's figures equal those of pandas and NumPy, however the table is cut."""

import json

import numpy as np
import pandas as pd
import pytest

from stacking import InputError
from stacking.jobs import profile
from stacking.profiling.findings import MOST_REFUSED
from stacking.profiling.job import MOST_CORRELATED, MOST_DRAWN, MOST_MEASURED
from stacking.steps.outliers import fences
from stacking.tables.files import FilePartition
from tests.conftest import command

NUMBERS = ["amount", "gappy", "visits", "far"]


@pytest.fixture(scope="module")
def frame():
    random, rows = np.random.default_rng(0), 1500
    is_fraud = random.random(rows) < 0.1
    return pd.DataFrame(
        {
            "amount": random.lognormal(3 + is_fraud, 1),
            "gappy": np.where(random.random(rows) < 0.3, np.nan, random.normal(-1.0 * is_fraud)),
            "visits": random.poisson(2, rows),
            "far": 1e9 + random.normal(size=rows),  # plain sums of squares would lose its spread
            "shop": random.choice(
                np.array(["Fuel", "Food", "Travel", None]), rows, p=[0.5, 0.3, 0.15, 0.05]
            ),
            "y": np.where(is_fraud, "fraud", "fine"),
        }
    )


def profile_of(frame, folder, target=None, file="table.parquet", **options):
    (frame.to_csv if file.endswith(".csv") else frame.to_parquet)(folder / file, index=False)
    result = profile(folder / file, target, out=folder / "profile.html", **options)
    json.dumps(result, allow_nan=False)
    return result, {each["name"]: each for each in result["columns"]}


def found(result, kind):
    return {each["column"]: each for each in result["findings"] if each["kind"] == kind}


@pytest.mark.parametrize(
    ("file", "partition_rows"), [("t.parquet", None), ("t.parquet", 97), ("t.csv", 400)]
)
def test_figures_equal_those_of_pandas(frame, tmp_path, file, partition_rows):
    result, columns = profile_of(frame, tmp_path, "y", file, partition_rows=partition_rows)
    assert result["rows"] == len(frame)
    assert [(each["label"], each["rows"]) for each in result["classes"]] == list(
        frame.y.value_counts().items()
    )
    assert {name: each["missing"] for name, each in columns.items()} == frame.isna().sum().to_dict()
    assert not result["findings"]
    for name in NUMBERS:
        own, values = columns[name], frame[name]
        figures = [own[key] for key in ("mean", "deviation", "low", "high")]
        np.testing.assert_allclose(figures, values.agg(["mean", "std", "min", "max"]), rtol=1e-7)
        for share, value in own["quantiles"].items():
            assert value == pytest.approx(values.quantile(float(share)), rel=1e-14)
        for label, group in zip(result["groups"], own["groups"], strict=True):
            part = values[frame.y == label].dropna()
            low, high = np.ravel(fences(np.quantile(part, [[0.25, 0.75]]), 1.5))
            np.testing.assert_allclose(
                group["quartiles"], part.quantile([0.25, 0.5, 0.75]), rtol=1e-14
            )
            np.testing.assert_allclose(group["fences"], [low, high], rtol=1e-12)
            assert group["outside"] == (~part.between(low, high)).sum()
            assert group["counts"] == np.histogram(part, own["edges"])[0].tolist()
    shops = pd.crosstab(frame.y, frame.shop).loc[result["groups"], ["Fuel", "Food", "Travel"]]
    assert [group["counts"] for group in columns["shop"]["groups"]] == shops.to_numpy().tolist()
    expected = frame.assign(**{"y = fraud": frame.y == "fraud"})[
        result["correlation"]["columns"]
    ].corr()
    assert len(expected) == 5
    np.testing.assert_allclose(result["correlation"]["matrix"], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("target", "classes"), [(None, 0), ("amount", 0), ("shop", 3), ("visits", 9)]
)
def test_any_kind_of_target(frame, tmp_path, target, classes):
    result, columns = profile_of(
        frame.assign(visits=frame.visits.clip(upper=7) + (frame.index == 0) * 9), tmp_path, target
    )
    assert len(result["classes"]) == classes
    assert len(columns["gappy"]["groups"]) == min(max(classes, 1), 8)
    assert list(found(result, "no label")) == ["shop"] * (target == "shop")


def test_sentinels_are_told_from_ordinary_ends(tmp_path):
    random, rows = np.random.default_rng(1), np.arange(600)
    table = pd.DataFrame(
        {
            "country": np.where(rows % 150, random.integers(0, 200, 600), -999999),
            "days": np.where(rows % 10, 999, random.integers(0, 27, 600)),
            "age": np.where(rows % 20, random.integers(18, 90, 600), -1),
            "year": np.where(rows % 50, random.integers(1950, 2005, 600), 0),
            "hours": rows % 99 + 1,
            "sign": rows % 3 - 1,
            "tail": random.lognormal(0, 3, 600),
            "sparse": np.where(rows % 7, 0, random.lognormal(5, 1, 600)),
        }
    )
    result, _ = profile_of(table, tmp_path, partition_rows=70)
    suspects = {
        name: (each["value"], each["rows"]) for name, each in found(result, "sentinel").items()
    }
    assert suspects == {
        "country": (-999999, 4),
        "days": (999, 540),
        "age": (-1, 30),
        "year": (0, 12),
    }
    result, columns = profile_of(table, tmp_path, missing="-999999")
    assert "country" not in found(result, "sentinel") and columns["country"]["missing"] == 4


def test_columns_that_training_refuses_are_findings(frame, tmp_path):
    table = frame.assign(
        price=frame.amount.astype(str).mask(frame.index == 7, "oops"),
        opened=["01/02/2024", "03/04/2024"] * 750,
    )
    result, columns = profile_of(table, tmp_path, "y", "t.csv")
    refused = found(result, "refused")
    assert "row 8" in refused["price"]["finding"] and "--date-order" in refused["opened"]["finding"]
    assert columns["amount"]["mean"] == pytest.approx(frame.amount.mean())
    with pytest.raises(InputError, match="oops"):
        profile_of(table, tmp_path, "price", "t.csv")
    with pytest.raises(InputError, match="oops"):
        profile_of(
            frame[:50].assign(**{f"p{n}": table.price for n in range(MOST_REFUSED + 1)}), tmp_path
        )


def test_degenerate_columns_and_tables(tmp_path):
    table = pd.DataFrame(
        {
            "empty": np.nan,
            "same": 3,
            "ratio": [np.inf, 1, 2, 3] * 5,
            "huge": [1e300, -1e300, 0, 1] * 5,
            "one_class": [np.nan, 1.5, np.nan, 2.5] * 5,
            "lists": [[1]] * 20,
            "day": pd.date_range("2025-01-01", periods=20),
            "y": [0, 1] * 10,
        }
    )
    result, columns = profile_of(table, tmp_path, "y")
    assert set(found(result, "left out")) == {"empty", "same", "lists"}
    assert list(found(result, "infinite")) == ["ratio"] and columns["ratio"]["high"] == 3
    assert columns["day"]["high"] == "2025-01-20 00:00:00"
    for part in (table[:1], table[["day"]], table[["y"]].astype(str) + "x"):
        assert profile_of(part, tmp_path)[0]["rows"] == len(part)
    with pytest.raises(InputError, match="no rows"):
        profile_of(table[:0], tmp_path)
    with pytest.raises(InputError, match="another `target=`"):
        profile_of(table, tmp_path, "day")


def test_a_wide_table_is_read_whole_twice_and_its_telling_columns_come_first(tmp_path, monkeypatch):
    x = np.random.default_rng(2).normal(size=(100, 450))
    table = pd.DataFrame(x).add_prefix("x").assign(y=x[:, 440] > 0.5)
    widths = []
    batches = FilePartition.batches

    def noting_width(partition, schema, *size):
        widths.append(len(schema))
        return batches(partition, schema, *size)

    monkeypatch.setattr(FilePartition, "batches", noting_width)
    result, columns = profile_of(table, tmp_path, "y")
    assert widths == [451, 451, MOST_MEASURED + 1, MOST_MEASURED + 1, MOST_DRAWN + 1]
    assert (
        columns["x440"]["rank"] == 1
        and len(result["correlation"]["columns"]) == MOST_CORRELATED + 1
    )
    np.testing.assert_allclose(
        [columns[f"x{index}"]["mean"] for index in range(450)], x.mean(axis=0)
    )
    assert "400 of 451 columns" in (tmp_path / "profile.html").read_text()


def test_only_an_earlier_profile_is_replaced(frame, tmp_path):
    frame.to_csv(table := tmp_path / "table.html", index=False)
    (notes := tmp_path / "notes.html").write_text("<!doctype html>mine")
    (tmp_path / "link.html").symlink_to(table)
    (tmp_path / "folder.html").mkdir()
    before = table.read_bytes()
    refusals = {
        "table.html": "overlaps",
        "link.html": "overlaps",
        "notes.html": "exists",
        "folder.html": "exists",
    }
    for name, message in (refusals | {"more.csv": "must end in"}).items():
        with pytest.raises(InputError, match=message):
            profile(table, out=tmp_path / name)
    assert table.read_bytes() == before and notes.read_text().endswith("mine")
    profile(table, out=(out := tmp_path / "new" / "page.html"))
    profile(table, "y", out=out)
    assert "Class balance" in out.read_text() and list(out.parent.iterdir()) == [out]


def test_the_command_prints_markup_and_escape_sequences_as_text(tmp_path):
    table = pd.DataFrame(
        {"[bold]y[/bold]": ["[/red]", "\x1b[2J"] * 5, "\x1b]0;title\x07금액": 1, "x": range(10)}
    )
    table.to_parquet(tmp_path / "t.parquet")
    printed = command(
        "profile",
        tmp_path / "t.parquet",
        "--target",
        "[bold]y[/bold]",
        "--out",
        tmp_path / "p.html",
    ).stdout
    assert "\x1b" not in printed and "\x07" not in printed
    for text in (
        "10 rows, 3 columns",
        "[bold]y[/bold]",
        "[/red]",
        r"\x1b[2J",
        r"\x1b]0;title\x07금액",
    ):
        assert text in printed
