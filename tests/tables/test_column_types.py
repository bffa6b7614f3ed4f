"""A column gets its type from all its cells at training, and from the model at scoring."""

from datetime import time

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from stacking.errors import InputError
from tests.support.reading import as_scored, as_trained, column_file, roles_of, write

NUMBERS = [f"{number / 4}" for number in range(200)]


def kinds(roles):
    return {
        feature.name: feature.kind for feature in roles.schema.features if feature.column == "v"
    }


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.889", "2.5"], [1.889, 2.5]),
        (["1.889", "2,5"], [1889, 2.5]),
        (["1,889", "1,000,000"], [1889, 1e6]),
        (["1'234.5", "12,34,567"], [1234.5, 1234567]),
        (["12%", "−3 €", "4-", "+1E3"], [0.12, -3, -4, 1000]),
        (["inf", "NaN", "#DIV/0!", "-Infinity"], [np.inf, np.nan, np.nan, -np.inf]),
        (["1e+25", "3", "4"], [1e25, 3, 4]),
        (["99999999999999999999", "3", "4"], [1e20, 3, 4]),
        (["0:05", "13:30:15", "12:10 AM", "1:00 pm"], [300, 48615, 600, 46800]),
    ],
)
def test_spellings_of_numbers(cells, values, tmp_path):
    assert_array_equal(as_trained(column_file(tmp_path, cells))[1][0], values)


def test_an_ambiguous_number_needs_the_flag(tmp_path):
    with pytest.raises(InputError, match="row 2: column 'v' has '1.889'.*--decimal"):
        roles_of(path := column_file(tmp_path, ["12", "1.889"]))
    assert as_trained(path, decimal=",")[1][0, 1] == 1889
    assert as_trained(path, decimal=".")[1][0, 1] == 1.889


def test_decimal_commas_in_parquet_text_do_not_become_categories(tmp_path):
    frame = pd.DataFrame({"v": ["1,5", "2,25", "3"] * 10, "y": [0, 1] * 15})
    with pytest.raises(InputError, match="'1,5'.*--decimal"):
        roles_of(path := write(tmp_path / "table.parquet", frame.to_parquet()))
    assert as_scored(roles_of(path, decimal=",").schema, path).x[0, :3].tolist() == [1.5, 2.25, 3]


@pytest.mark.parametrize(
    "strays", [["oops"], ["oops"] * 40, [f"oops {number}" for number in range(40)]]
)
def test_text_among_numbers_is_refused_wherever_it_stands(strays, tmp_path):
    path = column_file(tmp_path, NUMBERS + strays)
    with pytest.raises(
        InputError, match="table.csv, row 201: column 'v' has 'oops.*--missing.*--categorical v"
    ):
        roles_of(path, partition_rows=70)
    assert kinds(roles_of(path, missing=strays)) == {"v": "number"}
    assert kinds(roles_of(path, categorical="v")) == {"v": "category"}


def test_categories_that_start_as_numbers_are_all_counted(tmp_path):
    roles = roles_of(
        column_file(tmp_path, ["1"] * 30 + ["2"] * 20 + ["3+", "many"] * 10), partition_rows=25
    )
    assert roles.schema.features[0].categories == ["1", "2", "3+", "many"]


@pytest.mark.parametrize(
    ("cells", "categories"),
    [
        (["F", "N"], ["f", "n"]),
        (["Y", "N", "0"], ["0", "n", "y"]),
        (["NA", "DE", "FR"], ["de", "fr", "na"]),
        (["NA", "red", "None"], ["none", "red"]),
        (["+", "-"], ["+", "-"]),
        (["00501", "10001"], ["00501", "10001"]),
        (["café", " cafe\u0301", "café ", "Tea"], ["café", "tea"]),
        (["aB", "Ab", "ab "], ["Ab", "aB", "ab"]),
    ],
)
def test_categories_are_not_mistaken_for_flags_numbers_or_missing(cells, categories, tmp_path):
    assert roles_of(column_file(tmp_path, cells * 5)).schema.features[0].categories == categories


def test_codes_match_after_a_spreadsheet_has_made_numbers_of_them(tmp_path):
    schema = roles_of(column_file(tmp_path, ["00501", "02134", "10001"] * 5)).schema
    night = as_scored(schema, column_file(tmp_path, ["2134", "501,0", "10001", "77"], "night.csv"))
    assert (night.x[0, :3].tolist(), night.unseen) == ([1, 0, 2], 1)


def test_words_for_true_are_read_only_where_training_had_zeros_and_ones(tmp_path):
    night = column_file(tmp_path, ["TRUE", "F", "oops", "0"], "night.csv")
    flags = as_scored(roles_of(column_file(tmp_path, [0, 1, 1])).schema, night)
    assert_array_equal(flags.x[0], [1, 0, np.nan, 0])
    assert len(flags.unreadable) == 1
    ages = roles_of(column_file(tmp_path, [20, 30, 40])).schema
    assert len(as_scored(ages, column_file(tmp_path, ["F", "F"], "night.csv")).unreadable) == 2


def test_a_time_of_day_is_the_same_in_csv_and_parquet(tmp_path):
    frame = pd.DataFrame({"v": [time(1, 2, 3), time(23, 0)], "y": [0, 1]})
    for path in (
        write(tmp_path / "a.parquet", frame.to_parquet()),
        write(tmp_path / "a.csv", frame.to_csv(index=False)),
    ):
        assert as_trained(path)[1].tolist() == [[3723, 82800]]


def days(path, **options):
    features, x, _ = as_trained(path, time="none", **options)
    return [str(np.datetime64(int(day), "D")) for day in x[features.index(("v (days)", []))]]


def test_the_last_cell_can_settle_the_order_of_day_and_month(tmp_path):
    path = column_file(tmp_path, ["01/02/2024"] * 9 + ["13/02/2024"])
    assert days(path, partition_rows=3)[0] == "2024-02-01"


def test_an_ambiguous_date_needs_the_flag(tmp_path):
    with pytest.raises(InputError, match="'01/02/2024'.*--date-order"):
        roles_of(path := column_file(tmp_path, ["01/02/2024", "03/04/2024"]))
    assert days(path, date_order="mdy") == ["2024-01-02", "2024-03-04"]


def test_dates_in_both_orders_are_refused(tmp_path):
    with pytest.raises(InputError, match="other cells are dates"):
        roles_of(column_file(tmp_path, ["13/02/2024", "02/14/2024"] * 20))


def test_years_of_two_digits(tmp_path):
    assert days(column_file(tmp_path, ["13/02/65", "13/02/49", "1-Mar-55"])) == [
        "1965-02-13",
        "2049-02-13",
        "1955-03-01",
    ]


def test_a_short_year_that_may_come_first_is_refused(tmp_path):
    schema = roles_of(column_file(tmp_path, ["2024-01-01", "2024-01-02"]), time="none").schema
    path = column_file(tmp_path, [f"24/01/{day:02}" for day in range(1, 29)])
    for read in (lambda: roles_of(path, partition_rows=5), lambda: as_scored(schema, path)):
        with pytest.raises(
            InputError, match="'v' has dates .* may start with the year.*--date-order"
        ):
            read()
    assert days(path, date_order="dmy")[0] == "2001-01-24"


def test_eight_digits_that_are_not_all_dates_stay_numbers(tmp_path):
    assert kinds(
        roles_of(column_file(tmp_path, [20240131, 20240145] + [20240130] * 99), partition_rows=7)
    ) == {"v": "number"}


def test_scoring_reads_dates_in_the_order_of_training_and_refuses_the_other(tmp_path):
    schema = roles_of(column_file(tmp_path, ["13/02/2024", "14/02/2024"]), time="none").schema
    night = as_scored(schema, column_file(tmp_path, ["01/03/2024", "soon"], "night.csv"))
    assert np.datetime64(int(night.x[0, 0]), "D") == np.datetime64("2024-03-01")
    assert night.unreadable == ["column 'v' has 'soon', which is not a date"]
    with pytest.raises(InputError, match="'03/13/2024'.*--date-order"):
        as_scored(schema, column_file(tmp_path, ["03/01/2024", "03/13/2024"], "night.csv"))


def test_a_date_is_measured_from_the_time_column(tmp_path):
    stamps = pd.date_range("2024-01-01 06:00", periods=10, freq="D")
    frame = pd.DataFrame({"at": stamps, "opened": stamps.normalize()[::-1], "y": [0, 1] * 5})
    features, x, _ = as_trained(write(tmp_path / "table.csv", frame.to_csv(index=False)), time="at")
    assert [name for name, _ in features] == [
        "at (hour)",
        "at (weekday)",
        "opened (weekday)",
        "opened (age)",
    ]
    assert (x[0, 0], x[3, -1]) == (6, 9.25)


@pytest.mark.parametrize("save", [pd.DataFrame.to_parquet, lambda frame: frame.to_csv(index=False)])
def test_the_same_columns_are_left_out_in_either_format(save, tmp_path):
    random, rows = np.random.default_rng(0), 300
    frame = pd.DataFrame(
        {
            "counter": np.arange(rows),
            "customer_id": random.permutation(10**6)[:rows],
            "hash": random.integers(10**18, 2**63, rows),
            "name": [f"N{number}" for number in range(rows)],
            "note": [
                f"the card was seen in shop number {number % 60} today" for number in range(rows)
            ],
            "same": "x",
            "nothing": None,
            "income": random.permutation(10**6)[:rows],
            "shop": [f"S{number % 100}" for number in range(rows)],
            "y": random.integers(0, 2, rows),
        }
    )
    roles = roles_of(path := write(tmp_path / "table", save(frame)))
    assert roles.schema.feature_columns == ["income", "shop"]
    assert list(roles.left_out) == list(frame.columns[:7])
    assert roles_of(path, feature=["counter", "name"]).schema.feature_columns == ["counter", "name"]


def test_lists_are_left_out_at_training_and_refused_at_scoring(tmp_path):
    frame = pd.DataFrame({"v": [[1], [2, 3]], "w": [1.5, 2], "y": [0, 1]})
    assert list(
        roles_of(path := write(tmp_path / "lists.parquet", frame.to_parquet())).left_out
    ) == ["v"]
    with pytest.raises(InputError, match="lists.parquet: column 'v' holds list"):
        as_scored(roles_of(column_file(tmp_path, [1, 2, 3])).schema, path)
