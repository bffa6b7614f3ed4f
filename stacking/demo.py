"""The demo: simulate some months of card transactions, train on them, and score the next night."""

from datetime import date, timedelta
from typing import Unpack

from stacking.jobs import score, train
from stacking.keywords import ClusterKeywords
from stacking.progress import log
from stacking.reports.results import Demo
from stacking.simulation import card_transactions
from stacking.storage.files import Location
from stacking.storage.parts import write_bytes
from stacking.storage.publishing import output_at

FIRST_DAY = date(2025, 1, 1)
DAYS = 90


def _write_tables(out: Location) -> str:
    """Returns the folder of history.parquet and night.parquet."""
    log.info("Simulating %d days of card transactions", DAYS)
    tables = {
        "history": card_transactions(FIRST_DAY, DAYS),
        "night": card_transactions(FIRST_DAY + timedelta(DAYS), 1, per_day=5000),
    }
    with output_at(out, "demo").opened() as output:
        folder = output.staging()
        for name, frame in tables.items():
            write_bytes(f"{folder}/{name}", frame.to_parquet())
        output.publish({f"{name}.parquet": f"{folder}/{name}" for name in tables}, {})
    return output.url


def demo(out: Location, **cluster: Unpack[ClusterKeywords]) -> Demo:
    data = _write_tables(f"{out}/data")
    night = f"{data}/night.parquet"
    trained = train(
        f"{data}/history.parquet",
        target="fraud",
        out=f"{out}/model",
        test=night,
        id="transaction",
        drop="card",
        checkpoints="none",
        **cluster,
    )
    scored = score(trained["model"], night, f"{out}/scores", alerts=20, per="card", **cluster)
    assert "days" not in scored
    return Demo(data=data, train=trained, score=scored)
