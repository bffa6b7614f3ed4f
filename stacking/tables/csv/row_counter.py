"""Number the rows that the parser reads, and keep account of those that it skips."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from stacking.errors import InputError
from stacking.model.records import Array
from stacking.tables.batch import BrokenRow, Origin

TOTALS = ("total", "totals", "grand total", "sum", "summe", "gesamt", "totaal", "totale", "합계")


@dataclass
class RowCounter:
    """Numbers rows as `find_cuts` does, with the broken and empty ones that are not handed on."""

    url: str
    delimiter: str
    first_row: int
    skipped_lines: int
    counted: int = 0
    # Rows of the piece. The parser runs ahead of its batches.
    skipped: list[int] = field(default_factory=list)
    broken: list[BrokenRow] = field(default_factory=list)
    open_quote: str = ""
    has_totals: bool = False
    shortfall: str = ""  # of the last line that was skipped, if it has too few cells

    def skip(self, row: Any) -> str:
        self.skipped.append(row.number - self.skipped_lines - 1)
        self.shortfall = ""
        if row.actual_columns < row.expected_columns and row.text.strip(f" \t\x1a{self.delimiter}"):
            self.shortfall = (
                f"{row.text[:60]!r} has {row.actual_columns} of {row.expected_columns} cells"
            )
        if has_line_end(row.text) and row.text.count('"') % 2:
            self.open_quote = self.open_quote or row.text
        elif row.text.strip(f' \t\r\n\x1a"{self.delimiter}'):
            reason = f"{row.actual_columns} cells where the header has {row.expected_columns}"
            self.broken.append(BrokenRow(self.url, row.text, reason))
        return "skip"

    def skip_totals(self, block: pa.RecordBatch, is_filled: Array) -> None:
        """A spreadsheet's last row may hold its sums, with nothing under the columns of text."""
        for last in np.flatnonzero(is_filled)[-1:]:
            if (block.column(0)[last].as_py() or "").strip(" :").lower() in TOTALS:
                cells = [column[last].as_py() or "" for column in block.columns]
                if not all(map(str.strip, cells)):
                    is_filled[last] = False
                    self.has_totals = True
                    self.broken.append(
                        BrokenRow(
                            self.url, self.delimiter.join(cells), "the totals of the rows above"
                        )
                    )

    def take_broken(self) -> list[BrokenRow]:
        if self.open_quote:
            raise unclosed_quote(self.url, self.open_quote)
        return _take_first(self.broken, len(self.broken))

    def origins(self, is_filled: Array) -> list[Origin]:
        """Of the next parsed rows that are filled: one for each run of them."""
        skipped = np.array(self.skipped[:], int)
        rows = np.arange(self.counted, self.counted + len(is_filled) + len(skipped))
        rows = rows[~np.isin(rows, skipped)][: len(is_filled)]
        self.counted = int(rows[-1]) + 1
        _take_first(self.skipped, int((skipped < self.counted).sum()))
        rows = rows[is_filled] + self.first_row
        runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
        return [Origin(self.url, int(run[0]) if len(run) else 0, len(run)) for run in runs]


def _take_first(items: list[Any], count: int) -> list[Any]:
    """In place, since the parser may be appending to the list."""
    taken = items[:count]
    del items[:count]
    return taken


def has_line_end(text: str) -> bool:
    return "\n" in text or "\r" in text


def unclosed_quote(url: str, text: str) -> InputError:
    return InputError(
        f"{url}: a quote is never closed at {text[:60]!r}, and hides the rows after it. Correct it."
    )
