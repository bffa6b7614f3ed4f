"""Lines and tables on the terminal. Users' text is never markup, and never a control sequence."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from stacking.reports.wording import number, printable

PIPE_WIDTH = 200


def say(text: str) -> None:
    print(printable(text))


def _cell(value: object) -> Text:
    if isinstance(value, float) or value is None:
        return Text(number(value))
    return Text(printable(value))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], *, left: int = 1) -> None:
    """The first `left` columns are aligned to the left, and the others to the right."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for place, name in enumerate(header):
        table.add_column(_cell(name), justify="left" if place < left else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(_cell, row))
    console = Console()
    if not console.is_terminal:
        console.width = PIPE_WIDTH
    console.print(table)
