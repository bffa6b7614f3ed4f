"""A table that lacks its earlier days misleads no model, and `{date}` finds them in any job."""

from datetime import date

import stacking
from stacking.simulation import raw_transactions
from tests.conftest import train_on
from tests.support.events import event_table, saved

ROLES = {"id": "id", "time": "at", "gap": "3d", "entity": "card", "drop": "known"}
ROWS = event_table(0, rows=1500)
MIDDLE_DAYS = ROWS[ROWS["at"].dt.day.between(9, 14)]
LAST_DAYS = ROWS[ROWS["at"].dt.day > 17]


def test_a_table_too_short_for_labels_is_told_how_to_get_them(tmp_path):
    [note] = [
        note for note in train_on(LAST_DAYS, tmp_path, **ROLES)["notes"] if "no labels" in note
    ]
    assert "--history" in note
    assert "--categorical card" in note


def test_date_in_a_history_stands_for_every_day_where_none_is_named(tmp_path):
    for day, rows in ROWS.groupby(ROWS["at"].dt.date):
        saved(rows, tmp_path / "raw" / f"{day}.parquet")
    days = str(tmp_path / "raw" / "{date}.parquet")
    model = train_on(MIDDLE_DAYS, tmp_path, history=days, **ROLES)["model"]
    table = saved(LAST_DAYS, tmp_path / "last.parquet")
    manifest = stacking.score(model, table, tmp_path / "scores", history=days)
    assert manifest["history"]["first"] == "2024-01-01"
    assert manifest["history"]["rows"] == len(ROWS)  # though the table has some of them too
    expected = stacking.evaluate(model, table, history=tmp_path / "raw")["scores"]
    assert stacking.evaluate(model, table, history=days)["scores"] == expected
    loaded = stacking.load(model)
    scores = loaded.predict_proba(LAST_DAYS, history=days)
    assert (scores == loaded.predict_proba(LAST_DAYS, history=ROWS)).all()


def test_windows_that_fill_within_a_fold_do_not_mislead_a_linear_learner(tmp_path):
    rows, chargebacks = raw_transactions(date(2025, 1, 1), days=59)
    rows["y"] = rows.transaction.isin(chargebacks.transaction).astype(int)
    steps = [{"step": "rank"}, {"step": "standardize", "clip": 8}, {"step": "encode"}]
    linear = {"learner": "logistic", "params": {"tol": 0.001, "max_iter": 40}, "steps": steps}
    roles = {"id": "transaction", "time": "time", "gap": "7d", "entity": ["card", "terminal"]}
    summary = train_on(rows, tmp_path, recipe={"learners": [linear]}, **roles)
    assert summary["out_of_fold"]["scores"]["logistic"]["log_loss"] < 0.5
