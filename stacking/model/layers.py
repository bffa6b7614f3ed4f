"""The form of linear models, perceptrons and projections."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stacking.model.form import Form, Joint, compiled, in_blocks, sigmoid
from stacking.model.records import Array

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {"identity": np.asarray, "tanh": np.tanh, "logistic": sigmoid}


@compiled
def _add_and_rectify(hidden: Array, bias: Array) -> None:
    for unit in range(len(hidden)):
        values, offset = hidden[unit], bias[unit]
        for row in range(len(values)):
            value = values[row] + offset
            values[row] = value if value > 0 else np.float32(0)


@dataclass(eq=False)
class Layers(Form):
    """Affine maps with an activation between them, computed in the precision of the weights."""

    weights: list[Array]  # each (outputs, inputs)
    biases: list[Array]
    activation: str = "relu"

    def apply(self, x: Array) -> Array:
        x = x.astype(self.weights[0].dtype, copy=False)
        return in_blocks(self._forward, x, 512 if len(self.weights) > 1 else 2**16).astype(float, copy=False)

    @classmethod
    def join(cls, forms: "list[Layers]") -> Joint:  # type: ignore[override]
        precisions = {form.weights[0].dtype for form in forms}

        def apply_all(x: Array) -> list[Array]:
            inputs = {dtype: x.astype(dtype, copy=False) for dtype in precisions}
            return [form.apply(inputs[form.weights[0].dtype]) for form in forms]

        return apply_all

    def _forward(self, x: Array) -> Array:
        for weights, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
            x = weights @ x
            if self.activation == "relu":
                _add_and_rectify(x, bias.reshape(len(x)))
            else:
                x = ACTIVATIONS[self.activation](x + bias[:, None])
        return self.weights[-1] @ x + self.biases[-1][:, None]
