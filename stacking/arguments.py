"""A job's arguments are checked at the front, where each frame becomes a source."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from typing import ParamSpec, TypeVar

from stacking.errors import InputError
from stacking.spelling import errors_name_keywords
from stacking.storage.locations import as_path

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# Each is a path or a frame.
TABLES = ("table", "test", "unlabeled", "exclude", "history", "labels")
PATHS = ("model", "judged", "out", "against", "checkpoints")
REQUIRED = ("table", "model", "judged")


def _holds_rows(value: object) -> bool:
    if isinstance(value, Mapping):  # a recipe
        return any(map(_holds_rows, value.values()))
    protocols = ("__arrow_c_stream__", "__dask_graph__", "iloc", "collect_schema")
    return any(hasattr(type(value), name) for name in protocols)


def _checked(name: str, value: object) -> object:
    """No message shows the value, which may be customers' rows."""
    if value is None and name not in REQUIRED:
        return None
    if name in TABLES:
        from stacking.tables.frame_source import path_or_source

        return path_or_source(value, name)
    if name in PATHS:
        as_path(value, f"`{name}`")
    elif name == "target" and not isinstance(value, str):
        raise InputError("`target` must be a column's name. Put the labels in the table.")
    elif _holds_rows(value):
        raise InputError(
            f"`{name}` cannot hold a frame or a series. "
            "Put a column in the table and give its name, and give a table under its own keyword."
        )
    elif hasattr(value, "tolist"):  # such as some of a frame's `columns`
        return value.tolist()
    return value


def job(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """The function gets each table as a path or a `Source`, and its errors name keywords."""
    positions = list(inspect.signature(function).parameters)
    call: Callable[..., Result] = function

    @wraps(function)
    def checked(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        return call(
            *map(_checked, positions, arguments),
            **{name: _checked(name, value) for name, value in keywords.items()},
        )

    return errors_name_keywords(checked)
