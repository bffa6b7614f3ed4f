"""The errors that users meet. Each carries the exit status of the command that raises it."""

import difflib
from collections.abc import Iterable
from typing import Any

from stacking.credentials import without_credentials


class StackingError(Exception):
    """A failure whose message says all that the user needs."""

    exit_status = 1

    def __init__(self, message: str) -> None:
        super().__init__(without_credentials(message))


class InputError(StackingError, ValueError):
    """A table, recipe, model or option is wrong."""

    exit_status = 2


class CheckFailed(StackingError):
    """A named check stopped the job. `result` has the figures that it judged, if there are any to show."""

    exit_status = 3

    def __init__(self, message: str, result: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.result = result

    @classmethod
    def named(cls, check: str, finding: str) -> "CheckFailed":
        return cls(f"{finding} If that is as it should be, pass --accept {check}.")


class TryLater(StackingError):
    """The same command may succeed later."""

    exit_status = 75


def suggestion(name: str, choices: Iterable[str]) -> str:
    """A sentence that names the choice nearest to a misspelt name, or lists the choices."""
    known = {choice.lower(): choice for choice in choices}
    if close := difflib.get_close_matches(name.lower(), known, n=1):
        return f"Did you mean {known[close[0]]!r}?"
    return (
        f"Choose from: {', '.join(list(known.values())[:20])}{', ...' if len(known) > 20 else ''}."
    )
