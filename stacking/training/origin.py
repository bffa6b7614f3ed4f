"""What a model was made from. It is kept beside the model, whose hash thus depends on no path."""

from collections.abc import Mapping
from datetime import UTC, date, datetime
from typing import TypedDict, cast

from stacking.credentials import without_credentials
from stacking.keywords import FormatKeywords, ProblemKeywords
from stacking.recipes.recipe import LearnerSpec
from stacking.storage.locations import real_name
from stacking.tables.parsing.dates import iso
from stacking.tables.sources import Source, Version
from stacking.training.code_digests import library_versions
from stacking.training.level_plans import IDLE
from stacking.training.plan import TrainingPlan

FLAGS = ("target", *ProblemKeywords.__annotations__, *FormatKeywords.__annotations__)


class Input(TypedDict):
    name: str
    files: list[Version]


class Period(TypedDict):
    column: str
    start: str | float
    end: str | float


class Origin(TypedDict):
    inputs: dict[str, Input]  # by role: "table", or the flag that named it
    period: Period | None
    flags: dict[str, object]  # that were given, also through the recipe
    seed: int
    recipe: dict[str, object]  # with the flags, and with nothing left to the day or the machine
    unwritten: list[str]  # the frames and Python objects that `recipe` only names
    versions: dict[str, str]


def _plain(value: object, unwritten: list[str]) -> object:
    """As TOML and JSON can both hold it."""
    if isinstance(value, Mapping):
        items = value.items()
        return {str(key): _plain(item, unwritten) for key, item in items if item is not None}
    if isinstance(value, list | tuple):
        return [_plain(item, unwritten) for item in value]
    if hasattr(value, "tolist"):
        return _plain(value.tolist(), unwritten)
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, str | int | float):
        return value
    unwritten.append(type(value).__name__)
    return " ".join(repr(value).split())


def _learners_that_ran(plan: TrainingPlan) -> tuple[LearnerSpec, ...]:
    """Those that a trial dropped stay, since it drops them again."""
    schema = plan.schema
    skipped = {name for name, reason in plan.skipped_learners.items() if reason != IDLE}
    suited = [
        learner
        for learner in plan.recipe.learners
        if learner.when.suits(schema.task, plan.table.census.effective_rows, len(schema.features))
    ]
    names = plan.levels[0].suited
    return tuple(
        learner.model_copy(update={"name": name})
        for learner, name in zip(suited, names, strict=True)
        if name not in skipped
    )


def _period(plan: TrainingPlan) -> Period | None:
    period = plan.period
    if period is None:
        return None
    if period["kind"] == "date":
        return Period(column=period["column"], start=iso(period["start"]), end=iso(period["end"]))
    return Period(column=period["column"], start=period["start"], end=period["end"])


def describe_origin(plan: TrainingPlan) -> Origin:
    sources: Mapping[str, Source] = plan.request.sources
    recipe = plan.recipe
    given = plan.request.recipe.model_dump(include=set(FLAGS), exclude_defaults=True)
    settled: dict[str, object] = {"learners": _learners_that_ran(plan), "time_limit": None}
    if plan.schema.time and plan.roles.time_kind == "date" and recipe.gap_length:
        settled["as_of"] = recipe.as_of or datetime.now(UTC).date()
    unwritten = []
    for role in sources.keys() - {"table"}:
        if role not in FLAGS:
            unwritten.append("the earlier days of a backtest")
        elif sources[role].urls:
            given[role] = without_credentials(given.get(role, ""))
            settled[role] = without_credentials(real_name(getattr(recipe, role)))
        else:
            unwritten.append(f"the frame of {role}")
    content = recipe.model_copy(update=settled).model_dump(exclude_defaults=True)
    return Origin(
        inputs={
            role: Input(name=source.name, files=source.fingerprint)
            for role, source in sources.items()
        },
        period=_period(plan),
        flags=cast(dict[str, object], _plain(given, [])),
        seed=recipe.seed,
        recipe=cast(dict[str, object], _plain(content | {"seed": recipe.seed}, unwritten)),
        unwritten=sorted(set(unwritten)),
        versions=library_versions(),
    )
