"""Amounts and dates are read or refused. They never pass for categories, nor codes for them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from stacking.errors import InputError
from stacking.tables.parsing.dates import read_dates, wall_clock, zone_style
from tests.support.reading import as_scored, as_trained, column_file, roles_of

AMOUNTS = np.random.default_rng(0).lognormal(4, 1, 100).round(2)
TIMES = pd.date_range("2024-02-20 00:25:58", periods=100, freq="431min")


def kind_of(path, **options):
    roles = roles_of(path, **options)
    return {feature.column: feature.kind for feature in roles.schema.features}.get("v")


def seconds(cells):
    return read_dates(pa.array(cells), None).values


@pytest.mark.parametrize(
    "spelling",
    ["{} USD", "CHF {}", "SEK{}", "{}eur", "R$ {}", "₺{}", "{} zł", "Rs. {}", "R{}", "${} CAD"],
)
def test_amounts_are_read_with_any_currency(spelling, tmp_path):
    cells = [spelling.format(f"{amount:,.2f}") for amount in [*AMOUNTS, 0.5, 1234.5, -3]]
    cells[-1] = "-" + spelling.format("3.00")
    assert_array_equal(as_trained(column_file(tmp_path, cells))[1][0], [*AMOUNTS, 0.5, 1234.5, -3])


def test_amounts_in_several_currencies_are_not_taken_for_one(tmp_path):
    path = column_file(tmp_path, ["$1.50", "2.50 USD", "300 JPY"])
    with pytest.raises(InputError, match="column 'v' has .*one currency.*--number v"):
        roles_of(path)
    assert as_trained(path, number="v")[1][0].tolist() == [1.5, 2.5, 300]
    schema = roles_of(column_file(tmp_path, ["1.50 USD", "2.50 USD"], "dollars.csv")).schema
    reasons = as_scored(schema, path).unreadable
    assert reasons == ["column 'v' has '300 JPY', which is not a number in USD"]


def test_padded_cents_need_the_flag_and_padded_counters_do_not(tmp_path):
    cents = (AMOUNTS * 100).round()
    path = column_file(tmp_path, [f"{amount:010.0f}" for amount in cents])
    with pytest.raises(InputError, match="row 1: column 'v' has '0000.*--number v"):
        roles_of(path)
    assert_array_equal(as_trained(path, number="v")[1][0], cents)
    assert kind_of(column_file(tmp_path, [f"{row:06}" for row in range(100)])) is None


@pytest.mark.parametrize(
    "spelling",
    [
        "%d%b%Y:%H:%M:%S",
        "%d%b%y:%H:%M:%S.000",
        "%d-%b-%y %I.%M.%S.000000000 %p",
        "%Y-%m-%d-%H.%M.%S.%f",
        "%b %e %Y %I:%M:%S:000%p",
        "%Y-%m-%d %H:%M:%S.0000000 +00:00",
        "%Y%m%d%H%M%S",
        "%Y%m%dT%H%M%SZ",
        "%a %b %d %H:%M:%S UTC %Y",
        "%d/%b/%Y:%H:%M:%S +0000",
        "%m/%d/%Y %I:%M:%S %p",
    ],
)
def test_exported_timestamps_are_dates(spelling, tmp_path):
    cells = [time.strftime(spelling) for time in TIMES]
    assert_array_equal(seconds(cells), [time.timestamp() for time in TIMES])
    assert kind_of(column_file(tmp_path, cells), time="none") == "date"


@pytest.mark.parametrize("month", ["2024-03", "03/2024", "MAR2024", "March 2024", "2024M03"])
def test_a_month_is_its_first_day(month):
    assert seconds([month])[0] == pd.Timestamp("2024-03-01").timestamp()


@pytest.mark.parametrize(
    ("zone", "hours"),
    [
        ("GMT+0200", 2),
        ("GMT+2", 2),
        ("UTC-03:30", -3.5),
        ("+530", 5.5),
        ("GMT+0200 (Central European Summer Time)", 2),
        ("EST", -5),
        ("CEST", 2),
        ("America/New_York", -4),
    ],
)
def test_zones_are_taken_off(zone, hours):
    cells = pa.array([f"May 13 2024 02:25:09 PM {zone}"])
    shown = pd.Timestamp("2024-05-13 14:25:09").timestamp()
    assert seconds(cells)[0] == shown - 3600 * hours
    assert seconds(wall_clock(cells))[0] == shown
    assert zone_style(cells) == "offset"


@pytest.mark.parametrize(
    ("spelling", "zero"), [("%F", "0000-00-00"), ("%F %T", "0000-00-00 00:00:00"), ("%Y%m%d", "0")]
)
def test_zero_dates_are_missing(spelling, zero, tmp_path):
    path = column_file(tmp_path, [zero] * 60 + list(TIMES.strftime(spelling)))
    features, x, _ = as_trained(path, time="none", partition_rows=25)
    assert np.isnan(x[features.index(("v (days)", []))]).tolist() == [True] * 60 + [False] * 100


@pytest.mark.parametrize("strays", [1, 10, 43])
@pytest.mark.parametrize(
    ("cells", "kind"),
    [(AMOUNTS, "number"), ([1, 2, 3, 4] * 25, "number"), (TIMES, "date")],
    ids=["amounts", "counts", "times"],
)
def test_stray_text_is_refused_at_any_share(cells, kind, strays, tmp_path):
    path = column_file(tmp_path, ["pending"] * strays + list(cells))
    with pytest.raises(InputError, match="row 1: column 'v' has 'pending'.*--missing"):
        roles_of(path)
    assert kind_of(path, missing=["pending"], time="none") == kind


@pytest.mark.parametrize("spelling", ["%Y-%m-%d %H:%M:%S IST", "%d.%m.%Y um %Hh%M", "%Y_%m_%d"])
def test_other_dates_are_refused_until_their_format_is_given(spelling, tmp_path):
    path = column_file(tmp_path, TIMES.strftime(spelling))
    with pytest.raises(InputError, match="row 1: column 'v' has .*--date-format"):
        roles_of(path)
    schema = roles_of(path, date_format={"V": spelling}, time="none").schema
    days = as_scored(schema, path).x[[feature.part for feature in schema.features].index("days")]
    assert_allclose(np.floor(days), [time.timestamp() // 86_400 for time in TIMES])


def test_amounts_with_unknown_units_are_refused(tmp_path):
    with pytest.raises(InputError, match="look like amounts.*--categorical v"):
        roles_of(column_file(tmp_path, [f"{amount} CR" for amount in AMOUNTS]))


@pytest.mark.parametrize("codes", [["20-11-43", "09-01-28", "30-12-18"], ["5.1.10", "6.2.12"]])
def test_codes_that_are_valid_dates_are_refused(codes, tmp_path):
    with pytest.raises(InputError, match="a code or a date.*--categorical v"):
        roles_of(column_file(tmp_path, codes * 20), date_order="dmy")


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("CUSTOMER_ID", "category"),
        ("terminalId", "category"),
        ("card_no", "category"),
        ("paid", "number"),
        ("uv_index", "number"),
    ],
)
def test_ids_that_repeat_are_not_quantities(name, kind, tmp_path):
    path = tmp_path / "table.parquet"
    pd.DataFrame({name: np.arange(100) % 17, "y": np.arange(100) % 2}).to_parquet(path)
    assert roles_of(path).schema.features[0].kind == kind
    assert roles_of(path, number=name).schema.features[0].kind == "number"


def test_thousands_of_customers_are_left_out_unless_named(tmp_path):
    rows = np.arange(6000)
    path = tmp_path / "table.parquet"
    pd.DataFrame({"customer_id": rows % 1500, "x": rows % 7, "y": rows % 2}).to_parquet(path)
    assert list(roles_of(path).left_out) == ["customer_id"]
    assert roles_of(path, categorical="customer_id").schema.features[0].kind == "category"
