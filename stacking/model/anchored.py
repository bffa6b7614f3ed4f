"""Forms that keep training rows, and how several of them come to share one copy."""

from collections.abc import Callable, Sequence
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
        require(
            self.pool.ndim == 2 and self.members.ndim == 1 and within(self.members, len(self.pool)),
            "rows",
        )

    @classmethod
    def join_on_pool(cls, forms: Sequence[Self]) -> Callable[[Array], list[Array]]:
        """`join`, for forms with one pool."""
        raise NotImplementedError

    @classmethod
    def join(cls, forms: Sequence[Self]) -> Joint:
        return join_groups(forms, lambda form: id(form.pool), cls.join_on_pool)


def share_pool(forms: Sequence[Anchored]) -> list[Anchored]:
    """The same forms on one pool of their distinct rows, in single precision where that loses nothing."""
    rows = np.concatenate([form.pool[form.members] for form in forms], dtype=float)
    multipliers = np.random.default_rng(0).integers(0, 2**63, rows.shape[1], np.uint64) * np.uint64(
        2
    ) + np.uint64(1)
    bits = rows.view(np.uint64)
    _, first, members = np.unique(
        (bits ^ (bits >> np.uint64(32))) @ multipliers, return_index=True, return_inverse=True
    )
    pool = rows[first]
    if not np.array_equal(pool[members], rows):  # two rows had one hash
        return list(forms)
    with np.errstate(over="ignore"):
        if np.array_equal(single := pool.astype(np.float32), pool):
            pool = single
    parts = np.split(
        members.astype(np.min_scalar_type(len(pool))),
        np.cumsum([len(form.members) for form in forms]),
    )
    return [
        replace(form, pool=pool, members=part) for form, part in zip(forms, parts, strict=False)
    ]
