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
from typing import NoReturn, TypeVar, cast

from stacking.cli.early_start import workers_starting_early
from stacking.credentials import without_credentials
from stacking.errors import CheckFailed, StackingError
from stacking.progress import draw_bars, log
from stacking.reports.wording import printable
from stacking.runtime.runner import TASK_THREAD_NAME
from stacking.runtime.signals import handling_signals
from stacking.spelling import on_command_line

Result = TypeVar("Result")


class Cancelled(KeyboardInterrupt):
    """SIGTERM unwinds a job just as Ctrl-C does."""

    def __init__(self, number: int) -> None:
        self.number = number


def _cancel(number: int, _: object) -> None:
    raise Cancelled(number)


def _is_about_storage(error: Exception) -> bool:
    """S3's client has errors of its own, for missing credentials and an endpoint that is down."""
    return isinstance(error, OSError) or type(error).__module__.startswith("botocore")


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        message = without_credentials(record.getMessage())
        print(printable(message), file=sys.stderr, flush=True)


def _escape_what_the_locale_lacks() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def _log_to_standard_error() -> None:
    log.handlers = [_ToStandardError()]
    log.propagate = False
    log.setLevel(logging.INFO)
    draw_bars.set(sys.stderr.isatty())


def _collect_garbage_rarely() -> None:
    """Imports make a million lasting objects. Searching them costs a quarter of a short job."""
    gc.set_threshold(100_000, 10, 100)
    atexit.register(gc.freeze)


def _exit_after_signal(number: int) -> NoReturn:
    status = 128 + number
    task_threads = ("Dask-Default-Threads", TASK_THREAD_NAME)
    if any(thread.name.startswith(task_threads) for thread in threading.enumerate()):
        # A fit that is still running in this process could crash an orderly exit.
        sys.stdout.flush()
        os._exit(status)
    sys.exit(status)


@contextmanager
def as_command(is_script: bool = False) -> Iterator[None]:
    """Turn errors and signals into one message and an exit status.

    A user's script keeps the tracebacks of all errors but ours.
    """
    _escape_what_the_locale_lacks()
    _log_to_standard_error()
    _collect_garbage_rarely()
    if not is_script:
        # It would list the calls that a lost scheduler cut short.
        logging.getLogger("asyncio").setLevel(logging.CRITICAL)
    spelling = on_command_line.set(not is_script)
    try:
        with handling_signals(_cancel):
            yield
    except StackingError as error:
        log.error("Error: %s", error)
        sys.exit(error.exit_status)
    except Exception as error:
        if is_script or not _is_about_storage(error):
            raise
        log.error("Error: %s", error)
        sys.exit(StackingError.exit_status)
    except KeyboardInterrupt as interruption:
        log.error("Cancelled." if is_script else "Cancelled. The same command resumes.")
        _exit_after_signal(getattr(interruption, "number", signal.SIGINT))
    finally:
        on_command_line.reset(spelling)


def run(
    job: Callable[..., Result],
    show: Callable[[Result], None],
    as_json: bool,
    **arguments: object,
) -> None:
    """Run a job and print its result. If a check stops it, print the figures that were judged."""

    def print_result(result: Result) -> None:
        if as_json:
            print(json.dumps(result, indent=1, default=str))
        else:
            show(result)

    with as_command(), workers_starting_early(arguments):
        try:
            result = job(**arguments)
        except CheckFailed as failure:
            if failure.result:
                print_result(cast(Result, failure.result))
            raise
    print_result(result)
