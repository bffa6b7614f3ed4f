"""The signals that cancel a job."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any


@contextmanager
def handling_signals(handler: Callable[[int, Any], None]) -> Iterator[None]:
    earlier = {number: signal.signal(number, handler) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, own in earlier.items():
            signal.signal(number, signal.SIG_DFL if own is None else own)


@contextmanager
def postponing_signals() -> Iterator[None]:
    """For work that cannot be undone if it is cut short."""
    received: list[int] = []
    is_main = (
        threading.current_thread() is threading.main_thread()
    )  # no other thread is ever interrupted
    with handling_signals(lambda number, _: received.append(number)) if is_main else nullcontext():
        yield
    if received:
        signal.raise_signal(received[0])
