"""The errors that users meet. Each carries the exit status of the command that raises it."""

import difflib
from collections.abc import Iterable
from typing import Any

from stacking.credentials import without_credentials

MOST_CHOICES = 20  # that a message lists


class StackingError(Exception):
    """A failure whose message says all that the user needs."""

    exit_status = 1

    def __init__(self, message: str) -> None:
        super().__init__(without_credentials(message))


class InputError(StackingError, ValueError):
    """A table, recipe, model or option is wrong."""

    exit_status = 2


class CheckFailed(StackingError):
    """A named check stopped the job. `result` has the figures that it judged, if any."""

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


class LeftOutWarning(UserWarning):
    """An estimator did not use some of the columns or rows that it was given."""


def suggestion(name: str, choices: Iterable[str]) -> str:
    """A sentence that names the choice nearest to a misspelt name, or lists the choices."""
    spellings = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(name.lower(), spellings, n=1)
    if nearest:
        return f"Did you mean {spellings[nearest[0]]!r}?"
    listed = list(spellings.values())[:MOST_CHOICES]
    if len(spellings) > MOST_CHOICES:
        listed.append("...")
    return f"Choose from: {', '.join(listed)}."
