"""The backtest as a function. Like those of `jobs`, it imports what it needs when it is called."""

from datetime import date, timedelta
from typing import TYPE_CHECKING, Unpack

from stacking.arguments import job
from stacking.errors import InputError
from stacking.jobs import local_for_training, training_input
from stacking.keywords import Names, TableLike, TrainingKeywords, as_names, spell_out_keywords
from stacking.runtime.connecting import Connection, connect
from stacking.storage.locations import Location
from stacking.tables.formats import Formats

if TYPE_CHECKING:
    from stacking.backtesting.job import Backtest
    from stacking.recipes.recipe import RecipeSource


@job
@spell_out_keywords
def backtest(
    table: TableLike,
    target: str | None = None,
    out: Location | None = None,
    *,
    every: str | None = None,
    window: str | None = None,
    start: str | date | None = None,
    recipe: "RecipeSource" = "default",
    alerts: int | None = None,
    per: str | None = None,
    cooldown: str | timedelta | None = None,
    keep: Names = (),
    by: Names = (),
    checkpoints: Location | None = None,
    processes: bool = False,
    **options: Unpack[TrainingKeywords],
) -> "Backtest":
    """Retrain `every` so often, and score the days that follow as the nightly job would have.

    Each model is fitted on the last `window` of rows whose labels were ripe, or else on all such
    rows. `start` is the day of the first training. The folder `out` gets the models, the scores,
    the figures and the page. The other keywords are those of `train`, `score` and `evaluate`.
    """
    from stacking.backtesting.folder import BacktestFolder
    from stacking.backtesting.job import run_backtest
    from stacking.backtesting.replay import Pages
    from stacking.backtesting.request import BacktestRequest, split_checks
    from stacking.backtesting.windows import Schedule
    from stacking.reports.pages import night_page, review_page, training_page
    from stacking.scoring.options import ScoreOptions

    if out is None:
        raise InputError("Name the backtest's folder with --out.")
    connection = Connection.take_from(dict(options))
    training_checks, scoring_checks = split_checks(as_names(options.get("accept") or ()))
    inputs = training_input(table, target, recipe, {**options, "accept": training_checks})
    settings = inputs.recipe
    scoring = ScoreOptions(
        keep=as_names(keep),
        alerts=alerts,
        per=per,
        cooldown=cooldown,
        history=inputs.history,
        labels=inputs.labels if settings.entity else None,
        accept=sorted({*scoring_checks, *split_checks(settings.accept)[1]}),
        formats=Formats(**Formats.take_from(dict(settings))),
    )
    request = BacktestRequest(
        training=inputs,
        scoring=scoring,
        schedule=Schedule.of(every=every, window=window, start=start),
        by=list(dict.fromkeys(as_names(by))),
        checkpoints=checkpoints,
    )
    inputs.refuse_overlap(out)
    folder = BacktestFolder.at(out)
    pages = Pages(training=training_page, night=night_page, review=review_page)
    with connect(connection, local_for_training(inputs, processes)) as runner:
        return run_backtest(runner, request, folder, pages)
