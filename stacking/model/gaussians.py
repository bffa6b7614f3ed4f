"""The forms of discriminant analysis and of mixtures."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from stacking.model.form import Form, in_blocks, log_sum_exp
from stacking.model.records import Array

WELL_CONDITIONED = 30  # up to this, single precision moves a probability by about 1e-6


@cache
def _upper(size: int) -> Array:
    return np.triu(np.ones((size, size), bool))


@dataclass(eq=False)
class Gaussians(Form, tag="gaussians"):
    """The weighted log-density of each row under each Gaussian."""

    means: Array  # (gaussians, columns)
    factors: Array  # (gaussians, cells): the upper triangle U of each precision U @ U.T
    offsets: Array  # (gaussians,)

    @classmethod
    def of(cls, means: Array, factors: Array, log_weights: Array) -> "Gaussians":
        """`factors` has the shape (gaussians, columns, columns)."""
        size = means.shape[1]
        diagonals = np.abs(np.diagonal(factors, axis1=1, axis2=2))
        offsets = log_weights + np.log(diagonals).sum(axis=1) - size / 2 * np.log(2 * np.pi)
        is_well_conditioned = np.abs(factors).max() < WELL_CONDITIONED * diagonals.min()
        dtype = np.float32 if is_well_conditioned else np.float64
        return cls(means, factors[:, _upper(size)].astype(dtype), offsets)

    @cached_property
    def _centre(self) -> Array:
        return self.means.mean(axis=0)

    def apply(self, x: Array) -> Array:
        count, size = self.means.shape
        factors = np.zeros((count, size, size))
        factors[:, _upper(size)] = self.factors
        whiten = factors.transpose(0, 2, 1)
        shifts = whiten @ (self.means - self._centre)[:, :, None]
        stacked = whiten.reshape(count * size, size)

        def log_densities(block: Array) -> Array:
            whitened = (stacked @ (block - self._centre[:, None])).reshape(count, size, -1)
            whitened -= shifts
            return self.offsets[:, None] - np.einsum("gcr,gcr->gr", whitened, whitened) / 2

        return in_blocks(log_densities, x, max(128, 2**16 // (count * size)))


@dataclass(eq=False)
class ClassDensities(Form, tag="class_densities"):
    """Each class's log-density under its own mixture, averaged over the starts of the fit."""

    gaussians: Gaussians  # ordered by start, class, component
    starts: int
    components: int

    def apply(self, x: Array) -> Array:
        densities = self.gaussians.apply(x)
        if self.starts == self.components == 1:
            return densities
        by_start_and_class = densities.reshape(self.starts, -1, self.components, x.shape[1])
        return log_sum_exp(by_start_and_class, axis=2).mean(axis=0)


@dataclass(eq=False)
class MixtureColumns(Form, tag="mixture_columns"):
    """Appends copies of a mixture's responsibilities and of its log-density."""

    gaussians: Gaussians
    responsibility_copies: int
    density_copies: int

    def apply(self, x: Array) -> Array:
        densities = self.gaussians.apply(x)
        total = log_sum_exp(densities, axis=0)
        responsibilities = np.exp(densities - total)
        appended = [responsibilities] * self.responsibility_copies + [total] * self.density_copies
        return np.vstack([x, *appended])
