"""The form of any other estimator: the object itself, stored with skops."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stacking.errors import InputError
from stacking.model.form import Form
from stacking.model.frame import Frame
from stacking.model.records import Array, Fields

# Beyond the estimators and NumPy types that skops itself trusts. These run no code on loading,
# but their libraries do not check their indices, so a forged one can crash the process.
ALLOWED_TYPES = (
    "builtins.bytearray",
    "builtins.object",
    "collections.OrderedDict",
    "collections.defaultdict",
    "functools.partial",  # whose function must itself be trusted
    "lightgbm.basic.Booster",
    "lightgbm.sklearn.LGBMClassifier",
    "lightgbm.sklearn.LGBMRegressor",
    "numpy.dtype",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "sklearn.tree._tree.Tree",
    "sklearn.utils.validation.check_array",
    "xgboost.core.Booster",
    "xgboost.sklearn.XGBClassifier",
    "xgboost.sklearn.XGBRegressor",
)


def _version(module: str) -> str:
    return str(getattr(sys.modules.get(module), "__version__", ""))


def _major_and_minor(version: str) -> list[str]:
    return version.split(".")[:2]


def round_trip(estimator: object) -> None:
    """Store an estimator of this process and load it again. Raises whatever stops either."""
    import skops.io

    data = skops.io.dumps(estimator)
    # The bytes were made just now, from an object that is already loaded.
    skops.io.loads(data, trusted=skops.io.get_untrusted_types(data=data))


@dataclass(eq=False)
class Opaque(Form, tag="opaque"):
    estimator: Any  # its skops bytes, in a file
    method: str
    versions: dict[str, str]  # by top-level module
    frame: Frame | None = None  # with none, as in format 1, it gets a plain array
    options: dict[str, bool] = field(default_factory=dict)  # keywords of the method

    @classmethod
    def of(cls, estimator: Any, method: str, frame: Frame | None = None) -> "Opaque":
        modules = {"sklearn", type(estimator).__module__.partition(".")[0]}
        versions = {module: _version(module) for module in sorted(modules) if _version(module)}
        return cls(estimator, method, versions, frame)

    def apply(self, x: Array) -> Array:
        # An estimator may write into its input.
        rows = self.frame.of(x) if self.frame else x.T.copy()
        predictions = getattr(self.estimator, self.method)(rows, **self.options)
        return np.asarray(predictions, float).reshape(len(rows), -1).T

    def stored(self) -> Fields:
        import skops.io

        data = skops.io.dumps(self.estimator)
        return super().stored() | {"estimator": np.frombuffer(data, np.uint8)}

    def restore(self, trusted: Sequence[str]) -> None:
        import skops.io

        data = self.estimator.tobytes()
        allowed = [*ALLOWED_TYPES, *trusted]
        untrusted = set(skops.io.get_untrusted_types(data=data)) - set(allowed)
        if untrusted:
            flags = " ".join(f"--trust {name}" for name in sorted(untrusted))
            raise InputError(
                "The model holds types that can run code on loading. "
                f"If you trust its maker, pass {flags}"
            )
        needs = ", ".join(f"{module} {version}" for module, version in self.versions.items())
        try:
            self.estimator = skops.io.loads(data, trusted=allowed)
        except ImportError as error:
            raise InputError(f"The model needs {needs}, but: {error}. Install that.") from error
        for module, version in self.versions.items():
            installed = _version(module)
            if _major_and_minor(installed) != _major_and_minor(version):
                raise InputError(
                    f"The model holds an estimator that needs {needs}, "
                    f"and {module} here is {installed}. Install that version, or train again."
                )
