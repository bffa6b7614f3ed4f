"""The form of any other estimator: the object itself, stored with skops."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stacking.errors import InputError
from stacking.model.form import Form
from stacking.model.records import Array

# Beyond the estimators and NumPy types that skops itself trusts. These run no code on loading, but their
# libraries do not check their indices, so a forged one can crash the process.
ALLOWED_TYPES = (
    "builtins.bytearray",
    "collections.OrderedDict",
    "collections.defaultdict",
    "lightgbm.basic.Booster",
    "lightgbm.sklearn.LGBMClassifier",
    "lightgbm.sklearn.LGBMRegressor",
    "numpy.dtype",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "sklearn.tree._tree.Tree",
    "xgboost.core.Booster",
    "xgboost.sklearn.XGBClassifier",
    "xgboost.sklearn.XGBRegressor",
)


def _version(module: str) -> str:
    return str(getattr(sys.modules.get(module), "__version__", ""))


@dataclass(eq=False)
class Opaque(Form):
    estimator: Any  # its skops bytes, in a file
    method: str
    versions: dict[str, str]  # by top-level module

    @classmethod
    def of(cls, estimator: Any, method: str) -> "Opaque":
        modules = {"sklearn", type(estimator).__module__.partition(".")[0]}
        return cls(
            estimator, method, {name: _version(name) for name in sorted(modules) if _version(name)}
        )

    def apply(self, x: Array) -> Array:
        # A copy, since an estimator may write into its input.
        return (
            np.asarray(getattr(self.estimator, self.method)(x.T.copy()), float)
            .reshape(x.shape[1], -1)
            .T
        )

    def stored(self) -> dict[str, Any]:
        import skops.io

        return super().stored() | {
            "estimator": np.frombuffer(skops.io.dumps(self.estimator), np.uint8)
        }

    def restore(self, trusted: Sequence[str]) -> None:
        import skops.io

        data, allowed = self.estimator.tobytes(), [*ALLOWED_TYPES, *trusted]
        if unknown := sorted(set(skops.io.get_untrusted_types(data=data)) - set(allowed)):
            flags = " ".join(f"--trust {name}" for name in unknown)
            raise InputError(
                f"The model holds types that can run code on loading. If you trust its maker, pass {flags}"
            )
        needs = ", ".join(f"{module} {version}" for module, version in self.versions.items())
        try:
            self.estimator = skops.io.loads(data, trusted=allowed)
        except ImportError as error:
            raise InputError(f"The model needs {needs}, but: {error}. Install that.") from error
        for module, version in self.versions.items():
            if _version(module).split(".")[:2] != version.split(".")[:2]:
                raise InputError(
                    f"The model holds an estimator that needs {needs}, and {module} here is {_version(module)}. "
                    "Install that version, or train again."
                )
