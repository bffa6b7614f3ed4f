"""Groups of flags that several commands share."""

from collections.abc import Callable

import click

Command = Callable[..., None]
Decorator = Callable[[Command], Command]


def group(*flags: Decorator) -> Decorator:
    """Several flags as one decorator. `--help` lists them in this order."""

    def add_flags(command: Command) -> Command:
        for add_flag in reversed(flags):
            command = add_flag(command)
        return command

    return add_flags


def column(name: str, help: str, *, multiple: bool = False) -> Decorator:
    if multiple:
        help += " Repeats."
    return click.option(name, metavar="COL", multiple=multiple, help=help)


def by_column(name: str, value: str, example: str, help: str) -> Decorator:
    """A flag that repeats, as COL=VALUE, and gives a dict."""

    def parse(
        context: click.Context, flag: click.Parameter, pairs: tuple[str, ...]
    ) -> dict[str, str] | None:
        values = {}
        for pair in pairs:
            column, _, given = pair.partition("=")
            if not (column and given):
                raise click.BadParameter(f"{pair!r} is not COL={value}, such as {example}.")
            values[column] = given
        return values or None

    return click.option(
        name,
        metavar=f"COL={value}",
        multiple=True,
        callback=parse,
        help=f"{help}, such as {example}. Repeats.",
    )


as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
trust = click.option(
    "--trust", metavar="TYPE", multiple=True, help="Let an opaque learner hold this type. Repeats."
)
exact = click.option(
    "--exact", is_flag=True, help="Score every row with the whole stack, without its screen."
)


accept = click.option(
    "--accept", metavar="CHECK", multiple=True, help="Go on although this check fails. Repeats."
)

cluster = group(
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler."),
    click.option(
        "--scheduler-file", metavar="FILE", help="Run on the scheduler that wrote this file."
    ),
    click.option("--workers", type=int, metavar="N", help="Run on N local worker processes."),
    click.option("--memory-limit", metavar="SIZE", help="For each local worker, such as 2GiB."),
    click.option(
        "--dashboard", is_flag=True, help="Serve the local cluster's dashboard, on loopback."
    ),
    click.option(
        "--timeout",
        type=float,
        metavar="SECONDS",
        help="How long to wait for the scheduler and for workers [60].",
    ),
)

formats = group(
    click.option("--delimiter", metavar="CHAR", help="What separates CSV cells; 'tab' for a tab."),
    click.option("--encoding", metavar="NAME", help="Of CSV files, such as cp1252."),
    click.option(
        "--header/--no-header", default=None, help="Whether CSV files have a line of names."
    ),
    click.option(
        "--skip-rows", type=click.IntRange(0), metavar="N", help="Lines above a CSV file's header."
    ),
    click.option("--sheet", metavar="NAME", help="Of a workbook that has several."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option(
        "--date-order",
        type=click.Choice(["dmy", "mdy"]),
        help="Whether the day or the month comes first.",
    ),
    by_column("--date-format", "FORMAT", "opened=%d%m%Y", "How a column's dates are written"),
    click.option(
        "--missing", metavar="WORD", multiple=True, help="A further spelling of missing. Repeats."
    ),
    click.option(
        "--partition-rows", type=click.IntRange(1), metavar="N", help="Rows in a partition."
    ),
)

background = group(
    click.option("--history", metavar="TABLE", help="Earlier rows, which only feed the features."),
    click.option(
        "--labels", metavar="TABLE", help="Labels by id, or a list of the positives' ids."
    ),
)

label_timing = group(
    column("--label-time", "When each label became known."),
    click.option("--as-of", metavar="DAY", help="The day on which labels are known [today]."),
)

training = group(
    column("--target", "The label."),
    click.option("--test", metavar="TABLE", help="Also score this table, and judge by its labels."),
    click.option("--unlabeled", metavar="TABLE", help="More rows for the unsupervised steps."),
    column("--id", "Identifies a row, and goes to the outputs.", multiple=True),
    column("--drop", "Not a feature.", multiple=True),
    column("--feature", "Use only these.", multiple=True),
    column("--categorical", "Its numbers are categories.", multiple=True),
    column("--number", "A quantity, although it looks like a code or a date.", multiple=True),
    by_column("--monotone", "+|-", "debt=+", "The score only rises, or only falls, with a column"),
    click.option("--positive", metavar="LABEL", help="The class that the score is about."),
    column("--weight", "Each row's weight."),
    click.option(
        "--task", type=click.Choice(["binary", "multiclass", "regression"]), help="[by the labels]"
    ),
    column("--segment", "Fit a first level for each of its values."),
    column("--group", "Rows with one value share a fold."),
    column("--time", "Split forward by it; 'none' never does."),
    click.option("--gap", metavar="7d", help="How late labels arrive."),
    column(
        "--entity", "Make features of each of its values' past; COL+COL for a pair.", multiple=True
    ),
    column("--amount", "Sum and compare it in that past [chosen by name].", multiple=True),
    click.option("--windows", metavar="1h,1d,7d,30d,all", help="How far back those features look."),
    background,
    label_timing,
    click.option("--seed", type=int, metavar="N", help="Of the folds, samples and learners [0]."),
    click.option(
        "--threshold",
        metavar="RULE",
        help="f1, precision=P, recall=R, rate=R, cost or a number [f1].",
    ),
    click.option(
        "--review-cost", type=float, metavar="X", help="Of an alert, for --threshold cost."
    ),
    click.option(
        "--miss-cost", metavar="X|COL", help="Of a missed positive: a number, or the row's amount."
    ),
    click.option(
        "--time-limit", metavar="10m", help="Run only the learners that can finish in this time."
    ),
    click.option(
        "--checkpoints", metavar="DIR", help="Where finished fits are kept; 'none' keeps none."
    ),
    accept,
    trust,
)
