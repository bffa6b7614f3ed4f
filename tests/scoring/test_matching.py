"""Lists and labels must find their rows however the ids are spelt, and say how many they found."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import stacking
from stacking.errors import CheckFailed, InputError


@pytest.fixture
def night(cards):
    """200 rows, two for each of the cards 000900 to 000999."""
    frame = pd.read_parquet(cards / "night.parquet")[:200]
    return frame.assign(card=[f"{900 + row % 100:06}" for row in range(200)])


def score(cards, night, folder, **options):
    night.to_csv(folder / "night.csv", index=False)
    return stacking.score(cards / "model", folder / "night.csv", folder / "scores", **options)


def write_list(values, path):
    listed = pd.DataFrame({"card": values})
    if path.suffix == ".csv":
        listed.to_csv(path, index=False)
    else:
        listed.to_parquet(path)
    return path


@pytest.mark.parametrize("spell", [int, float, "{}.0".format, lambda card: Decimal(f"{card}.000")])
def test_a_list_excludes_cards_in_any_spelling_and_counts_them(cards, night, tmp_path, spell):
    blocked = write_list([spell(card) for card in range(890, 940)], tmp_path / "blocked.parquet")
    result = score(cards, night, tmp_path, alerts=100, per="card", exclude=blocked)
    alerts = pd.read_parquet(tmp_path / "scores" / "_alerts.parquet")
    assert sorted(alerts.card.astype(int)) == list(range(940, 1000))
    assert (result["exclude"]["listed"], result["exclude"]["matched"]) == (50, 40)
    assert result["rows"]["excluded"] == 80


def test_a_list_that_matches_nothing_says_so_and_its_blanks_exclude_nothing(cards, night, tmp_path):
    night.loc[:9, "card"] = "NULL"
    blocked = write_list(["5", "NULL"], tmp_path / "blocked.csv")
    result = score(cards, night, tmp_path, alerts=5, per="card", exclude=blocked)
    assert (result["exclude"]["listed"], result["exclude"]["matched"]) == (1, 0)
    assert result["rows"]["excluded"] == 0


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("blocked.csv", ["900", "1.23E+15"]),
        ("blocked.csv", ["4,11111E+15"]),
        ("blocked.csv", [4111111111111110 + 10 * step for step in range(5)]),
        ("blocked.parquet", [1.2345678901234567e18, np.nan]),
    ],
)
def test_a_list_that_lost_digits_stops_the_night(cards, night, tmp_path, name, values):
    options = {"alerts": 5, "per": "card", "exclude": write_list(values, tmp_path / name)}
    with pytest.raises(CheckFailed, match="lost digits"):
        score(cards, night, tmp_path, **options)
    assert score(cards, night, tmp_path, accept=["rounded-ids"], **options)["rows"]["alerts"] == 5


@pytest.mark.parametrize(
    ("column", "spelling"),
    [("transaction", "1.23{:03}E+15"), ("card", "4,11{:03}E+15"), ("card", "411111111111{:03}0")],
)
def test_a_night_that_lost_digits_stops(cards, night, tmp_path, column, spelling):
    night[column] = [spelling.format(row) for row in range(len(night))]
    with pytest.raises(CheckFailed, match=f"Column '{column}' has ids that have lost digits"):
        score(cards, night, tmp_path, alerts=5, per="card")


def test_whole_ids_that_look_rounded_pass(cards, night, tmp_path):
    night["transaction"] = ["1e+05", *(f"{1_700_000_000_000 + row}000" for row in range(199))]
    night["card"] = [f"4111111111111{row:03}" for row in range(200)]
    assert score(cards, night, tmp_path, alerts=5, per="card")["checks"] == []


def test_two_spellings_of_a_card_in_one_night_are_one_alert_and_are_counted(cards, night, tmp_path):
    night.loc[197:, "card"] = ["997", "998", "999.0"]
    result = score(cards, night, tmp_path, alerts=200, per="card", partition_rows=50)
    assert (result["rows"]["alerts"], result["rows"]["merged_spellings"]) == (100, 3)


def test_evaluation_counts_its_join_and_refuses_an_id_in_two_spellings(cards, night, tmp_path):
    score(cards, night.assign(transaction=range(200)), tmp_path)
    ids = [f"{number:05}.00" for number in range(50, 230)]
    labels = pd.DataFrame({"transaction": ids, "fraud": ["0E-9", "1.0000", "+1"] * 60})
    labels.to_csv(tmp_path / "labels.csv", index=False)
    result = stacking.evaluate(tmp_path / "scores", tmp_path / "labels.csv")
    assert result["join"] == {
        "matched": 150,
        "labels_without_score": 30,
        "scores_without_label": 50,
    }
    labels.loc[1, "transaction"] = "50"
    labels.to_csv(tmp_path / "labels.csv", index=False)
    with pytest.raises(InputError, match="007 and 7"):
        stacking.evaluate(tmp_path / "scores", tmp_path / "labels.csv")
