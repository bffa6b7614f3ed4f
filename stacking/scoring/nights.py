"""Score one table, or each day of a range into a folder of its own."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from stacking.errors import InputError, StackingError, TryLater
from stacking.progress import log
from stacking.scoring.job import ScoreJob
from stacking.storage.files import File, Location, NoSuchTable, list_files
from stacking.storage.locations import names_in
from stacking.storage.publishing import output_at, refuse_overlap

MOST_DAYS = 3660


def parse_days(days: str | date) -> list[str]:
    first, _, last = str(days).partition("..")
    try:
        start, end = date.fromisoformat(first), date.fromisoformat(last or first)
    except ValueError:
        raise InputError(
            f"--date {days} is not a day or a range of days, such as 2026-01-30..2026-02-02."
        ) from None
    if not 0 <= (end - start).days < MOST_DAYS:
        raise InputError(f"--date {days} must run forward, for at most {MOST_DAYS} days.")
    return [str(start + timedelta(offset)) for offset in range((end - start).days + 1)]


@dataclass
class Night:
    day: str | None
    location: str
    out: str

    def files(self) -> list[File]:
        try:
            return list_files(self.location)
        except NoSuchTable as error:
            raise (
                TryLater(f"The input for {self.day} is not there yet: {self.location}")
                if self.day
                else error
            ) from None


def _refuse_undated_content(out: str) -> None:
    if others := [
        name for name in sorted(names_in(out)) if not name.startswith(("date=", ".", "_"))
    ]:
        raise InputError(
            f"{out} holds {others[0]!r}, and dated scores need a folder of their own. Choose another --out."
        )


def plan_nights(table: Location, out: Location, days: str | date | None) -> list[Night]:
    location, out = str(table), str(out).rstrip("/")
    if ("{date}" in location) != (days is not None):
        raise InputError(
            "--date fills {date} in the table's path, as in 'in/{date}.parquet'. Give both, or neither."
        )
    if days is None:
        return [Night(None, location, out)]
    if out.lower().endswith(".csv"):
        raise InputError(
            "--date writes a folder for each day, so --out must be a folder and not a CSV file."
        )
    _refuse_undated_content(out)
    return [
        Night(day, location.replace("{date}", day), f"{out}/date={day}") for day in parse_days(days)
    ]


def score_night(job: ScoreJob, night: Night) -> dict[str, Any]:
    files, exclude = night.files(), job.options.exclude
    refuse_overlap(
        night.out,
        [night.location, job.model.url, *filter(None, [exclude]), *(file.url for file in files)],
    )
    return job.run(
        night.location,
        files,
        output_at(night.out, "scores", night.out.lower().endswith(".csv")),
        night.day,
    )


def score_nights(job: ScoreJob, nights: list[Night]) -> dict[str, Any]:
    """One bad day fails the job, after the others have finished."""
    if len(nights) == 1:
        return score_night(job, nights[0])
    results, failures = [], {}
    for night in nights:
        try:
            results.append(score_night(job, night))
            log.info("%s: %s rows", night.day, f"{results[-1]['rows']['scored']:,}")
        except StackingError as error:
            failures[night.day] = error
        except OSError as error:
            failures[night.day] = StackingError(str(error))
    if failures:
        # A fault outranks a day that is merely late, since trying later will not mend it.
        worst = min(failures.values(), key=lambda error: error.exit_status)
        lines = [
            f"{len(failures)} of {len(nights)} days failed{', and the others are published' * bool(results)}.",
            *(f"{day}: {error}" for day, error in failures.items()),
        ]
        raise type(worst)("\n".join(lines))
    return {"days": results}
