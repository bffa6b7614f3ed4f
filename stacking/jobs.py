"""The jobs as functions. Each takes its command's flags as keywords, and returns what `--json` prints."""

import json
from collections.abc import Sequence
from datetime import date as Day
from typing import Any

from stacking.errors import CheckFailed, InputError, TryLater
from stacking.runtime.connecting import Connection, connect
from stacking.storage.files import File, Location, NoSuchTable, list_files
from stacking.storage.locations import checks_paths
from stacking.tables.formats import Formats

# Each function imports what it needs, so that scoring never loads a training library.

INLINE_BYTES = (
    2**26
)  # with less input than this, a job that fits nothing is over before a cluster is up


def _local(files: Sequence[File]) -> str:
    return "inline" if sum(file.size for file in files) < INLINE_BYTES else "threads"


def _names(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _reading(options: dict[str, Any]) -> tuple[Connection, Formats]:
    connection, formats = Connection.take_from(options), Formats(**Formats.take_from(options))
    if options:
        raise InputError(f"There is no option {min(options)!r}.")
    return connection, formats


def _training_input(table: Location, recipe: Any, options: dict[str, Any]) -> Any:
    from stacking.recipes.recipe import load_recipe, recipe_name
    from stacking.training.inputs import TrainingInput
    from stacking.training.level_plans import check_recipe

    found = TrainingInput.find(table, load_recipe(recipe, options), recipe_name(recipe))
    check_recipe(found.recipe)
    return found


def _for_training(found: Any, processes: bool) -> str:
    """Many small fits hold the GIL, and long ones repay the seconds that processes take to start."""
    is_long = found.recipe.segment or found.size >= INLINE_BYTES
    return "processes" if processes and is_long else "threads"


@checks_paths
def train(
    table: Location,
    target: str | None = None,
    out: Location | None = None,
    *,
    recipe: Any = "default",
    checkpoints: Location | None = None,
    processes: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Train a stack on a table, and publish it in the folder `out`.

    `recipe` is a built-in name, the path of a TOML file, or its content as a dict. With `processes`, a long job
    may start worker processes, which need the script to have a `__main__` guard.
    """
    from stacking.reports.pages import training_page
    from stacking.storage.publishing import output_at
    from stacking.training.job import default_checkpoints, train_to_folder

    if out is None:
        raise InputError("Name the model's folder with --out.")
    connection = Connection.take_from(options)
    found, output = (
        _training_input(table, recipe, options | {"target": target}),
        output_at(out, "model"),
    )
    found.refuse_overlap(out)
    with output.opened(), connect(connection, _for_training(found, processes)) as runner:
        return train_to_folder(
            runner,
            found,
            output,
            default_checkpoints(output, checkpoints, found.recipe),
            training_page,
        )


@checks_paths
def compare(
    table: Location,
    target: str | None = None,
    *,
    recipes: Sequence[Any],
    checkpoints: Location | None = None,
    processes: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Train several recipes on the same folds, and compare each with the first."""
    from stacking.storage.checkpoints import Checkpoints
    from stacking.storage.publishing import real_name
    from stacking.training.compare import compare_recipes

    if len(recipes) < 2:
        raise InputError("Give --recipe at least twice.")
    connection = Connection.take_from(options)
    inputs = [_training_input(table, recipe, options | {"target": target}) for recipe in recipes]
    store = (
        Checkpoints(real_name(checkpoints), inputs[0].recipe.trust)
        if checkpoints not in (None, "none")
        else None
    )
    with connect(connection, _for_training(inputs[0], processes)) as runner:
        return compare_recipes(runner, inputs, store)


@checks_paths
def score(
    model: Location,
    table: Location,
    out: Location,
    *,
    date: str | Day | None = None,
    keep: Sequence[str] = (),
    alerts: int | None = None,
    per: str | None = None,
    exclude: Location | None = None,
    min_rows: int = 1,
    max_rejected: float = 0.01,
    accept: Sequence[str] = (),
    replace: bool = False,
    trust: Sequence[str] = (),
    **options: Any,
) -> dict[str, Any]:
    """Score a table, or each day of a range, and publish the scores in the folder or CSV file `out`."""
    from stacking.reports.pages import night_page
    from stacking.scoring.job import ScoreJob, ScoreOptions
    from stacking.scoring.nights import plan_nights, score_nights
    from stacking.storage.models import load_model

    connection, formats = _reading(options)
    nights, loaded = plan_nights(table, out, date), load_model(model, _names(trust))
    accepted = (*_names(accept), *["replace"] * replace)
    settings = ScoreOptions(
        _names(keep), alerts, per, exclude, min_rows, max_rejected, accepted, formats
    )
    settings.check(loaded)
    try:
        files = nights[0].files() if len(nights) == 1 else list_files(nights[-1].location)
    except (NoSuchTable, TryLater):
        if len(nights) == 1:
            raise
        files = []
    with connect(connection, _local(files)) as runner:
        return score_nights(
            ScoreJob(runner, loaded, runner.share(loaded.stack), settings, night_page), nights
        )


@checks_paths
def evaluate(
    judged: Location,
    table: Location,
    *,
    against: Location | None = None,
    alerts: int | None = None,
    per: str | None = None,
    require_better: bool = False,
    trust: Sequence[str] = (),
    **options: Any,
) -> dict[str, Any]:
    """Judge a model, or past scores, by a table's labels. `against` is the champion that it should beat."""
    from stacking.evaluation.engine import ModelSide, Side
    from stacking.evaluation.job import evaluate_sides
    from stacking.evaluation.past_scores import PastScores
    from stacking.storage.models import load_model, model_file
    from stacking.tables.table import open_table_for

    connection, formats = _reading(options)
    if require_better and against is None:
        raise InputError("--require-better needs a champion to beat. Name it with --against.")
    locations = [judged] if against is None else [judged, against]
    found = [
        load_model(each, _names(trust)) if model_file(each) else PastScores.find(each)
        for each in locations
    ]
    files = list_files(table)
    with connect(connection, "inline") as runner:
        sides: list[Side] = [
            each
            if isinstance(each, PastScores)
            else ModelSide.on_workers(runner, runner.share(each.stack))
            for each in found
        ]
        opened = open_table_for(sides[0].schema, str(table), files, runner, formats)
        result = evaluate_sides(runner, sides, opened, alerts, per)
    if require_better and not result["against"]["beaten"]:
        metric = result["against"]["metric"]
        gap = result["against"]["differences"][metric]
        raise CheckFailed(
            f"{judged} does not beat {against}: {metric.replace('_', ' ')} differs by {gap['difference']:+.4g} "
            f"(95%: {gap['low']:+.4g} to {gap['high']:+.4g}).",
            result=result,
        )
    return result


@checks_paths
def explain(
    model: Location, table: Location, row: Any, *, trust: Sequence[str] = (), **options: Any
) -> dict[str, Any]:
    """The score of the row with this id, and the columns that raised it most."""
    from stacking.scoring.explaining import explain_row
    from stacking.storage.models import load_model
    from stacking.tables.table import open_table_for

    connection, formats = _reading(options)
    stack, files = load_model(model, _names(trust)).stack, list_files(table)
    with connect(connection, _local(files)) as runner:
        return explain_row(
            runner,
            stack,
            open_table_for(stack.schema, str(table), files, runner, formats),
            str(row),
        )


@checks_paths
def profile(
    table: Location, target: str | None = None, *, out: Location, **options: Any
) -> dict[str, Any]:
    """Describe a table's columns, by class if there is a target, and write the page `out`."""
    from stacking.profiling.job import profile_table
    from stacking.reports.pages import profile_page
    from stacking.reports.saving import refuse_to_replace, save_page
    from stacking.tables.table import open_table

    connection, formats = _reading(options)
    refuse_to_replace(out, "profile", files := list_files(table))
    with connect(connection, _local(files)) as runner:
        runner.check_paths([files[0].address])
        result = profile_table(runner, open_table(str(table), files, runner, formats), target)
    refuse_to_replace(out, "profile", files)  # a file may have appeared meanwhile
    return {"out": save_page(out, profile_page(result)), **result}


@checks_paths
def inspect(model: Location, *, trust: Sequence[str] = ()) -> dict[str, Any]:
    """What a model needs and holds, with the metrics of its training if they are beside it."""
    from stacking.reports.inspection import describe_model
    from stacking.storage.models import load_model

    loaded = load_model(model, _names(trust))
    try:
        metrics = json.loads(loaded.read_side_file("metrics.json"))
    except (OSError, ValueError):
        metrics = None
    return {
        "model": loaded.url,
        "model_hash": loaded.hash,
        **describe_model(loaded.stack),
        "metrics": metrics,
    }
