"""The loops of a training step that NumPy would run in many passes."""

import numpy as np

from stacking.model.form import compiled
from stacking.model.records import Array

MOMENTUM = 0.9
SQUARES_MOMENTUM = 0.95
TINY = 1e-20  # smaller numbers would soon be subnormal, and those are very slow


@compiled
def rectify(values: Array, biases: Array, keep: Array) -> None:
    """Add the biases to (units, rows), rectify, and multiply by dropout's flat mask, in place."""
    units, rows = values.shape
    for unit in range(units):
        line = values[unit]
        mask = keep[unit * rows : (unit + 1) * rows]
        for row in range(rows):
            line[row] = max(line[row] + biases[unit], np.float32(0)) * mask[row]


@compiled
def unrectify(slopes: Array, outputs: Array, boost: float) -> None:
    """Pass the slopes back through `rectify`, whose mask held 0 and `boost`."""
    flat_slopes = slopes.ravel()
    flat_outputs = outputs.ravel()
    for cell in range(len(flat_slopes)):
        flat_slopes[cell] *= np.float32(boost) if flat_outputs[cell] > 0 else np.float32(0)


@compiled
def slopes_of_points(places: Array, slopes: Array, out: Array) -> None:
    """Pass the slopes back through `embed`. `out` has the shape of its points."""
    columns, dimensions, knots = out.shape
    out[:] = 0
    for column in range(columns):
        for row in range(places.shape[1]):
            place = places[column, row]
            knot = min(np.uint32(place), np.uint32(knots - 2))
            share = place - np.float32(knot)
            for dimension in range(dimensions):
                slope = slopes[column * dimensions + dimension, row]
                out[column, dimension, knot] += slope - slope * share
                out[column, dimension, knot + np.uint32(1)] += slope * share


@compiled
def adam_step(
    values: Array, slopes: Array, moments: Array, rates: Array, rate: float, decay: float, step: int
) -> None:
    """Adam with decoupled decay. `moments` is (2, values), and `rates` scales each value's rate."""
    mean_bias = np.float32(1 / (1 - MOMENTUM**step))
    squares_bias = np.float32(1 / (1 - SQUARES_MOMENTUM**step))
    means = moments[0]
    squares = moments[1]
    for index in range(len(values)):
        slope = slopes[index]
        mean = np.float32(MOMENTUM) * means[index] + np.float32(1 - MOMENTUM) * slope
        square = np.float32(SQUARES_MOMENTUM) * squares[index]
        square += np.float32(1 - SQUARES_MOMENTUM) * slope * slope + np.float32(TINY)
        means[index] = mean if abs(mean) > np.float32(TINY) else np.float32(0)
        squares[index] = square
        move = mean * mean_bias / (np.sqrt(square * squares_bias) + np.float32(1e-8))
        value = values[index]
        value -= np.float32(rate) * (rates[index] * move + np.float32(decay) * value)
        values[index] = value if abs(value) > np.float32(1e-12) else np.float32(0)
