"""The form of linear models, perceptrons and projections."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stacking.model.form import Form, for_kernel, in_blocks, sigmoid
from stacking.model.kernels import perceptron as perceptron_kernel
from stacking.model.records import Array, require

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "identity": np.asarray,
    "tanh": np.tanh,
    "logistic": sigmoid,
}


@dataclass(eq=False)
class Layers(Form, tag="layers"):
    """Affine maps with an activation between them, computed in the precision of the weights."""

    weights: list[Array]  # each (outputs, inputs)
    biases: list[Array]
    activation: str = "relu"

    def apply(self, x: Array) -> Array:
        has_hidden_layers = len(self.weights) > 1
        if has_hidden_layers and self.activation == "relu":
            return self._rectified(x)
        x = x.astype(self.weights[0].dtype, copy=False)
        block_rows = 512 if has_hidden_layers else 2**16
        return in_blocks(self._forward, x, block_rows).astype(float, copy=False)

    def _rectified(self, x: Array) -> Array:
        """By the perceptron kernel, which checks no shape."""
        sizes = [len(x), *map(len, self.weights)]
        for weights, bias, inputs in zip(self.weights, self.biases, sizes[:-1], strict=True):
            require(weights.shape == (len(weights), inputs), "layers")
            require(bias.shape == (len(weights),), "biases")
        require(self.weights[0].dtype in (np.float32, np.float64), "weights")
        out = np.empty((sizes[-1], x.shape[1]))
        grouped_weights = perceptron_kernel.in_groups(self.weights, self.biases)
        perceptron_kernel.forward(for_kernel(x), np.array(sizes), grouped_weights, out)
        return out

    def _forward(self, x: Array) -> Array:
        for weights, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
            x = ACTIVATIONS[self.activation](weights @ x + bias[:, None])
        return self.weights[-1] @ x + self.biases[-1][:, None]
