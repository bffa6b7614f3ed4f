"""The named checks that stop a broken night before it is published."""

from typing import TypedDict

from stacking.features.history.adding import HISTORY_CHECKS

CHECKS = (
    "empty",
    "min-rows",
    "rejected",
    "changed-input",
    *HISTORY_CHECKS,
    "replace",
    "duplicates",
    "rounded-ids",
    "wrong-day",
    "repeated-day",
    "shrunk",
    "time-of-day",
    "time-zone",
    "placeholder",
    "swapped",
    "negated",
    "all-missing",
    "constant",
    "mostly-missing",
    "mostly-zero",
    "mostly-unseen",
    "scale",
    "misaligned",
    "flood",
)


class Finding(TypedDict):
    check: str  # the name that --accept takes
    finding: str
