"""The table of an evaluation, which may be one file or folder for each day."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from stacking.credentials import without_credentials
from stacking.errors import InputError
from stacking.evaluation.budgets import day_number
from stacking.features.background_tables import history_at
from stacking.storage.files import File, Location, NoSuchTable, list_files
from stacking.tables.sources import FileSource, Source


@dataclass
class DatedSource(FileSource):
    day_of_file: dict[str, int] = field(default_factory=dict)

    def has_changed(self) -> bool:
        return False  # a day that arrives meanwhile leaves the others whole


def table_of_days(table: Location | Source, days: Sequence[str]) -> Source:
    """With no `days`, `{date}` stands for every day. A day that has no file is passed over."""
    if isinstance(table, Source) or "{date}" not in str(table) or not days:
        return history_at(table)
    files: list[File] = []
    day_of_file: dict[str, int] = {}
    for day in days:
        with suppress(NoSuchTable):
            files_of_day = list_files(str(table).replace("{date}", day))
            files += files_of_day
            day_of_file |= {file.url: day_number(day) for file in files_of_day}
    if not files:
        raise InputError(
            f"{without_credentials(str(table))} has no file for any day from {days[0]} to "
            f"{days[-1]}. Check the path and --date."
        )
    return DatedSource(str(table), files, day_of_file)
