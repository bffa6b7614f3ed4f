"""The `stacking backtest` command."""

from typing import Any

import click

from stacking import backtests
from stacking.check_names import SCORING_CHECKS, TRAINING_CHECKS
from stacking.cli import options
from stacking.cli.help import Command
from stacking.cli.running import run
from stacking.reports.backtests import show_backtest


@click.command(
    cls=Command,
    checks=TRAINING_CHECKS + SCORING_CHECKS,
    example="""
    stacking backtest transactions.parquet --target fraud --time time --gap 7d \\
      --every 7d --window 28d --alerts 100 --out backtest
    """,
)
@click.argument("table")
@click.option("--out", required=True, metavar="DIR", help="For the models, scores and report.")
@click.option("--every", required=True, metavar="7d", help="How often to retrain.")
@click.option("--window", metavar="28d", help="Fit on this many days [all earlier days].")
@click.option("--start", metavar="DAY", help="Of the first training [once a window is ripe].")
@click.option("--alerts", type=click.IntRange(1), metavar="K", help="Reviews a day.")
@options.column("--per", "One alert for each of its values.")
@click.option("--cooldown", metavar="7d", help="No alert for a --per value that had one lately.")
@options.column("--keep", "Copy it to the scores.", multiple=True)
@options.column("--by", "Judge each of its subgroups apart.", multiple=True)
@click.option("--recipe", default="default", show_default=True, metavar="NAME|FILE.toml")
@options.training
@options.formats
@options.cluster
@options.as_json
def backtest(**arguments: Any) -> None:
    """Replay the past: retrain every so often, and score the days that follow."""
    run(backtests.backtest, show_backtest, processes=True, **arguments)
