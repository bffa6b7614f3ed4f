"""How many threads LightGBM takes.

Its own setting holds for a whole process, so fits that ran side by side with different counts would
change it under each other. It is therefore always told to follow OpenMP, whose count belongs to the
calling thread.
"""

from contextlib import AbstractContextManager, suppress
from functools import cache
from typing import cast

from threadpoolctl import ThreadpoolController

FOLLOW_OPENMP = 0  # as LightGBM's `num_threads`


@cache
def _openmp_pools() -> ThreadpoolController:
    with suppress(ImportError, OSError):  # a learner that needs it says so
        import lightgbm  # noqa: F401
    return ThreadpoolController().select(user_api="openmp")


def openmp_threads(count: int) -> AbstractContextManager[object]:
    """Holds for the calling thread only."""
    return cast(AbstractContextManager[object], _openmp_pools().limit(limits=count))
