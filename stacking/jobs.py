"""The jobs as functions. Each takes its command's flags, and returns what `--json` prints.

A table is a path or a frame. Each job imports what it needs when it is called, so that
scoring never loads a training library.
"""

from collections.abc import Sequence
from dataclasses import replace as replaced
from datetime import date as Day
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Unpack, cast

from stacking.arguments import job
from stacking.errors import CheckFailed, InputError
from stacking.keywords import (
    Names,
    ReadingKeywords,
    TableLike,
    TrainingKeywords,
    as_names,
    spell_out_keywords,
)
from stacking.runtime.connecting import Connection, connect
from stacking.storage.locations import Location
from stacking.tables.formats import Formats

if TYPE_CHECKING:
    from stacking.evaluation.result import Evaluation
    from stacking.recipes.recipe import RecipeSource
    from stacking.reports.results import Inspection, Profile
    from stacking.scoring.explaining import Explanation
    from stacking.scoring.manifest import NightResult, NightResults
    from stacking.training.compare import Comparison
    from stacking.training.inputs import TrainingInput
    from stacking.training.summary import TrainingSummary

# With less input than this, a training does not repay the start of processes.
INLINE_BYTES = 2**26
MOST_INLINE_LEARNERS = 4


def _connection(options: ReadingKeywords) -> Connection:
    return Connection.take_from(dict(options))


def _formats(options: ReadingKeywords) -> Formats:
    return Formats(**Formats.take_from(dict(options)))


def local_for_training(inputs: "TrainingInput", processes: bool) -> str:
    """Many small fits hold the GIL, and long ones repay the seconds that processes take.

    A few learners need no scheduler to order their fits, and importing one is a tenth of their job.
    """
    recipe = inputs.recipe
    if recipe.segment or inputs.size >= INLINE_BYTES:
        return "processes" if processes else "threads"
    is_short = 0 < len(recipe.learners) <= MOST_INLINE_LEARNERS and not recipe.levels
    return "inline" if is_short else "threads"


def training_input(
    table: TableLike, target: str | None, recipe: "RecipeSource", options: TrainingKeywords
) -> "TrainingInput":
    from stacking.recipes.recipe import Recipe, load_recipe, recipe_name
    from stacking.tables.sources import Source
    from stacking.training.inputs import TrainingInput
    from stacking.training.level_plans import check_recipe

    overrides = {name: value for name, value in options.items() if name in Recipe.model_fields}
    overrides["target"] = target
    # A recipe holds only a frame's name, so there is nothing to look for under it.
    frames = {name: value for name, value in overrides.items() if isinstance(value, Source)}
    loaded = load_recipe(recipe, overrides | {name: frame.name for name, frame in frames.items()})
    with_paths = loaded.model_copy(update=dict.fromkeys(frames))
    inputs = TrainingInput.find(table, with_paths, recipe_name(recipe))
    check_recipe(loaded)
    return replaced(inputs, recipe=loaded, **cast("dict[str, Any]", frames))


@job
@spell_out_keywords
def train(
    table: TableLike,
    target: str | None = None,
    out: Location | None = None,
    *,
    recipe: "RecipeSource" = "default",
    checkpoints: Location | None = None,
    processes: bool = False,
    **options: Unpack[TrainingKeywords],
) -> "TrainingSummary":
    """Train a stack on a table, and publish it in the folder `out`.

    `recipe` is a built-in name, the path of a TOML file, or its content as a dict. A keyword that
    is not None wins over the recipe's key of that name. With `processes`, a long job may start
    worker processes, which need the script to have a `__main__` guard.
    """
    from stacking.reports.pages import training_page
    from stacking.storage.publishing import output_at
    from stacking.training.job import default_checkpoints, train_to_folder

    if out is None:
        raise InputError("Name the model's folder with --out.")
    connection = _connection(options)
    inputs = training_input(table, target, recipe, options)
    output = output_at(out, "model")
    inputs.refuse_overlap(out)
    with output.opened(), connect(connection, local_for_training(inputs, processes)) as runner:
        store = default_checkpoints(output, checkpoints, inputs.recipe)
        return train_to_folder(runner, inputs, output, store, training_page)


@job
@spell_out_keywords
def compare(
    table: TableLike,
    target: str | None = None,
    *,
    recipes: "Sequence[RecipeSource]",
    checkpoints: Location | None = None,
    processes: bool = False,
    **options: Unpack[TrainingKeywords],
) -> "Comparison":
    """Train several recipes on the same folds, and compare each with the first."""
    from stacking.storage.checkpoints import Checkpoints
    from stacking.storage.locations import real_name
    from stacking.training.compare import compare_recipes

    if len(recipes) < 2:
        raise InputError("A comparison needs at least two recipes. Name another.")
    connection = _connection(options)
    inputs = [training_input(table, target, recipe, options) for recipe in recipes]
    store = None
    if checkpoints is not None and checkpoints != "none":
        store = Checkpoints(real_name(checkpoints), inputs[0].recipe.trust)
    with connect(connection, local_for_training(inputs[0], processes)) as runner:
        return compare_recipes(runner, inputs, store)


@job
@spell_out_keywords
def score(
    model: Location,
    table: TableLike,
    out: Location,
    *,
    date: str | Day | None = None,
    keep: Names = (),
    alerts: int | None = None,
    per: str | None = None,
    exclude: TableLike | None = None,
    cooldown: str | timedelta | None = None,
    reasons: int | None = None,
    history: TableLike | None = None,
    labels: TableLike | None = None,
    exact: bool = False,
    min_rows: int = 1,
    max_rejected: float = 0.01,
    accept: Names = (),
    replace: bool = False,
    trust: Names = (),
    **options: Unpack[ReadingKeywords],
) -> "NightResult | NightResults":
    """Score a table, and publish the scores in the folder or CSV file `out`.

    Returns the manifest or, if `date` is a range of several days, their manifests under "days".
    With `exact`, the whole stack scores every row, although the model has a screen.
    """
    from stacking.reports.pages import night_page
    from stacking.scoring.job import ScoreJob
    from stacking.scoring.nights import plan_nights, refuse_absent_input, score_nights
    from stacking.scoring.options import ScoreOptions
    from stacking.storage.models import load_model

    connection = _connection(options)
    accepted = as_names(accept)
    if replace:
        accepted += ("replace",)
    settings = ScoreOptions(
        keep=as_names(keep),
        alerts=alerts,
        per=per,
        exclude=exclude,
        cooldown=cooldown,
        reasons=reasons,
        history=history,
        labels=labels,
        exact=exact,
        min_rows=min_rows,
        max_rejected=max_rejected,
        accept=accepted,
        formats=_formats(options),
    )
    nights = plan_nights(table, out, date)
    loaded = load_model(model, as_names(trust), exact)
    settings.check(loaded)
    refuse_absent_input(nights)
    with connect(connection, "inline") as runner:
        score_job = ScoreJob(
            runner=runner,
            model=loaded,
            shared_stack=runner.share(loaded.stack),
            options=settings,
            render=night_page,
        )
        return score_nights(score_job, nights)


@job
@spell_out_keywords
def evaluate(
    judged: Location,
    table: TableLike | None = None,
    *,
    date: str | Day | None = None,
    labels: TableLike | None = None,
    label_time: str | None = None,
    as_of: str | Day | None = None,
    history: TableLike | None = None,
    against: Location | None = None,
    alerts: int | None = None,
    per: str | None = None,
    amount: str | None = None,
    by: Names = (),
    metric: str | None = None,
    require_better: bool = False,
    out: Location | None = None,
    exact: bool = False,
    accept: Names = (),
    trust: Names = (),
    **options: Unpack[ReadingKeywords],
) -> "Evaluation":
    """Judge a model, or past scores, by a table's labels. `against` is the champion to beat.

    `labels` has the labels by id, or lists the positives. Past scores then need no `table`.
    `out` is the review as a page.
    """
    from stacking.evaluation.dated import table_of_days
    from stacking.evaluation.inputs import EvaluationInput, as_day, find_contender
    from stacking.evaluation.job import review
    from stacking.features.background_tables import history_at, optional_history
    from stacking.reports.pages import review_page
    from stacking.reports.saving import refuse_to_replace, save_page
    from stacking.scoring.nights import parse_days

    connection = _connection(options)
    formats = _formats(options)
    if require_better and against is None:
        raise InputError("--require-better needs a champion to beat. Name it with --against.")
    locations = [location for location in (judged, against) if location is not None]
    days = parse_days(date) if date is not None else []
    inputs = EvaluationInput(
        contenders=[
            find_contender(location, as_names(trust), exact, days=days) for location in locations
        ],
        table=table_of_days(table, days) if table else None,
        labels=history_at(labels) if labels else None,
        history=optional_history(history or None),
        label_time=label_time,
        as_of=as_day(as_of),
        accept=as_names(accept),
        formats=formats,
        amount=amount,
        by=list(dict.fromkeys(as_names(by))),
        metric=metric,
        days=days,
    )
    if out is not None:
        refuse_to_replace(out, "review", inputs.urls)
    with connect(connection, "inline") as runner:
        result = review(runner, inputs, alerts, per)
    if out is not None:
        refuse_to_replace(out, "review", inputs.urls)  # a file may have appeared meanwhile
        result["out"] = save_page(out, review_page(result))
    if require_better and not result["against"]["beaten"]:
        metric = result["against"]["metric"]
        gap = result["against"]["differences"][metric]
        raise CheckFailed(
            f"{judged} does not beat {against}: {metric.replace('_', ' ')} differs by "
            f"{gap['difference']:+.4g} (95%: {gap['low']:+.4g} to {gap['high']:+.4g}).",
            result=dict(result),
        )
    return result


@job
@spell_out_keywords
def explain(
    model: Location,
    table: TableLike,
    row: object,
    *,
    history: TableLike | None = None,
    labels: TableLike | None = None,
    exact: bool = False,
    accept: Names = (),
    trust: Names = (),
    **options: Unpack[ReadingKeywords],
) -> "Explanation":
    """The score of the row with this id, and the columns that raised it most."""
    from stacking.features.background_tables import BackgroundTables
    from stacking.scoring.explaining import explain_row
    from stacking.storage.models import load_model
    from stacking.tables.sources import source_of

    connection = _connection(options)
    formats = _formats(options)
    stack = load_model(model, as_names(trust), exact).stack
    source = source_of(table)
    tables = BackgroundTables.find(stack.schema, history, labels, accept)
    with connect(connection, "inline") as runner:
        return explain_row(runner, stack, source, formats=formats, row=str(row), tables=tables)


@job
@spell_out_keywords
def profile(
    table: TableLike,
    target: str | None = None,
    *,
    out: Location,
    **options: Unpack[ReadingKeywords],
) -> "Profile":
    """Describe a table's columns, by class if there is a target, and write the page `out`."""
    from stacking.profiling.job import profile_table
    from stacking.reports.pages import profile_page
    from stacking.reports.saving import refuse_to_replace, save_page
    from stacking.tables.sources import source_of

    connection = _connection(options)
    formats = _formats(options)
    source = source_of(table).expecting([target] if target else [])
    refuse_to_replace(out, "profile", source.urls)
    with connect(connection, "inline") as runner:
        result = profile_table(runner, source.open(runner, formats), target)
    refuse_to_replace(out, "profile", source.urls)  # a file may have appeared meanwhile
    return cast("Profile", {"out": save_page(out, profile_page(result)), **result})


@job
def inspect(model: Location, *, out: Location | None = None, trust: Names = ()) -> "Inspection":
    """What a model needs and holds, with the metrics of its training if they are beside it.

    `out` is a TOML file for the recipe that trains it again.
    """
    from stacking.reports.inspection import describe_model
    from stacking.reports.origin import write_recipe
    from stacking.storage.models import load_model

    loaded = load_model(model, as_names(trust))
    metrics = loaded.metrics()
    origin = (metrics or {}).get("origin")
    if out is not None:
        write_recipe(origin, loaded.hash, out)
    identity = {"model": loaded.url, "model_hash": loaded.hash, "origin": origin}
    return cast("Inspection", {**identity, **describe_model(loaded.stack), "metrics": metrics})
