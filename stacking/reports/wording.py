"""Names and numbers as the terminal and the pages show them."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the command starts without the kernels
    from stacking.model.screen import ScreenSummary

METRIC_NAMES = {
    "roc_auc": "ROC AUC",
    "average_precision": "average precision",
    "log_loss": "log loss",
    "accuracy": "accuracy",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
}
FIRST_WIDE_LETTER = "\u1100"  # from Korean on, a letter takes about the room of two
# Control codes, marks that reorder text, and the stand-ins for bytes of a path that is not UTF-8.
UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    return UNPRINTABLE.sub(lambda match: repr(match[0])[1:-1], str(text))


def shortened(text: object, most: int) -> str:
    """To about `most` Latin letters. The middle goes, as long names often differ at their ends."""
    text = str(text)
    width = len(text) + sum(letter >= FIRST_WIDE_LETTER for letter in text)
    if width <= most:
        return text
    kept = max(len(text) * (most - 1) // width // 2, 1)
    return f"{text[:kept]}…{text[-kept:]}"


def number(value: float | None) -> str:
    """A metric, with a fixed number of decimals so that a column of them lines up."""
    if value is None:
        return ""
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    if 0 < abs(value) < 0.01:
        return f"{value:.3g}"
    return f"{value:.4f}"


def figure(value: float | None) -> str:
    """A count or a value of the user's, without trailing zeros."""
    if value is None:
        return ""
    if 1000 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value + 0.0:.4g}"  # adding zero turns -0 into 0


def percent(share: float | None) -> str:
    """Only none is 0%, and only all is 100%."""
    if share is None:
        return ""
    if share in (0, 1):
        return f"{share:.0%}"
    if 0 < share < 0.0001:
        return "<0.01%"
    if 0.9995 <= share < 1:
        return ">99.9%"
    if share < 0.01:
        return f"{share:.2%}"
    return f"{share:.1%}"


def parameters(values: Mapping[str, object]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in values.items())


def screen_sentence(screen: "ScreenSummary") -> str:
    if screen["kind"] == "none":
        return f"There is no screen, as {screen['reason']}."
    changes = ", ".join(
        f"{METRIC_NAMES[name]} by {change:+.2g}" for name, change in screen["changes"].items()
    )
    cost = f"By an estimate on held-out rows, that changes {changes}."
    if screen["kind"] == "alone":
        return (
            f"A small booster is served alone, in place of the stack. {cost} "
            "Test figures are the booster's, and out-of-fold figures the stack's."
        )
    return f"A screen passes {percent(screen['share'])} of the rows to the whole stack. {cost}"


def counted(count: float, noun: str) -> str:
    if round(count) != 1:
        noun += "s"
    return f"{count:,.0f} {noun}"
