"""Forms that keep training rows, and how several of them come to share one copy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stacking.model.form import Form, Joint, join_groups
from stacking.model.records import Array, require, within


@dataclass(eq=False)
class Anchored(Form):
    pool: Array  # (pooled rows, columns)
    members: Array  # this form's rows, as indices into the pool

    def restore(self, trusted: Sequence[str]) -> None:
        require(self.pool.ndim == 2 and self.members.ndim == 1, "rows")
        require(within(self.members, len(self.pool)), "rows")

    @classmethod
    def join_on_pool(cls, forms: Sequence[Self]) -> Joint:
        """`join`, for forms with one pool."""
        raise NotImplementedError

    @classmethod
    def join(cls, forms: Sequence[Self]) -> Joint:
        return join_groups(forms, lambda form: id(form.pool), cls.join_on_pool)


def _row_hashes(rows: Array) -> Array:
    """(rows,), from doubles of the shape (rows, columns)."""
    draws = np.random.default_rng(0).integers(0, 2**63, rows.shape[1], np.uint64)
    odd_multipliers = draws * np.uint64(2) + np.uint64(1)
    bits = rows.view(np.uint64)
    return (bits ^ (bits >> np.uint64(32))) @ odd_multipliers


def _single_if_exact(values: Array) -> Array:
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    return single if np.array_equal(single, values) else values


def share_pool(forms: Sequence[Anchored]) -> list[Anchored]:
    """The same forms on one pool of their distinct rows."""
    rows = np.concatenate([form.pool[form.members] for form in forms], dtype=float)
    _, first_rows, members = np.unique(_row_hashes(rows), return_index=True, return_inverse=True)
    pool = rows[first_rows]
    if not np.array_equal(pool[members], rows):  # two rows had one hash
        return list(forms)
    pool = _single_if_exact(pool)
    members = members.astype(np.min_scalar_type(len(pool)))
    ends = np.cumsum([len(form.members) for form in forms])
    return [
        replace(form, pool=pool, members=form_members)
        for form, form_members in zip(forms, np.split(members, ends[:-1]), strict=True)
    ]
