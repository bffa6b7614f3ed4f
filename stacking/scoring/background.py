"""Where a night finds the rows before it, and their labels."""

import stat
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta

from stacking.errors import InputError
from stacking.features.background import Background
from stacking.features.background_tables import history_at
from stacking.features.labels import Labels
from stacking.model.history import History
from stacking.model.records import digest
from stacking.scoring.options import ScoreOptions
from stacking.storage.access import Access
from stacking.storage.checkpoints import Checkpoints
from stacking.storage.files import Location, NoSuchTable, filesystem, is_local, list_files
from stacking.storage.publishing import Output
from stacking.storage.versions import remembering
from stacking.tables.parsing.dates import DAY
from stacking.tables.sources import FileSource, Source

SUMMARY_FOLDER = ".history"  # readers of the scores skip a name that starts with a dot
VERSIONS_KEY = digest("versions of the files")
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


def _without(source: Source, others: list[Source]) -> list[Source]:
    """A file that --history names, and {date} finds too, is read once."""
    if not isinstance(source, FileSource):
        return [source]
    listed = {url for other in others for url in other.urls}
    files = [file for file in source.files if file.url not in listed]
    return [replace(source, files=files)] if files else []


def _find_history(
    locations: Sequence[Location | Source | None], day: str | None, history: History
) -> tuple[list[Source], list[int]]:
    """The sources, and the days that {date} found a file for."""
    sources: list[Source] = []
    delivered: list[int] = []
    for location in locations:
        if day and not isinstance(location, Source) and "{date}" in str(location):
            dated, days = earlier_days(str(location), day, history)
            for source in dated:
                sources += _without(source, sources)
            delivered += days
        elif location is not None:
            sources.append(history_at(location))
    return sources, delivered


def _close_to_strangers(cache: Checkpoints, output: Output) -> None:
    """A folder beside the output does not follow by itself when that is made private."""
    if not is_local(output.system):
        return
    _, path = filesystem(cache.folder)
    published = Access.of(output.path)
    access = Access.of(path)
    if not published or not access:
        return
    mode = access.mode
    if not published.mode & stat.S_IROTH:
        mode &= ~stat.S_IRWXO
        if not published.mode & stat.S_IRGRP or published.group != access.group:
            mode &= ~stat.S_IRWXG
    if mode != access.mode:
        replace(access, mode=mode).give_to(path)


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
    # Days side by side share one folder. Any other output has one of its own, beside it.
    cache = Checkpoints(
        f"{output.parent_url}/{SUMMARY_FOLDER}" if day else output.beside("history")
    )
    earlier_versions = cache.load(VERSIONS_KEY)
    if not isinstance(earlier_versions, dict):
        earlier_versions = {}
    with remembering(earlier_versions) as versions:
        sources, delivered = _find_history([options.history, template], day, history)
    if sources:
        with suppress(OSError):  # the next night then hashes more
            cache.save(VERSIONS_KEY, versions)
    if not day:
        _close_to_strangers(cache, output)
    return Background(
        history=sources,
        labels=labels,
        accept=options.accept,
        summaries=cache,
        delivered_days=delivered,
    )
