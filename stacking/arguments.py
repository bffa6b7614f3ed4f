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
REQUIRED = ("table", "model", "judged")  # unless the job gives them a default


def _holds_rows(value: object) -> bool:
    if isinstance(value, Mapping):  # a recipe
        return any(map(_holds_rows, value.values()))
    protocols = ("__arrow_c_stream__", "__dask_graph__", "iloc", "collect_schema")
    return any(hasattr(type(value), name) for name in protocols)


def _checked(parameter: inspect.Parameter, value: object) -> object:
    """No message shows the value, which may be customers' rows."""
    name = parameter.name
    if value is None and (name not in REQUIRED or parameter.default is None):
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


def _named(name: str, parameters: Mapping[str, inspect.Parameter]) -> inspect.Parameter:
    """A keyword that the job lacks is for the job to refuse."""
    return parameters.get(name, inspect.Parameter("unknown", inspect.Parameter.KEYWORD_ONLY))


def job(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """The function gets each table as a path or a `Source`, and its errors name keywords."""
    parameters = inspect.signature(function).parameters
    call: Callable[..., Result] = function

    @wraps(function)
    def checked(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        return call(
            *map(_checked, parameters.values(), arguments),
            **{name: _checked(_named(name, parameters), value) for name, value in keywords.items()},
        )

    return errors_name_keywords(checked)
