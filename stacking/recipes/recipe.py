"""What a recipe can say. docs/recipes.md describes each key."""

import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from datetime import date
from importlib import resources
from importlib.resources.abc import Traversable
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)

from stacking.errors import InputError, suggestion
from stacking.recipes.sizes import auto_folds, auto_repeats
from stacking.recipes.strict import Names, Strict, one_or_more, validate

Task = Literal["binary", "multiclass", "regression"]
LENGTH_OF_TIME = r"\d+(\.\d+)?[smhdw]?"
SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def _as_step_table(step: object) -> object:
    """A sampler may stand for its step."""
    return {"step": step} if hasattr(step, "fit_resample") else step


StepTables = tuple[Annotated[dict[str, Any], BeforeValidator(_as_step_table)], ...]


def _checked_threshold(rule: str) -> str:
    share = r"0?\.\d+|[01](\.0*)?|\d(\.\d+)?e-\d+"
    if not re.fullmatch(rf"f1|cost|((precision|recall|rate)=)?({share})", rule):
        raise ValueError(
            f"{rule!r} is not f1, cost, precision=P, recall=R, rate=R or a number from 0 to 1."
        )
    return rule


def _checked_gap(gap: str) -> str:
    if not re.fullmatch(LENGTH_OF_TIME, gap):
        raise ValueError(f"{gap!r} is not a length of time such as 7d, 12h or 2w.")
    return gap


def length_of(text: str) -> float:
    """In seconds or, with no unit, in the time column's own."""
    return float(text.rstrip("smhdw")) * SECONDS.get(text[-1], 1)


def _checked_time_limit(limit: object) -> str:
    text = str(limit)
    if not re.fullmatch(LENGTH_OF_TIME, text) or not length_of(text):
        raise ValueError(f"{text!r} is not a length of time above 0, such as 90s, 10m or 2h.")
    return text


def _checked_fold_count(count: object) -> object:
    if count is None or count == "auto" or count in range(2, 101):
        return count
    raise ValueError(f'{count!r} is not "auto" or a whole number from 2 to 100.')


def _checked_modules(names: tuple[str, ...]) -> tuple[str, ...]:
    for name in names:
        if not name.isidentifier():
            raise ValueError(f"{name!r} is not the name that a library is imported by.")
    return names


def default_name(learner: object) -> str:
    """The built-in name, or the name of the estimator's class."""
    if isinstance(learner, str):
        return learner.replace(":", ".").rpartition(".")[2]
    return type(learner).__name__


def _listed_windows(windows: object) -> tuple[str, ...]:
    items = windows if isinstance(windows, list | tuple) else str(windows).split(",")
    names = tuple(str(item).strip() for item in items)
    for name in names:
        if name != "all" and not length_of(_checked_gap(name)):
            raise ValueError(f"a window of {name} holds no rows.")
    return names


class When(Strict):
    """The tables that a learner takes part in. Rows are a table's effective size."""

    task: Annotated[tuple[Task, ...], BeforeValidator(one_or_more)] = ()
    min_rows: NonNegativeInt = 0
    max_rows: PositiveInt | None = None
    min_columns: NonNegativeInt = 0
    max_columns: PositiveInt | None = None
    installed: Annotated[Names, AfterValidator(_checked_modules)] = ()

    def suits(self, task: str, rows: float, columns: int) -> bool:
        if self.task and task not in self.task:
            return False
        suits_rows = self.min_rows <= rows <= (self.max_rows or rows)
        suits_columns = self.min_columns <= columns <= (self.max_columns or columns)
        return suits_rows and suits_columns

    def absent_libraries(self) -> list[str]:
        """Nothing is imported to find them."""
        return [name for name in self.installed if find_spec(name) is None]


class Search(Strict):
    params: dict[str, Annotated[list[Any], Field(min_length=1)]]
    tries: PositiveInt | None = None  # all of the grid, unless given
    folds: int = Field(default=3, ge=2)


class LearnerSpec(Strict):
    learner: Any  # a built-in name, an import path or an estimator
    name: str | None = None
    params: dict[str, Any] = {}
    steps: StepTables = ()
    scale: bool | None = None
    patience: PositiveInt | None = None
    search: Search | None = None
    transform: Literal["log", "auto"] | None = None  # of a regression's target
    when: When = When()

    @property
    def name_or_default(self) -> str:
        return self.name or default_name(self.learner)


class MetaSpec(LearnerSpec):
    learner: Any = "weights"
    reads: tuple[int | Literal["features"], ...] = ()


class LevelSpec(Strict):
    learners: tuple[LearnerSpec, ...] = ()
    steps: StepTables = ()
    output: Literal["probability", "logit", "label"] = "probability"
    repeats: int = Field(default=1, ge=1, le=100)
    refit: bool = False


class LaterLevelSpec(LevelSpec):
    learners: tuple[LearnerSpec, ...] = Field(min_length=1)
    max_cells: int | None = Field(default=None, ge=1000)
    reads: tuple[int | Literal["features"], ...] = ()


class FoldsSpec(Strict):
    kind: Literal["stratified", "plain", "mixture"] = "stratified"
    count: Annotated[int | Literal["auto"] | None, BeforeValidator(_checked_fold_count)] = None
    shuffle: bool = True
    column: str | None = None
    holdout: float | None = Field(default=None, gt=0, lt=1)


class Recipe(LevelSpec):
    """Its own learners are the first level."""

    repeats: Annotated[int, Field(ge=1, le=100)] | Literal["auto"] = 1  # type: ignore[assignment]
    levels: tuple[LaterLevelSpec, ...] = ()
    meta: MetaSpec = MetaSpec()
    folds: FoldsSpec = FoldsSpec()
    pooled: LearnerSpec | None = None
    min_segment_rows: PositiveInt = 50
    max_cells: int = Field(default=20_000_000, ge=1000)
    trial: bool = False  # on a large table, leave out the learners that add nothing on a sample
    screen: Literal[True, False, "alone"] = False

    target: str | None = None
    test: str | None = None
    unlabeled: str | None = None
    id: Names = ()
    drop: Names = ()
    feature: Names = ()
    categorical: Names = ()
    number: Names = ()
    positive: Any = None
    weight: str | None = None
    task: Task | None = None
    segment: str | None = None
    group: str | None = None
    time: str | None = None
    gap: Annotated[str, BeforeValidator(str), AfterValidator(_checked_gap)] = "0"
    entity: Names = ()
    amount: Names = ()
    windows: Annotated[tuple[str, ...], BeforeValidator(_listed_windows)] = ()
    history: str | None = None
    labels: str | None = None
    label_time: str | None = None
    as_of: date | None = None
    seed: int = Field(default=0, ge=0, lt=2**30)
    threshold: Annotated[str, BeforeValidator(str), AfterValidator(_checked_threshold)] = "f1"
    review_cost: NonNegativeFloat | None = None
    miss_cost: NonNegativeFloat | str | None = Field(default=None, union_mode="left_to_right")
    time_limit: Annotated[str, BeforeValidator(_checked_time_limit)] | None = None
    accept: Names = ()
    trust: Names = ()

    delimiter: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: NonNegativeInt | None = None
    sheet: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    date_format: dict[str, str] | None = None
    missing: Names = ()
    partition_rows: PositiveInt | None = None

    @model_validator(mode="after")
    def _refuse_segments_alone(self) -> Self:
        if self.screen == "alone" and self.segment:
            raise ValueError(
                'screen = "alone" serves one booster for all rows, so it cannot have segments. '
                "Leave out one of the two."
            )
        return self

    def for_size(self, rows: float, columns: int, most_folds: int = 0) -> "Recipe":
        """Settle what is "auto". `most_folds` is what the table's classes and its kind allow."""
        folds = self.folds
        if folds.count == "auto":
            count = None if folds.holdout else auto_folds(rows, columns, most_folds)
            folds = folds.model_copy(update={"count": count})
        repeats = self.repeats
        if repeats == "auto":
            repeats = 1 if self.segment else auto_repeats(rows, columns, int(folds.count or 0))
        return self.model_copy(update={"folds": folds, "repeats": repeats})

    @property
    def gap_length(self) -> float:
        return length_of(self.gap)


RecipeSource = str | os.PathLike[str] | Mapping[str, Any]


def built_in_names() -> list[str]:
    files = resources.files("stacking.recipes").iterdir()
    return sorted(file.name.removesuffix(".toml") for file in files if file.name.endswith(".toml"))


def read_recipe(source: RecipeSource) -> dict[str, Any]:
    """Its content, laid over that of the recipe which it extends."""
    return _read_extended(source, extended_by=[])


def _read_extended(source: RecipeSource, extended_by: list[str]) -> dict[str, Any]:
    content = dict(source) if isinstance(source, Mapping) else _read_file(os.fspath(source))
    base = content.pop("extends", None)
    if base is None:
        return content
    where = f"Recipe {recipe_name(source)}"
    if not isinstance(base, str | os.PathLike):
        raise InputError(f"{where}, extends: give one built-in name or path, not {base!r}.")
    base = _locate(os.fspath(base), named_in=source)
    if base in extended_by:
        circle = [*extended_by[extended_by.index(base) :], base]
        raise InputError(
            f"Recipes extend each other in a circle: {' extends '.join(map(recipe_name, circle))}. "
            "Remove one `extends`."
        )
    inherited = _read_extended(base, [*extended_by, base])
    validate(Recipe, inherited, f"Recipe {recipe_name(base)}")
    validate(Recipe, content, where)
    if "learners" in content:
        content["learners"] = _merged_learners(inherited.get("learners", ()), content["learners"])
        inherited = for_other_learners(inherited)
    return inherited | content


def for_other_learners(content: Mapping[str, Any]) -> dict[str, Any]:
    """Whoever names learners is served just those, unless they ask for a screen themselves."""
    return {key: value for key, value in content.items() if (key, value) != ("screen", True)}


def _locate(base: str, named_in: RecipeSource) -> str:
    """A built-in name, or the real path of a file."""
    if base in built_in_names():
        return base
    folder = "" if isinstance(named_in, Mapping) else os.path.dirname(named_in)
    return os.path.realpath(os.path.join(folder, base))


def _merged_learners(inherited: Sequence[object], added: Sequence[object]) -> list[object]:
    """Added learners take the place of all those with their name. The others come last."""

    def name_of(table: object) -> str:
        return LearnerSpec.model_validate(table).name_or_default

    added_names = set(map(name_of, added))
    unplaced = list(added)
    merged = []
    for table in inherited:
        name = name_of(table)
        if name in added_names:
            merged += [other for other in unplaced if name_of(other) == name]
            unplaced = [other for other in unplaced if name_of(other) != name]
        else:
            merged.append(table)
    return merged + unplaced


def _read_file(name: str) -> dict[str, Any]:
    file: Traversable = Path(name)
    if name in built_in_names():
        file = resources.files("stacking.recipes") / f"{name}.toml"
    if not file.is_file():
        raise InputError(
            f"There is no built-in recipe or recipe file {name!r}. "
            f"{suggestion(os.path.basename(name), built_in_names())}"
        )
    try:
        content = tomllib.loads(file.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Recipe {name} is not TOML in UTF-8: {error}.") from error
    if not content:
        raise InputError(
            f"Recipe {name} is empty. Fill it in, or leave out --recipe for the default."
        )
    return content


def recipe_name(source: RecipeSource) -> str:
    if isinstance(source, Mapping):
        return "custom"
    path = Path(source)
    return path.stem if path.suffix.lower() == ".toml" else path.name


def load_recipe(source: RecipeSource, options: Mapping[str, Any]) -> Recipe:
    """Options win over the recipe. One that names no learners gets those of the default."""
    content = read_recipe(source)
    validate(Recipe, content, f"Recipe {recipe_name(source)}")
    asks_for_screen = "screen" in content and source not in built_in_names()
    if "learners" not in content:
        content = read_recipe("default") | content
    if options.get("learners") and not asks_for_screen:
        content = for_other_learners(content)
    given = {}
    for name, value in options.items():
        if isinstance(value, os.PathLike):
            given[name] = os.fspath(value)
        elif value is not None and value not in ((), []):
            given[name] = value
    return validate(Recipe, content | given, "Options")
