"""Stop a job that runs on a thread of its own, where no signal reaches it."""

from collections.abc import Callable
from contextvars import ContextVar

TICK_SECONDS = 0.1  # the longest that a wait goes without looking up

is_stopped: ContextVar[Callable[[], bool]] = ContextVar("is_stopped", default=lambda: False)


class Stopped(KeyboardInterrupt):
    """It unwinds a job just as Ctrl-C does, so that its staged work is kept."""


def raise_if_stopped() -> None:
    if is_stopped.get()():
        raise Stopped
