"""Make the frame that a user's estimator is fitted on, and keep it safe to score."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from stacking.model.frame import Categories, Frame
from stacking.model.opaque import Opaque
from stacking.model.records import Array
from stacking.model.schema import Label
from stacking.model.transforms import UNSEEN, category_slots
from stacking.steps.encoding import FIRST_KNOWN_SLOT, MISSING_SLOT, UNSEEN_SLOT
from stacking.steps.step import FitRows, finite

Spellings = Mapping[str, Sequence[Label]]  # each column's categories, in the order of their codes


def frame_for(rows: FitRows, spellings: Spellings) -> Frame:
    columns = rows.columns
    categories = []
    for index in columns.categories:
        # A column that a step made has only codes.
        values = spellings.get(columns.names[index], range(columns.sizes[index]))
        categories.append(_categories(int(index), rows.x[index], values))
    came_as_array = not categories and columns.names == _numbered(len(rows.x))
    names = None if came_as_array else list(columns.names)
    return Frame(names, categories, fills=np.full(len(rows.x), np.nan))


def _numbered(count: int) -> tuple[str, ...]:
    return tuple(f"x{index}" for index in range(count))


def _categories(column: int, codes: Array, spellings: Sequence[Label]) -> Categories:
    """Those that the fit meets, sorted as pandas would, then one value for all the others."""
    met = sorted(np.unique(codes[codes >= 0]).astype(int).tolist(), key=spellings.__getitem__)
    values = [spellings[code] for code in met]
    places = np.full(FIRST_KNOWN_SLOT + len(spellings), len(met))
    places[MISSING_SLOT] = -1
    places[FIRST_KNOWN_SLOT + np.array(met, int)] = np.arange(len(met))
    last = values[-1] if values else spellings[0]
    other = f"{last} (unseen)" if isinstance(last, str) else last + 1
    return Categories(column, [*values, other], places)


def filled(frame: Frame, x: Array, columns: Sequence[int]) -> Frame:
    """With the mean, or the commonest category, in place of these columns' missing values."""
    fills = frame.fills.copy()
    for column in columns:
        values = finite(x[column])
        fills[column] = values.mean() if len(values) else 0
    categories = [
        _redirected(known, x, known.places == -1) if known.column in columns else known
        for known in frame.categories
    ]
    return replace(frame, fills=fills, categories=categories)


def _redirected(known: Categories, x: Array, is_replaced: Array) -> Categories:
    """With the commonest category in place of some slots."""
    places = known.places[category_slots(x[known.column])]
    commonest = np.bincount(places[places >= 0], minlength=1).argmax()
    return replace(known, places=np.where(is_replaced, commonest, known.places))


def with_stand_ins(opaque: Opaque, x: Array) -> Opaque:
    """Find the blanks and new categories that the estimator cannot score, and stand in for them.

    Its tags cannot tell, since a pipeline may treat each column in another way.
    """
    frame = opaque.frame
    if frame is None:
        return opaque
    opaque.apply(x[:, :1])  # any other failure is the estimator's own
    refusing_blanks = _refusing(opaque, x, range(len(x)), np.nan)
    refusing_new = _refusing(opaque, x, [known.column for known in frame.categories], UNSEEN)
    frame = filled(frame, x, refusing_blanks)
    categories = [
        _redirected(known, x, known.places == known.places[UNSEEN_SLOT])
        if known.column in refusing_new
        else known
        for known in frame.categories
    ]
    return replace(opaque, frame=replace(frame, categories=categories))


def _refusing(opaque: Opaque, x: Array, columns: Sequence[int], value: float) -> list[int]:
    """Those of the columns in which the estimator cannot take the value."""
    if not columns or _can_score(opaque, x, columns, value):
        return []
    if len(columns) == 1:
        return list(columns)
    half = len(columns) // 2
    return _refusing(opaque, x, columns[:half], value) + _refusing(opaque, x, columns[half:], value)


def _can_score(opaque: Opaque, x: Array, columns: Sequence[int], value: float) -> bool:
    row = x[:, :1].copy()
    row[list(columns)] = value
    try:
        return bool(np.isfinite(opaque.apply(row)).all())
    except Exception:  # each library refuses with an error of its own
        return False
