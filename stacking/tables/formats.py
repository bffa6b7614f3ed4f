"""What the user says about how files are written.

Whatever is left as None is read off the files.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from stacking.errors import InputError

CHOICES = {"decimal": (".", ","), "date_order": ("dmy", "mdy")}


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

    @classmethod
    def take_from(cls, options: dict[str, Any]) -> dict[str, Any]:
        """Remove this class's options from a job's, and return those that are set."""
        taken = {field.name: options.pop(field.name, None) for field in fields(cls)}
        return {name: value for name, value in taken.items() if value not in (None, (), [])}

    def or_saved(self, saved: Mapping[str, Any]) -> "Formats":
        """Add the words for missing that a model was trained with."""
        return replace(self, missing=(*self.missing, *saved.get("missing", ())))
