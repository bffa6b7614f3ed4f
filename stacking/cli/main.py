"""The `stacking` command."""

from typing import Any

import click

from stacking import jobs
from stacking.check_names import HISTORY_CHECKS, SCORING_CHECKS, TRAINING_CHECKS
from stacking.cli import options
from stacking.cli.backtest import backtest
from stacking.cli.help import Command
from stacking.cli.running import run
from stacking.reports import terminal
from stacking.reports.evaluation import show_evaluation
from stacking.version import __version__

job_options = options.group(options.formats, options.cluster, options.as_json)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(__version__)
def main() -> None:
    """Train stacked ensembles on Dask, and score tables with them.

    A TABLE is a CSV, parquet or spreadsheet file, a folder or a glob: local, or an fsspec URL.
    Start with `stacking demo`. `stacking COMMAND --help` shows an example of each command.
    """


@main.command(cls=Command, example="stacking demo --out stacking-demo")
@click.option("--out", default="stacking-demo", show_default=True, metavar="DIR")
@options.cluster
@options.as_json
def demo(**arguments: Any) -> None:
    """Simulate card transactions, train on them and score a night."""
    from stacking.demo import demo

    run(demo, terminal.show_demo, **arguments)


@main.command(
    cls=Command,
    checks=TRAINING_CHECKS,
    example="stacking train table.csv --target fraud --id transaction --out model",
)
@click.argument("table")
@click.option("--out", required=True, metavar="MODEL", help="The model's folder.")
@click.option(
    "--recipe",
    default="default",
    show_default=True,
    metavar="NAME|FILE.toml",
    help="Such as fast, default or best.",
)
@options.training
@job_options
def train(**arguments: Any) -> None:
    """Train a stack on a table."""
    run(jobs.train, terminal.show_training, processes=True, **arguments)


@main.command(
    cls=Command,
    checks=SCORING_CHECKS,
    example="stacking score model 'in/{date}.parquet' --date 2025-03-01 --alerts 100 --out scores",
)
@click.argument("model")
@click.argument("table")
@click.option("--out", required=True, metavar="DIR|FILE.csv", help="Where the scores go.")
@click.option(
    "--date", metavar="DAY[..DAY]", help="Fills {date} in TABLE, and writes DIR/date=DAY."
)
@options.column("--keep", "Copy it to the scores.", multiple=True)
@click.option("--alerts", type=int, metavar="K", help="Write the K highest rows, with reasons.")
@options.column("--per", "One alert for each of its values.")
@click.option("--exclude", metavar="TABLE", help="Raise no alert for the cards or ids listed here.")
@click.option(
    "--cooldown", metavar="7d", help="Raise no alert for a --per value that had one in these days."
)
@click.option(
    "--reasons", type=int, metavar="N", help="For each alert, and each row over the threshold."
)
@options.background
@click.option("--min-rows", type=int, default=1, metavar="N", help="Stop if there are fewer.")
@click.option(
    "--max-rejected",
    type=float,
    default=0.01,
    show_default=True,
    metavar="SHARE",
    help="Stop if more rows are unreadable.",
)
@click.option("--replace", is_flag=True, help="Replace a day that another model scored.")
@options.exact
@options.accept
@options.trust
@job_options
def score(**arguments: Any) -> None:
    """Score a table to parquet or CSV."""
    run(jobs.score, terminal.show_scoring, **arguments)


@main.command(
    cls=Command,
    checks=HISTORY_CHECKS,
    example="stacking evaluate scores --labels chargebacks.csv --out review.html",
)
@click.argument("judged", metavar="MODEL|SCORES")
@click.argument("table", required=False)
@click.option("--out", metavar="FILE.html", help="Write the review as a page.")
@click.option("--date", metavar="DAY[..DAY]", help="Picks nights, and fills {date} in TABLE.")
@options.column("--amount", "What each row is worth, to count the money caught and missed.")
@options.column("--by", "Also judge each of its values, or bins of a number.", multiple=True)
@options.background
@options.label_timing
@click.option("--against", metavar="MODEL|SCORES", help="The champion.")
@click.option(
    "--metric",
    metavar="NAME",
    help="What to beat it on, such as gini, precision_at_budget or amount_caught.",
)
@click.option(
    "--require-better", is_flag=True, help="Exit 3 unless the champion is clearly beaten."
)
@click.option(
    "--alerts", type=click.IntRange(1), metavar="K", help="Reviews a day [as scored, or 100]."
)
@options.column("--per", "Also count each of its values once.")
@options.exact
@options.accept
@options.trust
@job_options
def evaluate(**arguments: Any) -> None:
    """Judge a model, or past scores, by a table's labels. Scores with --labels need no TABLE."""
    run(jobs.evaluate, show_evaluation, **arguments)


@main.command(
    cls=Command, checks=HISTORY_CHECKS, example="stacking explain model night.parquet --row T1042"
)
@click.argument("model")
@click.argument("table")
@click.option(
    "--row",
    required=True,
    metavar="ID",
    help="The row's id or, if the model has none, its number from 1.",
)
@options.background
@options.exact
@options.accept
@options.trust
@job_options
def explain(**arguments: Any) -> None:
    """Say which columns raised a row's score."""
    run(jobs.explain, terminal.show_explanation, **arguments)


@main.command(
    cls=Command,
    checks=TRAINING_CHECKS,
    example="stacking compare table.csv --target fraud --recipe fast --recipe default",
)
@click.argument("table")
@click.option(
    "--recipe",
    "recipes",
    multiple=True,
    metavar="NAME|FILE.toml",
    help="Repeats; the first is the reference.",
)
@options.training
@job_options
def compare(**arguments: Any) -> None:
    """Compare recipes on the same folds."""
    run(jobs.compare, terminal.show_comparison, processes=True, **arguments)


main.add_command(backtest)


@main.command(cls=Command, example="stacking profile table.csv --target fraud --out profile.html")
@click.argument("table")
@options.column("--target", "The label, by whose classes the columns are drawn.")
@click.option("--out", required=True, metavar="FILE.html", help="The page to write.")
@job_options
def profile(**arguments: Any) -> None:
    """Describe a table's columns before training."""
    run(jobs.profile, terminal.show_profile, **arguments)


@main.command(cls=Command, example="stacking inspect model --out again.toml")
@click.argument("model")
@click.option("--out", metavar="FILE.toml", help="Write the recipe that trains it again.")
@options.trust
@options.as_json
def inspect(**arguments: Any) -> None:
    """Show what a model needs and holds, and what it was made from."""
    run(jobs.inspect, terminal.show_model, **arguments)
