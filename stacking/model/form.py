"""What every fitted step and learner becomes."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self, TypeVar, cast

import numba
import numpy as np

from stacking.model.kernels.loading import cache_quickly
from stacking.model.records import Array, Record

Joint = Callable[[Array], list[Array]]  # several forms applied to one input: an output for each
Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile a kernel once for each machine. It releases the GIL, so threads share the cores."""
    kernel = numba.njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError):  # no folder can be written, so each process compiles for itself
        cache_quickly(kernel)
    return cast(Function, kernel)


def for_kernel(values: Array) -> Array:
    """Any other type, order or a read-only array would have the kernel compiled again."""
    return np.require(values, float, ["C", "W"])


@dataclass(eq=False)
class Form(Record):
    """A function from (columns, rows) to (outputs, rows) that treats each row alone.

    A subclass overrides `apply`, or `join` if several of its forms can share work.
    """

    def apply(self, x: Array) -> Array:
        return self.join([self])(x)[0]

    @classmethod
    def join(cls, forms: Sequence[Self]) -> Joint:
        """Apply several forms to one input."""
        return lambda x: [form.apply(x) for form in forms]


SomeForm = TypeVar("SomeForm", bound=Form)


def join_groups(
    forms: Sequence[SomeForm],
    key: Callable[[SomeForm], Hashable],
    join: Callable[[list[SomeForm]], Joint],
) -> Joint:
    """Join the forms that have the same key. The outputs keep the order of the forms."""
    groups = defaultdict(list)
    for index, form in enumerate(forms):
        groups[key(form)].append(index)
    joints = [join([forms[index] for index in indices]) for indices in groups.values()]
    positions = np.argsort([index for indices in groups.values() for index in indices])

    def apply_all(x: Array) -> list[Array]:
        outputs = [output for joint in joints for output in joint(x)]
        return [outputs[position] for position in positions]

    return apply_all


def join_any(forms: Sequence[Form]) -> Joint:
    """Join forms of any types."""
    return join_groups(forms, type, lambda group: group[0].join(group))


def sigmoid(margins: Array) -> Array:
    return 1 / (1 + np.exp(-np.maximum(margins, -700)))


def softmax(margins: Array) -> Array:
    shares = np.exp(margins - margins.max(axis=0))
    return shares / shares.sum(axis=0)


def log_sum_exp(values: Array, axis: int) -> Array:
    top = values.max(axis=axis, keepdims=True)
    return np.log(np.exp(values - top).sum(axis=axis)) + top.squeeze(axis)


def in_blocks(function: Callable[[Array], Array], x: Array, rows: int) -> Array:
    """Apply a function to a few rows at a time, so that what it builds stays in the cache."""
    if x.shape[1] <= rows:
        return function(x)
    return np.hstack([function(x[:, start : start + rows]) for start in range(0, x.shape[1], rows)])
