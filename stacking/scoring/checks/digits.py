"""Have ids lost digits, in a spreadsheet or in a column of floats?"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stacking.scoring.checks import Finding
from stacking.tables.parsing.numbers import folded, is_readable, mask

SPREADSHEET_DIGITS = 15  # it writes zeros for any further digit
FEWEST_LONG_IDS = 4  # with fewer, chance could end each in a zero
PROBED_IDS = 256  # of each batch of a night
FEWEST_LONG_CARDS = 8  # a night is checked daily, so chance gets many tries
LEAST_ROUNDED_ID = 1e11  # a spreadsheet writes shorter ones in full, and R's 1e+05 is exact

_WITH_EXPONENT = r"^\d([.,]\d+)?e\+\d+$"
_LONG = rf"^0*[1-9]\d{{{SPREADSHEET_DIGITS},}}(\.0*)?$"
_LONG_AND_ZEROED = rf"^0*[1-9]\d{{{SPREADSHEET_DIGITS - 1}}}0+(\.0*)?$"


def _spelt_out(cells: pa.Array) -> pa.Array:
    if pa.types.is_floating(cells.type):
        return pc.round(cells).cast(pa.int64(), safe=False).cast(pa.string())
    return folded(cells)


@dataclass
class Digits:
    """What some cells show of a trip through a spreadsheet or a column of floats."""

    rounded: int = 0
    example: str = ""  # of the rounded
    long: int = 0
    zeroed: int = 0  # of the long

    @classmethod
    def of(cls, cells: pa.Array) -> "Digits":
        if not is_readable(cells.type):
            return cls()
        text = _spelt_out(cells)
        if pa.types.is_floating(cells.type):
            values = cells.to_numpy(zero_copy_only=False)
            rounded = cells.filter(np.spacing(np.abs(values)) > 1)
        else:
            rounded = cells.filter(pc.match_substring_regex(text, _WITH_EXPONENT))
        return cls(
            rounded=len(rounded),
            example=str(rounded[0]) if len(rounded) else "",
            long=int(mask(pc.match_substring_regex(text, _LONG)).sum()),
            zeroed=int(mask(pc.match_substring_regex(text, _LONG_AND_ZEROED)).sum()),
        )

    def __add__(self, other: "Digits") -> "Digits":
        return Digits(
            rounded=self.rounded + other.rounded,
            example=self.example or other.example,
            long=self.long + other.long,
            zeroed=self.zeroed + other.zeroed,
        )


def rounded_example(cells: pa.ChunkedArray, *, is_card: bool) -> str:
    """A cell that has lost digits, of some from all over a night's column. Empty if none has.

    Zeros alone count only against cards, since an id may be a time in microseconds.
    """
    if not is_readable(cells.type) or (pa.types.is_integer(cells.type) and not is_card):
        return ""
    places = np.arange(0, len(cells), len(cells) // PROBED_IDS + 1)
    probe = pc.unique(cells.take(places)).drop_null()
    digits = Digits.of(probe)
    if digits.rounded and abs(float(digits.example.replace(",", "."))) >= LEAST_ROUNDED_ID:
        return digits.example
    if is_card and digits.zeroed == digits.long >= FEWEST_LONG_CARDS:
        return str(probe.filter(pc.match_substring_regex(_spelt_out(probe), _LONG))[0])
    return ""


def check_rounded(examples: Mapping[str, str]) -> Iterator[Finding]:
    """`examples` has what `rounded_example` found, by column."""
    for column, example in examples.items():
        yield Finding(
            check="rounded-ids",
            finding=f"Column {column!r} has ids that have lost digits, such as {example}, so "
            "they cannot be told apart or matched. Export it again with that column as text.",
        )
