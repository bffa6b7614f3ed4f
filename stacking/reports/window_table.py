"""A backtest's windows as a table, for the terminal and for the page."""

from typing import TYPE_CHECKING, NamedTuple

from stacking.metrics.tally import HEADLINES
from stacking.reports.wording import METRIC_NAMES, number, percent

if TYPE_CHECKING:
    from stacking.backtesting.job import Backtest, DaySpan, WindowResult


class WindowTable(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def _days(span: "DaySpan") -> str:
    return f"{span['first']} to {span['last']}"


def _cells(window: "WindowResult") -> dict[str, str]:
    cells = {"trained on": _days(window["trained"]), "scored": _days(window["scored"])}
    figures = window["evaluation"]
    if figures is None:
        return cells
    metric = HEADLINES[figures["task"]]
    cells["rows judged"] = f"{figures['rows']:,}"
    cells[METRIC_NAMES[metric]] = number(figures["scores"]["stack"][metric])
    if budget := figures.get("budget"):
        reviews = budget.get("owners", budget["rows"])["all"]
        cells["reviewed"] = f"{reviews['reviewed']:,}"
        cells["caught"] = f"{reviews['caught']:,} of {reviews['positives']:,}"
        if reviews["precision"] is not None:
            cells["precision"] = percent(reviews["precision"])
    return cells


def window_table(backtest: "Backtest") -> WindowTable:
    windows = list(map(_cells, backtest["windows"]))
    header = list(dict.fromkeys(name for cells in windows for name in cells))
    return WindowTable(header, [[cells.get(name, "") for name in header] for cells in windows])
