"""What the user says about how files are written.

Whatever is left as None is read off the files.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from datetime import UTC, datetime
from typing import Any

from stacking.errors import InputError
from stacking.tables.keys import name_key

CHOICES = {"decimal": (".", ","), "date_order": ("dmy", "mdy")}


def _check_date_format(name: str, date_format: str) -> None:
    with suppress(ValueError, TypeError, re.error):
        example = datetime(2024, 1, 31, tzinfo=UTC).strftime(date_format)
        if re.search("%[YyGcx]", date_format) and datetime.strptime(example, date_format):
            return
    raise InputError(
        f"--date-format has {date_format!r} for {name!r}, which is not a format of strptime "
        "with a year, such as %d.%m.%Y %H:%M."
    )


@dataclass(frozen=True)
class Formats:
    delimiter: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    sheet: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    date_format: Mapping[str, str] | None = None  # as for `strptime`, by column
    missing: Sequence[str] = ()
    partition_rows: int | None = None

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise InputError(
                    f"--{name.replace('_', '-')} must be {choices[0]!r} or {choices[1]!r}."
                )
        if self.delimiter in ("tab", "\\t"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and (
            len(self.delimiter.encode()) != 1 or self.delimiter in '"\r\n'
        ):
            raise InputError("--delimiter must be one ASCII character, or the word tab.")
        if isinstance(self.missing, str):
            object.__setattr__(self, "missing", (self.missing,))
        if not isinstance(self.date_format or {}, Mapping):
            raise InputError("date_format must be a dict, such as {'opened': '%d.%m.%Y'}.")
        for name, date_format in (self.date_format or {}).items():
            _check_date_format(name, date_format)

    def date_format_of(self, column: str) -> str | None:
        by_key = {name_key(name): text for name, text in (self.date_format or {}).items()}
        return by_key.get(name_key(column))

    @classmethod
    def take_from(cls, options: dict[str, Any]) -> dict[str, Any]:
        """Remove this class's options from a job's, and return those that are set."""
        taken = {field.name: options.pop(field.name, None) for field in fields(cls)}
        return {name: value for name, value in taken.items() if value not in (None, (), [])}

    def or_saved(self, saved: Mapping[str, Any]) -> "Formats":
        """Add the words for missing and the formats of dates that a model was trained with."""
        return replace(
            self,
            missing=(*self.missing, *saved.get("missing", ())),
            date_format={**saved.get("date_format", {}), **(self.date_format or {})},
        )
