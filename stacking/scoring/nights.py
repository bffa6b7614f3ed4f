"""Score one table, or each day of a range into a folder of its own."""

from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial

from stacking.errors import InputError, StackingError, TryLater
from stacking.progress import log
from stacking.runtime.side_by_side import Turn, side_by_side
from stacking.scoring.job import ScoreJob
from stacking.scoring.manifest import NightResult, NightResults
from stacking.storage.files import Location, NoSuchTable
from stacking.storage.locations import names_in
from stacking.storage.publishing import output_at, refuse_overlap
from stacking.tables.sources import Source, source_of

MOST_DAYS = 3660


def parse_days(days: str | date) -> list[str]:
    first, _, last = str(days).partition("..")
    try:
        start = date.fromisoformat(first)
        end = date.fromisoformat(last or first)
    except ValueError:
        raise InputError(
            f"--date {str(days)!r} is not a day or a range of days, such as 2026-01-30..2026-02-02."
        ) from None
    if not 0 <= (end - start).days < MOST_DAYS:
        raise InputError(f"--date {days} must run forward, for at most {MOST_DAYS} days.")
    return [str(start + timedelta(offset)) for offset in range((end - start).days + 1)]


@dataclass
class Night:
    day: str | None
    location: Location | Source
    out: str
    template: str | None = None  # the location with {date} in it

    def find_source(self) -> Source:
        try:
            return source_of(self.location)
        except NoSuchTable:
            if self.day is None:
                raise
            raise TryLater(f"The input for {self.day} is not there yet: {self.location}") from None


def _is_csv(out: str) -> bool:
    return out.lower().endswith(".csv")


def _refuse_undated_content(out: str) -> None:
    for name in sorted(names_in(out)):
        if not name.startswith(("date=", ".", "_")):
            raise InputError(
                f"{out} holds {name!r}, and dated scores need a folder of their own. "
                "Choose another --out."
            )


def _table_of(table: Location | Source, day: str) -> str | Source:
    if isinstance(table, Source):
        return table
    return str(table).replace("{date}", day)


def plan_nights(table: Location | Source, out: Location, days: str | date | None) -> list[Night]:
    out = str(out).rstrip("/")
    if isinstance(table, Source):
        if days is not None and len(parse_days(days)) > 1:
            raise InputError("A frame is one night, so --date must be one day. Score each apart.")
    elif ("{date}" in str(table)) != (days is not None):
        raise InputError(
            "--date fills {date} in the table's path, as in 'in/{date}.parquet'. "
            "Give both, or neither."
        )
    if days is None:
        return [Night(None, table, out)]
    if _is_csv(out):
        raise InputError(
            "--date writes a folder for each day, so --out must be a folder and not a CSV file."
        )
    _refuse_undated_content(out)
    template = None if isinstance(table, Source) else str(table)
    return [
        Night(day, _table_of(table, day), f"{out}/date={day}", template) for day in parse_days(days)
    ]


def refuse_absent_input(nights: list[Night]) -> None:
    """Before a cluster is started. In a range, a day that is late keeps no other waiting."""
    if len(nights) == 1:
        nights[0].find_source()


def score_night(job: ScoreJob, night: Night, turn: Turn) -> NightResult:
    source = night.find_source()
    inputs: list[Location] = [*source.urls, job.model.url]
    for table in (job.options.exclude, job.options.history, job.options.labels):
        if table is not None:
            inputs += table.urls if isinstance(table, Source) else [table]
    refuse_overlap(night.out, inputs)
    output = output_at(night.out, "scores", single_file=_is_csv(night.out))
    return job.run(source, output, night.day, night.template, turn)


def _one_error(failures: dict[str | None, StackingError], days: int) -> StackingError:
    summary = f"{len(failures)} of {days} days failed"
    if len(failures) < days:
        summary += ", and the others are published"
    lines = [f"{day}: {error}" for day, error in failures.items()]
    # A fault outranks a day that is merely late, since trying later will not mend it.
    worst = min(failures.values(), key=lambda error: error.exit_status)
    return type(worst)("\n".join([f"{summary}.", *lines]))


def _score_day(job: ScoreJob, night: Night, turn: Turn) -> NightResult | StackingError:
    try:
        result = score_night(job, night, turn)
    except StackingError as error:
        return error.with_traceback(None)  # which would keep the day's rows on the workers
    except OSError as error:
        return StackingError(str(error))
    log.info("%s: %s rows", night.day, f"{result['rows']['scored']:,}")
    return result


def score_nights(job: ScoreJob, nights: list[Night]) -> NightResult | NightResults:
    """Days are scored side by side, and published in order.

    One bad day fails the job, after the others have finished.
    """
    if len(nights) == 1:
        return score_night(job, nights[0], Turn())
    outcomes = side_by_side(job.runner, partial(_score_day, job), nights)
    results = []
    failures = {}
    for night, outcome in zip(nights, outcomes, strict=True):
        if isinstance(outcome, StackingError):
            failures[night.day] = outcome
        else:
            results.append(outcome)
    if failures:
        raise _one_error(failures, len(nights))
    return NightResults(days=results)
