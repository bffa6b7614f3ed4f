"""The conditions under which libraries fit: one thread, and no needless warnings."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import sklearn
from sklearn.exceptions import ConvergenceWarning

from stacking.threads import openmp_threads


class _SharedFilters:
    """Warning filters that last while any fit runs.

    Filters belong to the process, so threads that each saved and restored them would undo each
    other. The first fit to start saves them, and the last to end restores them.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running_fits = 0
        self._saved = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._running_fits:
                self._saved.enter_context(warnings.catch_warnings())
            self._running_fits += 1
            # A learner that stops short of convergence still has a score to show.
            warnings.filterwarnings("ignore", category=ConvergenceWarning)

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._running_fits -= 1
            if not self._running_fits:
                self._saved.close()


_FILTERS = _SharedFilters()


@contextmanager
def one_quiet_thread() -> Iterator[None]:
    """Parameters were checked up front, so scikit-learn need not check them in each fit."""
    with (
        openmp_threads(1),
        _FILTERS,
        sklearn.config_context(skip_parameter_validation=True),
        np.errstate(all="ignore"),
    ):
        yield
