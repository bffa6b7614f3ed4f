"""Steps that learn the shape of the data, from unlabeled rows too."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from stacking.model.gaussians import Gaussians, MixtureColumns
from stacking.model.kernel import Kernel, Similarity
from stacking.model.layers import Layers
from stacking.model.records import Array
from stacking.model.transforms import HistogramDensity, Project
from stacking.steps.mixtures import cluster, fit_mixture
from stacking.steps.step import Columns, Fitted, Setting, Step

MOST_KERNEL_ROWS = 5000  # a kernel matrix grows with their square, so more are thinned evenly


class Unsupervised(Step):
    keeps_order: ClassVar = False
    shared: ClassVar = "with unlabeled"
    needs_numbers: ClassVar = True
    makes_columns: ClassVar = True


def _principal_axes(x: Array, count: int | None) -> Layers:
    """The projection on up to `count` axes, of those along which `x`, (columns, rows), varies."""
    from sklearn.decomposition import PCA

    column_count, row_count = x.shape
    means = x.mean(axis=1)
    solver = "covariance_eigh" if column_count <= row_count else "full"
    pca = PCA(svd_solver=solver).fit(x.T - means)
    has_variance = pca.explained_variance_ > 1e-12 * pca.explained_variance_[0]
    axes = pca.components_[: max(has_variance.sum(), 1)][:count]
    return Layers([axes], [-axes @ means])


class Pca(Unsupervised):
    components: PositiveInt | None = None

    def fit(self, x: Array, columns: Columns, setting: Setting) -> Fitted:
        axes = _principal_axes(x, self.components)
        return axes, Columns.numbered("component", len(axes.biases[0]))


class KernelPca(Unsupervised):
    kernel: Literal["cosine", "rbf", "poly"] = "cosine"
    components: PositiveInt | None = None
    gamma: PositiveFloat | None = None
    degree: PositiveInt = 3
    coef0: float = 1

    def fit(self, x: Array, columns: Columns, setting: Setting) -> Fitted:
        if self.kernel == "cosine":  # the same as PCA of unit rows, with no matrix of all pairs
            axes = _principal_axes(Project.to_unit_length(x), self.components)
            return Project(axes, unit_rows=True), Columns.numbered("component", len(axes.biases[0]))
        form = self._fit_on_pairs(x, setting.seed)
        return form, Columns.numbered("component", len(form.intercepts))

    def _fit_on_pairs(self, x: Array, seed: int) -> Kernel:
        from sklearn.decomposition import KernelPCA

        stride = (x.shape[1] - 1) // MOST_KERNEL_ROWS + 1
        rows = np.ascontiguousarray(x.T[::stride])
        gamma = self.gamma or 1 / len(x)
        pca = KernelPCA(
            self.components,
            kernel=self.kernel,
            gamma=gamma,
            coef0=self.coef0,
            degree=self.degree,
            remove_zero_eig=True,
            random_state=seed,
        ).fit(rows)
        # Centring the kernel is linear, so it folds into the coefficients and the intercepts.
        coefficients = (pca.eigenvectors_ / np.sqrt(pca.eigenvalues_)).T
        coefficients = coefficients - coefficients.mean(axis=1, keepdims=True)
        similarity = Similarity(self.kernel, gamma, self.coef0, self.degree)
        every_row = np.arange(len(rows))
        form = Kernel(rows, every_row, coefficients, np.zeros(len(coefficients)), list(similarity))
        form.intercepts = -form.apply(rows.T).mean(axis=1)
        return form


class Mixture(Unsupervised):
    differs_by_repeat: ClassVar = True
    components: PositiveInt = 5
    responsibilities: NonNegativeInt = 1
    densities: NonNegativeInt = 1
    reg_covar: PositiveFloat = 1e-6
    # Fitted on a fold alone, a mixture knows that fold's rows far better than any others, and
    # misleads the learners. So this share of the mean variance is then added to `reg_covar`.
    fold_shrinkage: NonNegativeFloat = 0
    # The repeats take these in turn.
    starts: tuple[Literal["kmeans", "random"], ...] = Field(("kmeans",), min_length=1)

    def fit(self, x: Array, columns: Columns, setting: Setting) -> Fitted:
        rows = np.ascontiguousarray(x.T)
        reg_covar = self.reg_covar
        if not setting.is_shared:
            reg_covar += self.fold_shrinkage * x.var(axis=1).mean()
        gaussians = Gaussians.of(*fit_mixture(rows, self._start(rows, setting), reg_covar))
        added = Columns.numbered("responsibility", self.components * self.responsibilities)
        added += Columns.numbered("log-density", self.densities)
        return MixtureColumns(gaussians, self.responsibilities, self.densities), columns + added

    def _start(self, rows: Array, setting: Setting) -> Array:
        """The first responsibilities, (components, rows)."""
        random = np.random.default_rng(setting.seed)
        if self.starts[setting.repeat % len(self.starts)] == "kmeans":
            return cluster(rows - rows.mean(axis=0), self.components, random)
        shares = random.random((self.components, len(rows)))
        return shares / shares.sum(axis=0)


class Histogram(Unsupervised):
    bins: PositiveInt = 50
    prefix: str = ""  # of the names of the columns to use

    def fit(self, x: Array, columns: Columns, setting: Setting) -> Fitted:
        chosen = np.flatnonzero([name.startswith(self.prefix) for name in columns.names])
        if not len(chosen):
            raise ValueError(f"no column's name starts with {self.prefix!r}")
        counts = np.zeros((len(chosen), self.bins), np.int32)
        form = HistogramDensity(chosen, x[chosen].min(axis=1), x[chosen].max(axis=1), counts)
        # The form finds the bins, so that training and scoring agree on the edges.
        bins, _ = form.bins(x)
        cells = bins + self.bins * np.arange(len(chosen))[:, None]
        counts[:] = np.bincount(cells.ravel(), minlength=counts.size).reshape(counts.shape)
        return form, columns + Columns.numeric(["histogram density"])
