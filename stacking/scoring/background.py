"""Where a night finds the rows before it, and their labels."""

from datetime import date, timedelta

from stacking.errors import InputError
from stacking.features.background import Background
from stacking.features.labels import Labels
from stacking.model.history import History
from stacking.scoring.options import ScoreOptions
from stacking.storage.checkpoints import Checkpoints
from stacking.storage.files import NoSuchTable, list_files
from stacking.storage.publishing import Output
from stacking.tables.parsing.dates import DAY
from stacking.tables.sources import FileSource, Source, source_of

SUMMARY_FOLDER = ".history"  # readers of the scores skip a name that starts with a dot
EPOCH = date(1970, 1, 1)


def earlier_days(template: str, day: str, history: History) -> tuple[list[Source], list[int]]:
    """The files of the path's days before this one, as one source, and the days that have any."""
    if history.time_kind != "date":
        raise InputError(
            "The model's time is no date, so {date} cannot find its history. Pass --history."
        )
    last = (date.fromisoformat(day) - EPOCH).days
    first = int(history.origin // DAY)
    if not history.all_time:  # a file may be named for the day after its rows
        first = max(first, last - int(history.reach // DAY) - 3)
    files = []
    delivered = []
    for number in range(first, last):
        try:
            files += list_files(template.replace("{date}", str(EPOCH + timedelta(number))))
        except NoSuchTable:
            continue
        delivered.append(number)
    return [FileSource(template, files)] if files else [], delivered


def night_background(
    history: History,
    options: ScoreOptions,
    labels: Labels | None,
    *,
    template: str | None,
    day: str | None,
    output: Output,
) -> Background:
    """`template` is the table's path with `{date}` in it, if it has one."""
    sources: list[Source] = []
    delivered: list[int] = []
    named = options.history
    for location in (named, template):
        if isinstance(location, str) and "{date}" in location and day:
            found, days = earlier_days(location, day, history)
            sources += found
            delivered += days
        elif location is not None:
            sources.append(source_of(location))
    # Days side by side share one folder. Any other output has one of its own, beside it.
    folder = (
        f"{output.url.rpartition('/')[0]}/{SUMMARY_FOLDER}" if day else output.beside("history")
    )
    return Background(
        history=sources,
        labels=labels,
        accept=options.accept,
        summaries=Checkpoints(folder),
        delivered_days=delivered,
    )
