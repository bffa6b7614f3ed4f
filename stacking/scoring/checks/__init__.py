"""The named checks that stop a broken night before it is published."""

from typing import TypedDict

CHECKS = (
    "empty",
    "min-rows",
    "rejected",
    "changed-input",
    "replace",
    "duplicates",
    "rounded-ids",
    "wrong-day",
    "repeated-day",
    "shrunk",
    "time-of-day",
    "time-zone",
    "swapped",
    "negated",
    "all-missing",
    "constant",
    "mostly-missing",
    "mostly-zero",
    "mostly-unseen",
    "scale",
)


class Finding(TypedDict):
    check: str  # the name that --accept takes
    finding: str
