"""Notes and progress go to the `stacking` logger. Commands also draw bars on a terminal."""

import logging
import time
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import TypeVar

log = logging.getLogger("stacking")
draw_bars: ContextVar[bool] = ContextVar("draw_bars", default=False)
Item = TypeVar("Item")
SECONDS_BETWEEN_LINES = 10


def track(items: Iterable[Item], label: str, total: int) -> Iterator[Item]:
    """Pass the items on, and show how many have come. With no label, nothing is shown."""
    if not label:
        yield from items
    elif draw_bars.get():
        from rich.console import Console
        from rich.progress import track as bar

        yield from bar(items, label, total, console=Console(stderr=True), transient=True)
    else:
        last = time.monotonic()
        for done, item in enumerate(items, 1):
            if done == total or time.monotonic() - last > SECONDS_BETWEEN_LINES:
                log.info("%s: %d of %d", label, done, total)
                last = time.monotonic()
            yield item
