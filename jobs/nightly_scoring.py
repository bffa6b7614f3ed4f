r"""Score yesterday (UTC), or the days of --date, and list the cards to review.

dask-submit ADDRESS jobs/nightly_scoring.py \
    /data/models/current '/data/in/{date}.parquet' /data/scores --labels /data/chargebacks.csv

A model with history finds it in the table's earlier days.
"""

import argparse
from datetime import UTC, datetime, timedelta

import stacking
from stacking.cli.running import run
from stacking.reports.terminal import show_scoring


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model")
    parser.add_argument("table", help="with {date} in it")
    parser.add_argument("out")
    parser.add_argument(
        "--date", default=str(datetime.now(UTC).date() - timedelta(1)), metavar="DAY[..DAY]"
    )
    parser.add_argument("--labels", help="the chargebacks, unless earlier days have the target")
    parser.add_argument("--history", help="earlier rows that the table's path does not have")
    parser.add_argument("--alerts", type=int, default=100, help="reviews a day")
    parser.add_argument("--per", default="card", help="one alert for each of this column's values")
    parser.add_argument("--min-rows", type=int, default=1)
    parser.add_argument(
        "--replace", action="store_true", help="replace days that another model scored"
    )
    parser.add_argument(
        "--accept", action="append", default=[], metavar="CHECK", help="override it"
    )

    run(stacking.score, show_scoring, as_json=False, **vars(parser.parse_args()))


if __name__ == "__main__":
    main()
