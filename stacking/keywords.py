"""The keywords that several jobs share, each group written once.

A job ends in `**options: Unpack[Group]`, which mypy checks. `spell_out_keywords` does the same at
run time, and shows the keywords in `help()`. One that is None, or is not given, leaves the choice
to the recipe, the files or the default.
"""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from functools import wraps
from typing import Any, Literal, ParamSpec, TypedDict, TypeVar, get_args

from stacking.errors import InputError, suggestion

Names = str | Sequence[str]  # one, or several
# A path, or a pandas, Polars, Arrow or Dask frame. These share no type.
TableLike = str | os.PathLike[str] | Any
RecipeTable = Mapping[str, object]  # as TOML would give it

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class ClusterKeywords(TypedDict, total=False):
    """Where a job runs. See `runtime.connecting.Connection`."""

    scheduler: str | None
    scheduler_file: str | None
    workers: int | None
    memory_limit: str | None
    dashboard: bool | None
    timeout: float | None


class FormatKeywords(TypedDict, total=False):
    """How the files are written. See `tables.formats.Formats`."""

    delimiter: str | None
    encoding: str | None
    header: bool | None
    skip_rows: int | None
    sheet: str | None
    decimal: Literal[".", ","] | None
    date_order: Literal["dmy", "mdy"] | None
    date_format: Mapping[str, str] | None
    missing: Names | None
    partition_rows: int | None


class ProblemKeywords(TypedDict, total=False):
    """What is to be learnt. Each is also a flag, and a key of a recipe."""

    test: TableLike | None
    unlabeled: TableLike | None
    id: Names | None
    drop: Names | None
    feature: Names | None
    categorical: Names | None
    number: Names | None
    positive: str | float | bool | None
    weight: str | None
    task: Literal["binary", "multiclass", "regression"] | None
    segment: str | None
    group: str | None
    time: str | None
    gap: str | float | None
    entity: Names | None
    amount: Names | None
    windows: Names | None
    history: TableLike | None
    labels: TableLike | None
    label_time: str | None
    as_of: str | date | None
    seed: int | None
    threshold: str | float | None
    review_cost: float | None
    miss_cost: float | str | None
    time_limit: str | float | None
    accept: Names | None
    trust: Names | None


class MethodKeywords(TypedDict, total=False):
    """How it is learnt. These are the keys of a recipe that have no flag."""

    learners: Sequence[RecipeTable] | None
    steps: Sequence[RecipeTable] | None
    output: Literal["probability", "logit", "label"] | None
    repeats: int | Literal["auto"] | None
    refit: bool | None
    levels: Sequence[RecipeTable] | None
    meta: RecipeTable | None
    folds: RecipeTable | None
    pooled: RecipeTable | None
    min_segment_rows: int | None
    max_cells: int | None
    trial: bool | None
    screen: bool | Literal["alone"] | None


class ReadingKeywords(FormatKeywords, ClusterKeywords, total=False):
    """Those of every job that reads a table."""


class TrainingKeywords(ProblemKeywords, MethodKeywords, ReadingKeywords, total=False):
    """Those of every job that trains."""


def as_names(names: Names) -> tuple[str, ...]:
    if isinstance(names, str):
        return (names,)
    return tuple(names)


def spell_out_keywords(job: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Put each keyword of `**options: Unpack[Group]` in the signature, and refuse any other."""
    signature = inspect.signature(job)
    *named, options = signature.parameters.values()
    [group] = get_args(options.annotation)
    shared = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in group.__annotations__.items()
    ]
    signature = signature.replace(parameters=[*named, *shared])

    @wraps(job)
    def checked(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        for name in keywords:
            if name not in signature.parameters:
                advice = suggestion(name, signature.parameters)
                raise InputError(f"There is no option {name!r}. {advice}")
        return job(*arguments, **keywords)

    checked.__signature__ = signature  # type: ignore[attr-defined]
    return checked
