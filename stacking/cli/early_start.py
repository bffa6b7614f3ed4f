"""Guess from a command's arguments, before any slow import, whether it will start processes."""

import os
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from stacking.jobs import INLINE_BYTES
from stacking.runtime.connection import Connection

TRAINING_MODULES = ("stacking.training.job", "lightgbm")
SCORING_MODULES = ("stacking.scoring.job", "pandas")


def _is_large(table: str) -> bool:
    """Of a local file or folder. Anything else would be slow to tell."""
    size = 0
    with suppress(OSError):
        for path in Path(table).rglob("*") if os.path.isdir(table) else [Path(table)]:
            size += path.stat().st_size
            if size >= INLINE_BYTES:
                return True
    return False


def workers_starting_early(arguments: Mapping[str, object]) -> AbstractContextManager[None]:
    """A wrong guess costs only time."""
    connection = Connection.take_from(dict(arguments))
    is_training = bool(arguments.get("processes"))
    asks_for_processes = connection.workers or connection.memory_limit
    if connection.is_named:
        return nullcontext()
    if not asks_for_processes and not (is_training and _is_large(str(arguments["table"]))):
        return nullcontext()

    from stacking.runtime.preloading import preloading

    return preloading(TRAINING_MODULES if is_training else SCORING_MODULES)
