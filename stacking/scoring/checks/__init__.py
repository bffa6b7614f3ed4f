"""The named checks that stop a broken night before it is published."""

from typing import TypedDict


class Finding(TypedDict):
    check: str  # the name that --accept takes
    finding: str
