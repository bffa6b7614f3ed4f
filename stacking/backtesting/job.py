"""The backtest job: cut the table into days, replay them, and judge the scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import NotRequired, TypedDict

from stacking.backtesting.days import Days, cut_into_days
from stacking.backtesting.folder import (
    DAYS,
    FIGURES,
    PAGE,
    SCORES,
    BacktestFolder,
    model_name,
    night_name,
)
from stacking.backtesting.replay import Pages, Replay
from stacking.backtesting.request import BacktestRequest
from stacking.backtesting.windows import ONE_DAY, Window
from stacking.errors import CheckFailed
from stacking.evaluation.inputs import EvaluationInput
from stacking.evaluation.job import review
from stacking.evaluation.outcome import UnfitLabels
from stacking.evaluation.past_scores import PastScores
from stacking.evaluation.result import Evaluation
from stacking.progress import log
from stacking.runtime.runner import Runner
from stacking.runtime.side_by_side import Turn, side_by_side
from stacking.scoring.nights import parse_days
from stacking.storage.files import list_files


class DaySpan(TypedDict):
    """Both days count."""

    first: str
    last: str


class WindowResult(TypedDict):
    model: str
    as_of: str  # the day on which it was trained
    trained: DaySpan
    history: DaySpan | None  # the table's earlier days, which only fed its features
    scored: DaySpan
    evaluation: Evaluation | None  # what `evaluate` gives for its nights
    not_judged: NotRequired[str]  # why there is none


class StoppedNight(TypedDict):
    date: str
    reason: str


class Backtest(TypedDict):
    out: str
    days: str  # the path of each day's rows, with {date} in it
    scores: str
    report: str
    windows: list[WindowResult]
    stopped: list[StoppedNight]
    empty_days: list[str]  # those that had no rows to score
    undated_rows: int  # left out, since they have no time or a stray one
    evaluation: Evaluation  # of all the nights


def _span(first: date, last: date) -> DaySpan:
    return DaySpan(first=str(first), last=str(last))


@dataclass(frozen=True, kw_only=True)
class _Judge:
    runner: Runner
    request: BacktestRequest
    folder: BacktestFolder
    days: Days
    published: Sequence[date]

    def evaluate(self, first: date, last: date) -> Evaluation:
        request = self.request
        labels = request.training.labels
        nights = [day for day in self.published if first <= day <= last]
        if not nights:
            raise UnfitLabels("None of its nights was published.")
        files = [file for day in nights for file in list_files(self.folder.url_of(night_name(day)))]
        scores = PastScores.of(self.folder.url_of(SCORES), files)
        inputs = EvaluationInput(
            contenders=[scores],
            table=None if labels else self.days.only(nights),
            labels=labels,
            history=None,
            label_time=request.training.recipe.label_time if labels else None,
            as_of=request.training.recipe.as_of if labels else None,
            accept=(),
            formats=request.scoring.formats,
            amount=request.amount if scores.schema.task == "binary" else None,
            by=request.by,
            days=parse_days(f"{first}..{last}"),
        )
        return review(self.runner, inputs, request.scoring.alerts, request.scoring.per)

    def describe(self, window: Window, turn: Turn) -> WindowResult:
        result = WindowResult(
            model=self.folder.url_of(model_name(window.as_of)),
            as_of=str(window.as_of),
            trained=_span(window.first_trained, window.last_trained),
            history=None,
            scored=_span(window.as_of, window.last_scored),
            evaluation=None,
        )
        if self.request.training.recipe.entity and self.days.before(window.first_trained):
            result["history"] = _span(min(self.days.files), window.first_trained - ONE_DAY)
        try:
            result["evaluation"] = self.evaluate(window.as_of, window.last_scored)
        except UnfitLabels as error:  # such as a last window whose labels are not ripe
            result["not_judged"] = str(error)
        return result


def _plan_windows(request: BacktestRequest, days: Days) -> list[Window]:
    recipe = request.training.recipe
    last = max(days.files)
    if recipe.as_of:
        last = min(last, recipe.as_of - ONE_DAY)
    return request.schedule.windows(min(days.files), last, recipe.gap_length)


def _backtest(
    runner: Runner, request: BacktestRequest, folder: BacktestFolder, days: Days, pages: Pages
) -> Backtest:
    windows = _plan_windows(request, days)
    replay = Replay(
        runner=runner, request=request, folder=folder, days=days, windows=windows, pages=pages
    )
    folder.withdraw_outdated(replay.digests())
    replay.train()
    stopped = replay.score()

    nights = [day for window in windows for day in window.scored_days]
    published = [day for day in nights if day in days.files and day not in stopped]
    if stopped and not published:
        raise CheckFailed(f"Every night was stopped. The first: {stopped[min(stopped)]}")
    judge = _Judge(
        runner=runner,
        request=request,
        folder=folder,
        days=days,
        published=published,
    )
    return Backtest(
        out=folder.url,
        days=days.template,
        scores=folder.url_of(SCORES),
        report=folder.url_of(PAGE),
        evaluation=judge.evaluate(nights[0], nights[-1]),
        windows=side_by_side(runner, judge.describe, windows),
        stopped=[StoppedNight(date=str(day), reason=reason) for day, reason in stopped.items()],
        empty_days=[str(day) for day in nights if day not in days.files],
        undated_rows=days.undated_rows,
    )


def run_backtest(
    runner: Runner, request: BacktestRequest, folder: BacktestFolder, pages: Pages
) -> Backtest:
    """The lock on the days is that of the whole folder."""
    with folder.output(DAYS).opened() as output:
        days = cut_into_days(runner, request.training.table, request.cutting, output)
        if days.undated_rows:
            log.warning(
                "%s rows have no time, or one far from all the others, and are left out.",
                f"{days.undated_rows:,}",
            )
        result = _backtest(runner, request.for_days(days), folder, days, pages)
        page = pages.review({**result["evaluation"], "backtest": result})
        folder.write_json(FIGURES, result)
        folder.write(PAGE, page)
    return result
