"""The demo: simulate raw card transactions and their chargebacks, train, and score some nights."""

from datetime import date
from typing import Unpack, cast

from stacking.jobs import score, train
from stacking.keywords import ClusterKeywords
from stacking.progress import log
from stacking.reports.results import Demo
from stacking.scoring.manifest import NightResults
from stacking.simulation import raw_transactions
from stacking.storage.files import Location
from stacking.storage.parts import write_bytes
from stacking.storage.publishing import output_at

FIRST_DAY = date(2025, 1, 1)
DAYS = 69
TRAINING_DAYS = "2025-0[12]-*"
TEST_DAYS = "2025-03-0[1-7]"
NIGHTS = "2025-03-08..2025-03-10"
CHARGEBACKS = "chargebacks.csv"


def _write_tables(out: Location) -> str:
    """Returns the folder that has a file for each day, and the list of chargebacks."""
    log.info("Simulating %d days of card transactions, and their chargebacks", DAYS)
    transactions, chargebacks = raw_transactions(FIRST_DAY, DAYS)
    files = {CHARGEBACKS: chargebacks.to_csv(index=False).encode()}
    for day, rows in transactions.groupby(transactions["time"].dt.date):
        files[f"{day}.parquet"] = rows.to_parquet(index=False)
    with output_at(out, "demo").opened() as output:
        folder = output.staging()
        for name, content in files.items():
            write_bytes(f"{folder}/{name}", content)
        output.publish({name: f"{folder}/{name}" for name in files}, {})
    return output.url


def demo(out: Location, **cluster: Unpack[ClusterKeywords]) -> Demo:
    """The result's `score` is that of the last night."""
    data = _write_tables(f"{out}/data")
    chargebacks = f"{data}/{CHARGEBACKS}"
    trained = train(
        f"{data}/{TRAINING_DAYS}.parquet",
        target="fraud",
        out=f"{out}/model",
        test=f"{data}/{TEST_DAYS}.parquet",
        id="transaction",
        time="time",
        gap="7d",
        entity=["card", "terminal"],
        labels=chargebacks,
        checkpoints="none",
        **cluster,
    )
    scored = score(
        trained["model"],
        f"{data}/{{date}}.parquet",
        f"{out}/scores",
        date=NIGHTS,
        labels=chargebacks,
        alerts=10,
        per="card",
        replace=True,  # the nights of an earlier demo
        **cluster,
    )
    return Demo(data=data, train=trained, score=cast(NightResults, scored)["days"][-1])
