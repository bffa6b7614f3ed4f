"""What surrounds every command: logging, signals, printing, and the exit status."""

import json
import logging
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from stacking.errors import StackingError
from stacking.progress import draw_bars, log
from stacking.reports import terminal


class Terminated(KeyboardInterrupt):
    """SIGTERM unwinds a job just as Ctrl-C does."""


def _terminate(*_: Any) -> None:
    raise Terminated


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(terminal.printable(record.getMessage()), file=sys.stderr, flush=True)


@contextmanager
def as_command() -> Iterator[None]:
    log.handlers, log.propagate = [_ToStandardError()], False
    log.setLevel(logging.INFO)
    draw_bars.set(sys.stderr.isatty())
    signal.signal(signal.SIGTERM, _terminate)
    try:
        yield
    except (StackingError, OSError) as error:
        log.error("Error: %s", error)
        sys.exit(getattr(error, "exit_status", 1))
    except KeyboardInterrupt as interruption:
        log.error("Cancelled. The same command resumes.")
        sys.exit(128 + (signal.SIGTERM if isinstance(interruption, Terminated) else signal.SIGINT))


def run(
    job: Callable[..., dict[str, Any]], show: Callable[[dict[str, Any]], None], as_json: bool, **arguments: Any
) -> None:
    with as_command():
        result = job(**arguments)
    if as_json:
        print(json.dumps(result, indent=1, default=str))
    else:
        show(result)
