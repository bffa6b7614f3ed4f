"""The signals that cancel a job."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def handling_signals(handler: Callable[[int, object], None]) -> Iterator[None]:
    earlier = {number: signal.signal(number, handler) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, earlier_handler in earlier.items():
            signal.signal(number, earlier_handler or signal.SIG_DFL)  # None, if C code had set it


@contextmanager
def postponing_signals() -> Iterator[None]:
    """For work that cannot be undone if it is cut short."""
    if threading.current_thread() is not threading.main_thread():
        yield  # no other thread is ever interrupted
        return
    received: list[int] = []
    with handling_signals(lambda number, _: received.append(number)):
        yield
    if received:
        signal.raise_signal(received[0])


@contextmanager
def deaf_to_ctrl_c() -> Iterator[None]:
    """A terminal sends Ctrl-C to workers too. Whatever starts inside this never hears it."""
    from multiprocessing import resource_tracker  # slow to import, and seldom needed

    resource_tracker.ensure_running()  # starting it unblocks the signal
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
