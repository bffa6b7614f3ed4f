"""The `dask-submit` command."""

import os
import sys
from pathlib import Path
from typing import NoReturn

import click

from stacking.cli import options
from stacking.cli.main import main as stacking_command
from stacking.cli.running import as_command
from stacking.errors import InputError
from stacking.runtime.connection import Connection
from stacking.runtime.submit.supervising import Order
from stacking.version import __version__

JOBS = ("train", "score")


def _attach(order: Order, file: str) -> None:
    """Add a file of this machine as the next argument."""
    try:
        content = Path(file).read_bytes()
    except OSError as error:
        raise InputError(
            f"Cannot read {file}: {error.strerror}. Name a script, train or score."
        ) from error
    order.files[len(order.arguments)] = content.hex()
    order.arguments.append(os.path.abspath(file))


def _script_order(script: str, arguments: list[str]) -> Order:
    order = Order(module="stacking.cli.script", arguments=[], folder=os.getcwd())
    _attach(order, script)
    order.arguments += arguments
    return order


def _job_order(job: click.Context, arguments: list[str], timeout: float) -> Order:
    if any(job.params[name] for name in ("scheduler", "scheduler_file", "workers")):
        raise InputError(f"Name the cluster once, before {job.info_name!r}.")
    order = Order(
        module="stacking",
        arguments=[str(job.info_name), f"--timeout={timeout}", *arguments],
        folder=os.getcwd(),
    )
    recipe = job.params.get("recipe", "")
    if recipe.endswith(".toml") and os.path.isfile(recipe):
        order.arguments.append("--recipe")  # the last one counts
        _attach(order, recipe)
    return order


def _is_address(word: str) -> bool:
    return ":" in word and not os.path.exists(word) and not word.endswith(".py")


def _submit(connection: Connection, order: Order, can_resume: bool) -> NoReturn:
    from stacking.runtime.submit.submitting import submit  # here, so that --help imports no Dask

    sys.exit(submit(connection, order, can_resume))


@click.command(
    context_settings={
        "help_option_names": ["-h", "--help"],
        "allow_interspersed_args": False,
        "max_content_width": 120,
    }
)
@click.version_option(__version__)
@options.cluster
@click.argument(
    "words", nargs=-1, required=True, metavar="[ADDRESS] SCRIPT.py|train|score [ARGS]..."
)
def main(words: tuple[str, ...], **flags: object) -> None:
    """Run a script, or a train or score job, on a Dask cluster, where the data is.

    The job's output is copied here, and its exit status is ours. With no ADDRESS and no
    DASK_SCHEDULER_ADDRESS, it runs on a LocalCluster.
    """
    name, *arguments = words
    if _is_address(name):
        if flags["scheduler"] or not arguments or arguments[0].startswith("-"):
            raise click.UsageError(
                "Give the options first, then one address, then a script, train or score."
            )
        flags["scheduler"], name, *arguments = words

    if name not in JOBS:
        with as_command():
            connection = Connection.take_from(dict(flags))
            _submit(connection, _script_order(name, arguments), can_resume=False)

    # Parsed here too, so that a mistake or --help needs no cluster.
    command = stacking_command.commands[name]
    job = command.make_context(name, list(arguments), click.get_current_context())
    with as_command():
        connection = Connection.take_from(dict(flags))
        if connection.is_named:
            _submit(connection, _job_order(job, arguments, connection.timeout), can_resume=True)
    job.params |= {flag: value for flag, value in flags.items() if value}
    job.command.invoke(job)  # the data is here, and the job starts its own cluster
