"""The form of support vector machines and kernel PCA."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from stacking.model.anchored import Anchored
from stacking.model.form import Joint, compiled, in_blocks
from stacking.model.records import Array

KERNELS = ("linear", "poly", "rbf", "sigmoid")


@compiled
def _polynomial(products: Array, gamma: float, coef0: float, degree: int) -> Array:
    out = np.ones_like(products)
    for anchor in range(len(products)):
        source = products[anchor]
        target = out[anchor]
        for _ in range(degree):
            for row in range(len(source)):
                target[row] *= gamma * source[row] + coef0
    return out


class Similarity(NamedTuple):
    kernel: str
    gamma: float
    coef0: float
    degree: int

    def between(self, anchors: Array, x: Array, products: Array) -> Array:
        """(anchors, rows), given `products = anchors @ x`."""
        if self.kernel == "poly":
            return _polynomial(products, float(self.gamma), float(self.coef0), int(self.degree))
        if self.kernel == "sigmoid":
            return np.tanh(self.gamma * products + self.coef0)
        if self.kernel == "rbf":
            exponents = products * (2 * self.gamma)
            exponents -= self.gamma * np.einsum("ac,ac->a", anchors, anchors)[:, None]
            exponents -= self.gamma * np.einsum("cr,cr->r", x, x)
            return np.exp(np.minimum(exponents, 0, out=exponents), out=exponents)
        return products


@dataclass(eq=False)
class Kernel(Anchored, tag="kernel"):
    """Weighted sums of a row's similarity to the members."""

    coefficients: Array  # (outputs, members)
    intercepts: Array  # (outputs,)
    similarity: Sequence[object]  # the fields of a Similarity

    @classmethod
    def join_on_pool(cls, forms: Sequence[Self]) -> Joint:
        pool = forms[0].pool.astype(float)
        ends = np.cumsum([len(form.intercepts) for form in forms])
        dense = np.zeros((ends[-1], len(pool)))  # the coefficients of all forms, over the pool
        outputs_of: dict[Similarity, list[int]] = defaultdict(list)
        for form, end in zip(forms, ends, strict=True):
            outputs = range(end - len(form.intercepts), end)
            for output, coefficients in zip(outputs, form.coefficients, strict=True):
                dense[output] = np.bincount(form.members, coefficients, len(pool))
            outputs_of[Similarity._make(form.similarity)] += outputs
        groups = [
            (similarity, outputs, dense[outputs]) for similarity, outputs in outputs_of.items()
        ]
        intercepts = np.concatenate([form.intercepts for form in forms])[:, None]
        # Distances do not change with the origin, and are more exact near it.
        is_radial = len(pool) and all(similarity.kernel == "rbf" for similarity in outputs_of)
        centre = pool.mean(axis=0) if is_radial else np.zeros(pool.shape[1])
        pool -= centre

        def decide(block: Array) -> Array:
            block = block - centre[:, None]
            products = pool @ block
            out = np.empty((len(dense), block.shape[1]))
            for similarity, outputs, coefficients in groups:
                out[outputs] = coefficients @ similarity.between(pool, block, products)
            return out + intercepts

        block_rows = max(64, 2**17 // (len(pool) + 1))
        return lambda x: np.split(in_blocks(decide, x, block_rows), ends[:-1])
