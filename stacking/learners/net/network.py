"""The net's parameters, and how a batch goes forward and its slopes come back.

Each input is first multiplied by a scale that learns fast, so that useless columns fade early.
An embedding is stored as the rises between its knots, so a rise is learnt from all rows above it.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from stacking.learners.net.kernels import rectify, slopes_of_points, unrectify
from stacking.model.embedded import Embedded
from stacking.model.kernels.embedding import embed
from stacking.model.layers import Layers
from stacking.model.records import Array

SCALE_RATE = 6.0  # times the learning rate
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Architecture:
    columns: int
    embedded: Array  # the columns that have an embedding
    knots: Array  # (embedded, knots)
    dimensions: int
    hidden: tuple[int, ...]
    outputs: int

    @property
    def inputs(self) -> int:
        return self.columns + len(self.embedded) * self.dimensions

    def shapes(self) -> list[Shape]:
        """Of the rises, the scales, and then each layer's weights and biases."""
        rises = (len(self.embedded), self.dimensions, self.knots.shape[1])
        shapes: list[Shape] = [rises, (self.inputs,)]
        for inputs, units in pairwise([self.inputs, *self.hidden, self.outputs]):
            shapes += [(units, inputs), (units,)]
        return shapes


class Parameters:
    """Views of one flat array, so that the optimiser is one loop. Slopes have the same shape."""

    def __init__(self, architecture: Architecture, flat: Array | None = None) -> None:
        self.architecture = architecture
        shapes = architecture.shapes()
        ends = np.cumsum([np.prod(shape) for shape in shapes])
        self.flat = np.zeros(ends[-1], np.float32) if flat is None else flat
        pieces = np.split(self.flat, ends[:-1])
        views = [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]
        self.rises, self.scales = views[:2]
        self.weights = views[2::2]
        self.biases = views[3::2]

    def copy(self) -> "Parameters":
        return Parameters(self.architecture, self.flat.copy())

    def points(self) -> Array:
        points = np.cumsum(self.rises, axis=2)
        return points - points.mean(axis=2, keepdims=True)

    def form(self) -> Embedded:
        weights = [self.weights[0] * self.scales, *(layer.copy() for layer in self.weights[1:])]
        layers = Layers(weights, [layer.copy() for layer in self.biases])
        return Embedded(self.architecture.embedded, self.architecture.knots, self.points(), layers)


def initial_parameters(
    architecture: Architecture, priors: Array, random: np.random.Generator
) -> Parameters:
    """The net starts near `priors`, and with flat embeddings: it bends them as the rows ask."""
    parameters = Parameters(architecture)
    parameters.scales[:] = 1
    for weights in parameters.weights:
        weights[:] = random.normal(0, weights.shape[1] ** -0.5, weights.shape)
    parameters.weights[-1] *= 0.3
    parameters.biases[-1][:] = priors
    return parameters


def relative_rates(architecture: Architecture, embedding_rate: float) -> Array:
    rates = Parameters(architecture)
    rates.flat[:] = 1
    rates.scales[:] = SCALE_RATE
    rates.rises[:] = embedding_rate
    return rates.flat


class Pass:
    """One batch on its way forward, with what the way back needs."""

    def __init__(self, parameters: Parameters, x: Array, places: Array, masks: list[Array]) -> None:
        self.parameters = parameters
        self.places = places
        self.inputs = np.empty((parameters.architecture.inputs, x.shape[1]), np.float32)
        self.inputs[: len(x)] = x
        embed(places, parameters.points(), self.inputs[len(x) :])
        self.layers = [self.inputs * parameters.scales[:, None]]
        for weights, biases, mask in zip(
            parameters.weights, parameters.biases, masks, strict=False
        ):
            values = weights @ self.layers[-1]
            rectify(values, biases, mask)
            self.layers.append(values)
        self.outputs = parameters.weights[-1] @ self.layers[-1] + parameters.biases[-1][:, None]

    def back(self, slopes: Array, dropout_boost: float, into: Parameters) -> None:
        """From the loss's slopes by the outputs to those by the parameters."""
        parameters = self.parameters
        for layer in reversed(range(len(self.layers))):
            np.matmul(slopes, self.layers[layer].T, out=into.weights[layer])
            slopes.sum(axis=1, out=into.biases[layer])
            slopes = np.dot(parameters.weights[layer].T, slopes)
            if layer:
                unrectify(slopes, self.layers[layer], dropout_boost)
        np.einsum("ir,ir->i", slopes, self.inputs, out=into.scales)
        first = parameters.architecture.columns
        by_point = np.empty_like(into.rises)
        slopes_of_points(self.places, slopes[first:] * parameters.scales[first:, None], by_point)
        by_point -= by_point.mean(axis=2, keepdims=True)
        into.rises[:] = np.cumsum(by_point[:, :, ::-1], axis=2)[:, :, ::-1]
