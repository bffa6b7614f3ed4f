"""The demo: simulate some months of card transactions, train on them, and score the next night."""

from datetime import date, timedelta
from typing import Any

from stacking.jobs import score, train
from stacking.progress import log
from stacking.simulation import card_transactions
from stacking.storage.files import Location
from stacking.storage.parts import write_bytes
from stacking.storage.publishing import output_at

FIRST_DAY, DAYS = date(2025, 1, 1), 90


def demo(out: Location, **connection: Any) -> dict[str, Any]:
    log.info("Simulating %d days of card transactions", DAYS)
    tables = {
        "history": card_transactions(FIRST_DAY, DAYS),
        "night": card_transactions(FIRST_DAY + timedelta(DAYS), 1, per_day=5000),
    }
    with output_at(f"{out}/data", "demo").opened() as data:
        folder = data.staging()
        for name, frame in tables.items():
            write_bytes(f"{folder}/{name}", frame.to_parquet())
        data.publish({f"{name}.parquet": f"{folder}/{name}" for name in tables}, {})
    history, night = (f"{data.url}/{name}.parquet" for name in tables)
    trained = train(
        history,
        "fraud",
        f"{out}/model",
        test=night,
        id="transaction",
        drop="card",
        checkpoints="none",
        **connection,
    )
    return {
        "data": data.url,
        "train": trained,
        "score": score(
            trained["model"], night, f"{out}/scores", alerts=20, per="card", **connection
        ),
    }
