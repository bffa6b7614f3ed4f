"""Dates that look like numbers or codes are read or refused, and a full stop splits no category."""

import re

import pandas as pd
import pytest
from numpy.testing import assert_equal

from stacking.errors import InputError
from tests.support.reading import as_scored, as_trained, column_file, roles_of, write

TIMES = pd.date_range("2024-02-20 00:25:58.125", periods=100, freq="1931min")


def named_file(folder, name, cells):
    path = column_file(folder, cells, "named.csv")
    return write(path, name + path.read_text().removeprefix("v"))


@pytest.mark.parametrize(
    "spelling",
    ["%Y%m%d%H%M%S125", "%Y%m%d%H%M%S%f", "%Y%m%d%H%M%S.125", "%Y%m%d_%H%M%S125"],
)
def test_fractions_of_a_second_may_be_run_on(spelling, tmp_path):
    expected = as_trained(column_file(tmp_path, TIMES, "iso.csv"))
    assert_equal(as_trained(column_file(tmp_path, TIMES.strftime(spelling))), expected)


def test_an_order_number_that_starts_with_its_time_is_no_date(tmp_path):
    path = named_file(tmp_path, "order_no", TIMES.strftime("%Y%m%d%H%M%S125"))
    assert [feature.column for feature in roles_of(path).schema.features] == ["w"]


@pytest.mark.parametrize(
    ("name", "spelling"),
    [
        ("v", "%Y-%j"),
        ("v", "%Y/%j"),
        ("v", "%Y-%jT%H:%M:%S"),
        ("open_date", "%Y%j"),
        ("open_date", "%y%j"),
        ("open_date", "%y%m%d"),
        ("open_date", "%Y%m"),
        ("open_date", "%Y%m%d%H"),
    ],
)
def test_the_refusal_names_the_format_that_reads_the_dates(name, spelling, tmp_path):
    cells = TIMES.strftime(spelling)
    expected = as_trained(named_file(tmp_path, name, pd.to_datetime(cells, format=spelling)))
    path = named_file(tmp_path, name, cells)
    with pytest.raises(InputError, match=re.escape(f"--date-format '{name}={spelling}'")):
        roles_of(path)
    assert_equal(as_trained(path, date_format={name: spelling}), expected)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("v", TIMES.strftime("'%Y-%m-%d'")),
        ("v", [f"CHF {7 * row}.–" for row in range(100)]),
        ("v", [f"${7 * row}k" for row in range(100)]),
        ("opened", [45_000 + row // 2 for row in range(100)]),
    ],
)
def test_other_dates_and_amounts_do_not_pass_for_something_else(name, cells, tmp_path):
    with pytest.raises(InputError, match="look like"):
        roles_of(named_file(tmp_path, name, cells))


def test_case_numbers_past_the_days_of_a_year_are_categories(tmp_path):
    path = column_file(tmp_path, [f"2024-{row % 9}50" for row in range(100)])
    assert roles_of(path).schema.features[0].kind == "category"


def test_a_full_stop_after_a_word_makes_no_category(tmp_path):
    cells = ["phone", "phone", "phone", "web", "web", "A", "A."]
    clean = column_file(tmp_path, cells, "clean.csv")
    typed = column_file(tmp_path, ["phone.", *cells[1:]])
    features, x, _ = as_trained(clean)
    assert features[0] == ("v", ["phone", "web", "a", "a."])
    assert_equal(as_trained(typed), as_trained(clean))
    assert_equal(as_scored(roles_of(clean).schema, typed).x, x)
    only_typed = column_file(tmp_path, ["phone."] * 3 + cells[3:], "stops.csv")
    assert_equal(as_scored(roles_of(only_typed).schema, clean).x, x)
