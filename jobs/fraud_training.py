r"""Train a fraud model into a dated folder, MODELS/DAY. With --promote, point MODELS/current at it.

dask-submit ADDRESS jobs/fraud_training.py /data/in /data/models \
    --labels /data/chargebacks.csv --entity terminal --promote
"""

import argparse
import os
from datetime import UTC, datetime
from pathlib import Path

import stacking


def promote(model: Path) -> None:
    """A rename replaces the link in one step, so a scoring job finds one model or the other."""
    link = model.with_name(f".current-{os.getpid()}")
    link.symlink_to(model.name)
    link.replace(model.with_name("current"))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("table")
    parser.add_argument("models")
    parser.add_argument(
        "--day", default=str(datetime.now(UTC).date()), help="on which labels are known [today]"
    )
    parser.add_argument("--recipe", default="default")
    parser.add_argument("--target", default="fraud")
    parser.add_argument("--id", default="transaction")
    parser.add_argument("--card", default="card", help="its past gives features; its name does not")
    parser.add_argument(
        "--entity", action="append", default=[], help="a further column whose past gives features"
    )
    parser.add_argument("--no-history", action="store_true", help="use no card's past")
    parser.add_argument("--history", help="earlier rows, which only feed the features")
    parser.add_argument("--labels", help="the chargebacks, unless the table has the target")
    parser.add_argument("--time", default="time")
    parser.add_argument("--gap", default="7d", help="how late labels arrive")
    parser.add_argument("--promote", action="store_true")
    options = parser.parse_args()
    if options.promote and "://" in options.models:
        parser.error("an object store has no links: score with the dated folder's own name")

    entities = options.entity if options.no_history else [options.card, *options.entity]
    result = stacking.train(
        options.table,
        options.target,
        f"{options.models}/{options.day}",
        recipe=options.recipe,
        id=options.id,
        drop=options.card,
        entity=entities,
        history=options.history,
        labels=options.labels,
        time=options.time,
        gap=options.gap,
        as_of=options.day,
    )
    if options.promote:
        promote(Path(result["model"]))
    print(result["model"])


if __name__ == "__main__":
    main()
