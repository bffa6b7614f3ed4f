"""Tables that a recipe keys by the user's labels."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np
import pyarrow as pa

from stacking.errors import InputError
from stacking.tables.keys import label_codes

Value = TypeVar("Value")


def by_class_index(
    table: Mapping[object, Value], labels: Sequence[object], where: str
) -> dict[object, Value]:
    """The same values by each class's index. TOML has only text for keys, so "1" is the label 1."""
    codes = label_codes(pa.array([str(key) for key in table]), labels)
    if (codes >= 0).all():
        return dict(zip(codes.astype(int).tolist(), table.values(), strict=True))
    if all(isinstance(key, int) and 0 <= key < len(labels) for key in table):
        return dict(table)  # they are indices already
    unknown = list(table)[np.flatnonzero(~(codes >= 0))[0]]
    raise InputError(
        f"{where}: {unknown!r} is not a class. Use {', '.join(map(repr, labels))} as its keys."
    )
