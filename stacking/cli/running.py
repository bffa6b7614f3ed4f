"""What surrounds every command: logging, signals, printing, and the exit status."""

import atexit
import gc
import io
import json
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from stacking.credentials import without_credentials
from stacking.errors import CheckFailed, StackingError
from stacking.progress import draw_bars, log
from stacking.reports import terminal
from stacking.runtime.signals import handling_signals


class Cancelled(KeyboardInterrupt):
    """SIGTERM unwinds a job just as Ctrl-C does."""

    def __init__(self, number: int) -> None:
        self.number = number


def _cancel(number: int, _: Any) -> None:
    raise Cancelled(number)


def _is_about_storage(error: Exception) -> bool:
    """S3's client has errors of its own, for missing credentials and an endpoint that is down."""
    return isinstance(error, OSError) or type(error).__module__.startswith("botocore")


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(
            terminal.printable(without_credentials(record.getMessage())),
            file=sys.stderr,
            flush=True,
        )


def _escape_what_the_locale_lacks() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


@contextmanager
def as_command(is_script: bool = False) -> Iterator[None]:
    """A user's script keeps the tracebacks of all errors but ours."""
    _escape_what_the_locale_lacks()
    log.handlers, log.propagate = [_ToStandardError()], False
    log.setLevel(logging.INFO)
    # Imports make a million objects that never die. Searching them for cycles costs a quarter of a short job.
    gc.set_threshold(100_000, 10, 100)
    atexit.register(gc.freeze)
    draw_bars.set(sys.stderr.isatty())
    if not is_script:
        logging.getLogger("asyncio").setLevel(
            logging.CRITICAL
        )  # it lists the calls that a lost scheduler cut short
    try:
        with handling_signals(_cancel):
            yield
    except Exception as error:
        if not isinstance(error, StackingError) and (is_script or not _is_about_storage(error)):
            raise
        log.error("Error: %s", error)
        sys.exit(getattr(error, "exit_status", 1))
    except KeyboardInterrupt as interruption:
        log.error("Cancelled." if is_script else "Cancelled. The same command resumes.")
        status = 128 + getattr(interruption, "number", signal.SIGINT)
        if any(thread.name.startswith("Dask-Default-Threads") for thread in threading.enumerate()):
            sys.stdout.flush()
            os._exit(
                status
            )  # a fit that is still running in this process could crash an orderly exit
        sys.exit(status)


def run(
    job: Callable[..., dict[str, Any]],
    show: Callable[[dict[str, Any]], None],
    as_json: bool,
    **arguments: Any,
) -> None:
    def print_result(result: dict[str, Any]) -> None:
        if as_json:
            print(json.dumps(result, indent=1, default=str))
        else:
            show(result)

    with as_command():
        try:
            result = job(**arguments)
        except CheckFailed as failure:
            if failure.result:
                print_result(failure.result)
            raise
    print_result(result)
