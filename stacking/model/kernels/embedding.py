"""Embeddings of numbers: each column's value picks a point on a broken line in a few dimensions."""

import numpy as np

from stacking.model.form import compiled
from stacking.model.records import Array


@compiled
def place_among_knots(x: Array, columns: Array, knots: Array) -> Array:
    """(columns, rows): each value's place on its line, from 0 to the number of knots less one."""
    places = np.zeros((len(columns), x.shape[1]), np.float32)
    for index in range(len(columns)):
        values = x[columns[index]].astype(np.float32)
        target = places[index]
        for knot in range(knots.shape[1] - 1):
            start = np.float32(knots[index, knot])
            length = np.float32(knots[index, knot + 1]) - start
            if not length > 0:
                continue
            slope = np.float32(1) / length
            for row in range(len(values)):
                share = (values[row] - start) * slope
                share = share if share > 0 else np.float32(0)
                target[row] += share if share < 1 else np.float32(1)
    return places


@compiled
def embed(places: Array, points: Array, out: Array) -> None:
    """`points` is (columns, dimensions, knots), and `out` is (columns * dimensions, rows)."""
    columns, dimensions, knots = points.shape
    for column in range(columns):
        for dimension in range(dimensions):
            line = points[column, dimension]
            target = out[column * dimensions + dimension]
            for row in range(places.shape[1]):
                place = places[column, row]
                knot = min(np.uint32(place), np.uint32(knots - 2))
                share = place - np.float32(knot)
                target[row] = line[knot] + share * (line[knot + np.uint32(1)] - line[knot])
