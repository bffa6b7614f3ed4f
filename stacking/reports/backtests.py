"""A backtest's result, as the command shows it."""

from typing import TYPE_CHECKING

from stacking.reports.evaluation import show_evaluation
from stacking.reports.printing import print_table, say
from stacking.reports.window_table import window_table

if TYPE_CHECKING:
    from stacking.backtesting.job import Backtest


def show_backtest(result: "Backtest") -> None:
    show_evaluation(result["evaluation"])
    print_table(*window_table(result), left=2)
    for window in result["windows"]:
        if "not_judged" in window:
            say(f"The model of {window['as_of']} is not judged. {window['not_judged']}")
    for night in result["stopped"]:
        say(f"{night['date']} was stopped. {night['reason']}")
    if result["empty_days"]:
        say(f"Days with no rows: {', '.join(result['empty_days'])}.")
    say(f"Scores: {result['scores']}")
    say(f"Report: {result['report']}")
