"""Names and numbers as the terminal and the pages show them."""

import re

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
# Control codes, marks that reorder text, and the stand-ins for bytes of a path that is not UTF-8.
UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    return UNPRINTABLE.sub(lambda match: repr(match[0])[1:-1], str(text))


def shortened(text: object, most: int) -> str:
    """To about `most` Latin letters; a Korean one counts twice. Long names often differ only at their ends."""
    text = str(text)
    if (width := sum(1 + (letter >= "\u1100") for letter in text)) <= most:
        return text
    kept = max(len(text) * (most - 1) // width // 2, 1)
    return f"{text[:kept]}…{text[-kept:]}"


def number(value: float | None) -> str:
    """A metric, with a fixed number of decimals so that a column of them lines up."""
    if value is None:
        return ""
    return (
        f"{value:,.0f}"
        if abs(value) >= 1000
        else f"{value:.4f}"
        if abs(value) >= 0.01 or not value
        else f"{value:.3g}"
    )


def figure(value: float | None) -> str:
    """A count or a value of the user's, without trailing zeros."""
    if value is None:
        return ""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value + 0.0:.4g}"


def percent(share: float | None) -> str:
    """Only none is 0%, and only all is 100%."""
    if share is None:
        return ""
    if 0 < share < 0.0001 or 0.9995 <= share < 1:
        return "<0.01%" if share < 0.5 else ">99.9%"
    return f"{share:.{0 if share in (0, 1) else 2 if share < 0.01 else 1}%}"


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if round(count) == 1 else 's'}"
