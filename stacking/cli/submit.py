"""The `dask-submit` command."""

import os
import sys
from pathlib import Path
from typing import Any

import click

import stacking
from stacking.cli import options
from stacking.cli.main import main as stacking_command
from stacking.cli.running import as_command
from stacking.errors import InputError
from stacking.runtime.connecting import Connection
from stacking.runtime.submit.supervising import Order

JOBS = ("train", "score")


def _attach(order: Order, file: str) -> Order:
    """Add a file of this machine as the next argument."""
    try:
        order.files[len(order.arguments)] = Path(file).read_bytes().hex()
    except OSError as error:
        raise InputError(
            f"Cannot read {file}: {error.strerror}. Name a script, train or score."
        ) from error
    order.arguments.append(os.path.abspath(file))
    return order


def _script_order(script: str, arguments: list[str]) -> Order:
    order = _attach(Order("stacking.cli.script", [], os.getcwd()), script)
    order.arguments += arguments
    return order


def _job_order(job: click.Context, arguments: list[str], timeout: float) -> Order:
    if any(job.params[name] for name in ("scheduler", "scheduler_file", "workers")):
        raise InputError(f"Name the cluster once, before {job.info_name!r}.")
    order = Order("stacking", [str(job.info_name), f"--timeout={timeout}", *arguments], os.getcwd())
    if (recipe := job.params.get("recipe", "")).endswith(".toml") and os.path.isfile(recipe):
        order.arguments.append("--recipe")  # the last one counts
        _attach(order, recipe)
    return order


@click.command(
    context_settings={
        "help_option_names": ["-h", "--help"],
        "allow_interspersed_args": False,
        "max_content_width": 120,
    }
)
@click.version_option(stacking.__version__)
@options.cluster
@click.argument(
    "words", nargs=-1, required=True, metavar="[ADDRESS] SCRIPT.py|train|score [ARGS]..."
)
def main(words: tuple[str, ...], **flags: Any) -> None:
    """Run a script, or a train or score job, on a Dask cluster, where the data is.

    The job's output is copied here, and its exit status is ours. With no ADDRESS and no DASK_SCHEDULER_ADDRESS,
    it runs on a LocalCluster.
    """
    name, *arguments = words
    if ":" in name and not os.path.exists(name) and not name.endswith(".py"):
        if flags["scheduler"] or not arguments or arguments[0].startswith("-"):
            raise click.UsageError(
                "Give the options first, then one address, then a script, train or score."
            )
        flags["scheduler"], name, *arguments = words
    # Parsed here too, so that a mistake or --help needs no cluster.
    command = stacking_command.commands[name] if name in JOBS else None
    job = command and command.make_context(name, list(arguments), click.get_current_context())
    with as_command():
        connection = Connection.take_from(dict(flags))
        if connection.is_named or not job:
            from stacking.runtime.submit.submitting import submit

            order = (
                _job_order(job, arguments, connection.timeout)
                if job
                else _script_order(name, arguments)
            )
            sys.exit(submit(connection, order, can_resume=bool(job)))
    job.params |= {flag: value for flag, value in flags.items() if value}
    job.command.invoke(job)  # the data is here, and the job starts its own cluster
