"""A reason says only what the row's features hold."""

import pytest

from stacking.features.history.sentences import describe, entities_by_group
from tests.support.events import schema_for


@pytest.mark.parametrize(
    ("group", "parts", "sentence"),
    [
        (
            "amount by card",
            {"over mean 6d": 6.1, "mean 6d": 40},
            "amount is 6.1× this card's 6-day mean of 40.00",
        ),
        ("amount by card", {"over mean 6d": 0.02}, "amount is 0.02× this card's 6-day mean"),
        (
            "card activity",
            {"rows 1h": 0, "rows 1d": 3, "since last": 0.125},
            "this card had 3 rows in the last day; the latest came 3 hours before this one",
        ),
        ("card activity", {"rows all": 0}, "this card had no rows so far"),
        ("card with shop", {"distinct 1d": 2}, "this card had 2 shops in the last day"),
        ("card with shop", {"pair is new": 1}, "this shop is new to this card"),
        (
            "shop labels",
            {"rate of positive 1d": 0, "rate of positive all": 0.002},
            "under 1% of this shop's rows that were labelled so far have y = 1",
        ),
    ],
)
def test_sentences(group, parts, sentence):
    assert describe(schema_for(), group, parts) == sentence


def test_a_model_of_windows_alone_claims_nothing_about_older_rows():
    sentence = describe(schema_for(all_time=False), "card activity", {"rows 6d": 0})
    assert sentence == "this card had no rows in the last 6 days"


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_every_group_has_an_entity_and_a_sentence_for_missing_values(classes):
    schema = schema_for(classes)
    assert set(schema.feature_columns) <= set(entities_by_group(schema.history))
    for group in schema.feature_columns:
        parts = [feature.part for feature in schema.features if feature.column == group]
        assert "nan" not in describe(schema, group, dict.fromkeys(parts, float("nan")))
