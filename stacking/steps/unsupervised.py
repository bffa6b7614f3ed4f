"""Steps that learn the shape of the data, from unlabeled rows too."""

from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from stacking.model.gaussians import Gaussians, MixtureColumns
from stacking.model.kernel import Kernel
from stacking.model.layers import Layers
from stacking.model.records import Array
from stacking.model.transforms import HistogramDensity, Project
from stacking.steps.columnwise import Fitted
from stacking.steps.mixtures import cluster, fit_mixture
from stacking.steps.step import Columns, Setting, Step

MOST_KERNEL_ROWS = (
    5000  # a kernel matrix grows with the square of the rows, so more are thinned evenly
)


class Unsupervised(Step):
    shared: ClassVar = "with unlabeled"
    needs_numbers: ClassVar = True


def principal_axes(x: Array, count: int | None) -> Layers:
    from sklearn.decomposition import PCA

    pca = PCA(svd_solver="covariance_eigh" if len(x) <= x.shape[1] else "full").fit(
        x.T - x.mean(axis=1)
    )
    has_variance = pca.explained_variance_ > 1e-12 * pca.explained_variance_[0]
    axes = pca.components_[: max(has_variance.sum(), 1)][:count]
    return Layers([axes], [-axes @ x.mean(axis=1)])


class Pca(Unsupervised):
    components: PositiveInt | None = None

    def fit(self, x: Array, columns: Columns, setting: Setting) -> Fitted:
        axes = principal_axes(x, self.components)
        return axes, Columns.numbered("component", len(axes.biases[0]))


class KernelPca(Unsupervised):
    kernel: Literal["cosine", "rbf", "poly"] = "cosine"
    components: PositiveInt | None = None
    gamma: PositiveFloat | None = None
    degree: PositiveInt = 3
    coef0: float = 1

    def fit(self, x: Array, columns: Columns, setting: Setting) -> Fitted:
        if self.kernel == "cosine":  # the same as PCA of unit rows, with no matrix of all pairs
            axes = principal_axes(Project.to_unit_length(x), self.components)
            return Project(axes, True), Columns.numbered("component", len(axes.biases[0]))
        from sklearn.decomposition import KernelPCA

        rows = np.ascontiguousarray(x.T[:: (x.shape[1] - 1) // MOST_KERNEL_ROWS + 1])
        similarity: dict[str, Any] = {"kernel": self.kernel, "gamma": self.gamma or 1 / len(x)}
        similarity |= {"coef0": self.coef0, "degree": self.degree}
        pca = KernelPCA(
            self.components, remove_zero_eig=True, random_state=setting.seed, **similarity
        ).fit(rows)
        # Centring the kernel is linear, so it folds into the coefficients and the intercepts.
        coefficients = (pca.eigenvectors_ / np.sqrt(pca.eigenvalues_)).T
        coefficients = coefficients - coefficients.mean(axis=1, keepdims=True)
        form = Kernel(
            rows,
            np.arange(len(rows)),
            coefficients,
            np.zeros(len(coefficients)),
            list(similarity.values()),
        )
        form.intercepts = -form.apply(rows.T).mean(axis=1)
        return form, Columns.numbered("component", len(coefficients))


class Mixture(Unsupervised):
    components: PositiveInt = 5
    responsibilities: NonNegativeInt = 1
    densities: NonNegativeInt = 1
    reg_covar: PositiveFloat = 1e-6
    # Fitted on a fold alone, a mixture knows that fold's rows far better than any others, and misleads the learners.
    fold_shrinkage: NonNegativeFloat = 0  # so this share of the mean variance is added to reg_covar
    starts: tuple[Literal["kmeans", "random"], ...] = Field(
        ("kmeans",), min_length=1
    )  # taken in turn by the repeats

    def fit(self, x: Array, columns: Columns, setting: Setting) -> Fitted:
        rows, random = np.ascontiguousarray(x.T), np.random.default_rng(setting.seed)
        if self.starts[setting.repeat % len(self.starts)] == "kmeans":
            start = cluster(rows - rows.mean(axis=0), self.components, random)
        else:
            start = (shares := random.random((self.components, len(rows)))) / shares.sum(axis=0)
        ridge = self.reg_covar + (
            0 if setting.is_shared else self.fold_shrinkage * x.var(axis=1).mean()
        )
        gaussians = Gaussians.of(*fit_mixture(rows, start, ridge))
        added = Columns.numbered("responsibility", self.components * self.responsibilities)
        added += Columns.numbered("log-density", self.densities)
        return MixtureColumns(gaussians, self.responsibilities, self.densities), columns + added


class Histogram(Unsupervised):
    bins: PositiveInt = 50
    prefix: str = ""  # of the names of the columns to use

    def fit(self, x: Array, columns: Columns, setting: Setting) -> Fitted:
        chosen = np.flatnonzero([name.startswith(self.prefix) for name in columns.names])
        if not len(chosen):
            raise ValueError(f"no column's name starts with {self.prefix!r}")
        counts = np.zeros((len(chosen), self.bins), np.int32)
        form = HistogramDensity(chosen, x[chosen].min(axis=1), x[chosen].max(axis=1), counts)
        places = form.bins(x)[0] + self.bins * np.arange(len(chosen))[:, None]
        counts[:] = np.bincount(places.ravel(), minlength=counts.size).reshape(counts.shape)
        return form, columns + Columns.numeric(["histogram density"])
