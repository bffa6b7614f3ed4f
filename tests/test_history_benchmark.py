"""The race of history stays a race for the same features. Nothing is timed."""

import pytest

from benchmarks import history_race, history_tables


@pytest.mark.parametrize("peer", [history_race.with_polars, history_race.with_duckdb])
def test_a_peer_computes_our_features(tmp_path, monkeypatch, peer):
    monkeypatch.setattr(history_tables, "FOLDER", tmp_path)
    raw = history_tables.payments(rows=12_000, days=40, cards=60) / "raw"
    entities = ["card", "terminal"]
    history_race.check_equal(history_race.ours(raw, entities), peer(raw, entities))
