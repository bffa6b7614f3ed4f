"""Score the nights of all windows, in order. Those of one model share a pass over their history."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import partial

from stacking.backtesting.days import Days
from stacking.backtesting.folder import BacktestFolder, model_name, night_name
from stacking.backtesting.windows import Window
from stacking.errors import CheckFailed
from stacking.features.background import Background
from stacking.features.history.sharing import share_history
from stacking.features.history.summary import MOST_DAYS_BACK
from stacking.progress import log
from stacking.runtime.runner import Runner
from stacking.runtime.side_by_side import Turn, side_by_side
from stacking.scoring.job import Render, ScoreJob
from stacking.scoring.nights import Night, score_night
from stacking.scoring.options import ScoreOptions
from stacking.storage.models import load_model
from stacking.tables.sources import source_of

# So that each run still finds the summary of history that the last one left.
LONGEST_RUN = timedelta(MOST_DAYS_BACK - 1)


@dataclass(frozen=True)
class _Run:
    """Nights of one model, with no other day's rows between them."""

    window: Window
    days: list[date]


@dataclass(frozen=True, kw_only=True)
class Nights:
    runner: Runner
    folder: BacktestFolder
    days: Days
    options: ScoreOptions
    trust: Sequence[str]
    render: Render

    def _unscored_runs(self, window: Window) -> Iterator[_Run]:
        run: list[date] = []
        for day in filter(self.days.files.__contains__, window.scored_days):
            is_published = self.folder.is_published(night_name(day))
            if run and (is_published or day - run[0] >= LONGEST_RUN):
                yield _Run(window, run)
                run = []
            if not is_published:
                run.append(day)
        if run:
            yield _Run(window, run)

    def _rounds(self, windows: Sequence[Window]) -> Iterator[list[_Run]]:
        """Enough nights at a time for every thread, and no more, since their features are held."""
        runs: list[_Run] = []
        for window in windows:
            for run in self._unscored_runs(window):
                runs.append(run)
                if sum(len(run.days) for run in runs) >= self.runner.threads:
                    yield runs
                    runs = []
        if runs:
            yield runs

    def _backgrounds(self, job: ScoreJob, days: list[date]) -> dict[str | None, Background]:
        schema = job.model.stack.schema
        if not schema.history or len(days) == 1:
            return {}
        options = self.options
        labels = source_of(options.labels) if options.labels else None
        output = self.folder.output(night_name(days[0]))
        of_first = job.background(labels, self.days.template, str(days[0]), output)
        tables = [self.days.only([day]).open(self.runner, options.formats, schema) for day in days]
        backgrounds = share_history(self.runner, tables, schema, of_first)
        return dict(zip(map(str, days), backgrounds, strict=True))

    def _job(self, run: _Run) -> ScoreJob:
        model = load_model(self.folder.url_of(model_name(run.window.as_of)), self.trust)
        self.options.check(model)
        job = ScoreJob(
            runner=self.runner,
            model=model,
            shared_stack=self.runner.share(model.stack),
            options=self.options,
            render=self.render,
        )
        return replace(job, backgrounds=self._backgrounds(job, run.days))

    def _score_day(self, jobs: dict[date, ScoreJob], day: date, turn: Turn) -> str | None:
        """Returns why a check stopped it, if one did."""
        out = self.folder.url_of(night_name(day))
        night = Night(str(day), self.days.only([day]), out, self.days.template)
        try:
            result = score_night(jobs[day], night, turn)
        except CheckFailed as failure:
            return str(failure)
        log.info("%s: %s rows", day, f"{result['rows']['scored']:,}")
        return None

    def score(self, windows: Sequence[Window]) -> dict[date, str]:
        """Those that are not published yet. Returns why each stopped night was stopped."""
        stopped: dict[date, str] = {}
        for runs in self._rounds(windows):
            with self.runner.scope():
                jobs: dict[date, ScoreJob] = {}
                for run in runs:
                    jobs |= dict.fromkeys(run.days, self._job(run))
                reasons = side_by_side(self.runner, partial(self._score_day, jobs), jobs)
            stopped |= {day: reason for day, reason in zip(jobs, reasons, strict=True) if reason}
        return stopped
