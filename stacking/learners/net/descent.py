"""Train the net: a falling rate, dropout, weight decay, and a running mean of the weights."""

from collections.abc import Iterator

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from stacking.learners.losses import mean_loss
from stacking.learners.net.kernels import adam_step
from stacking.learners.net.network import (
    Architecture,
    Parameters,
    Pass,
    initial_parameters,
    relative_rates,
)
from stacking.model.embedded import Embedded
from stacking.model.form import for_kernel, sigmoid, softmax
from stacking.model.kernels.embedding import place_among_knots
from stacking.model.outputs import output_width
from stacking.model.records import Array
from stacking.recipes.strict import Strict
from stacking.steps.step import FitRows

WARM_UP_STEPS = 20
CHECKS = 40  # of the validation rows, in a whole schedule
SMALLEST_BATCH = 64
BATCHES_IN_EPOCH = 16  # at least, unless the batches would be too small
MOST_EMBEDDED = 100
BLOCK_ROWS = 8192
ROWS_FOR_KNOTS = 5000


class NetParams(Strict):
    hidden: tuple[PositiveInt, ...] = Field(default=(128, 64), min_length=1)
    dimensions: PositiveInt = 3  # of each number's embedding
    knots: int = Field(default=24, ge=2)
    learning_rate: PositiveFloat = 0.01
    embedding_rate: NonNegativeFloat = 0.25  # times the learning rate
    dropout: float = Field(default=0.25, ge=0, lt=1)
    decay: NonNegativeFloat = 0.2
    batch_size: PositiveInt = 256
    epochs: PositiveFloat = 12
    min_steps: PositiveInt = 500
    early_stopping: bool = True  # else it learns from all rows, to the end of its schedule


def train(params: NetParams, rows: FitRows, validation: FitRows | None, seed: int) -> Embedded:
    """The running mean that did best on the validation rows or, without any, the last."""
    best = None
    least_loss = np.inf
    last_gain = 0
    for check, mean in enumerate(_running_means(params, rows, seed)):
        form = mean.form()
        loss = -check if validation is None else mean_loss(form.apply(validation.x), validation)
        if best is None or loss < least_loss:
            best = form
            least_loss = loss
            last_gain = check
        elif check > 1.5 * last_gain + CHECKS / 6:
            break
    assert best is not None
    return best


def _running_means(params: NetParams, rows: FitRows, seed: int) -> Iterator[Parameters]:
    """Descend, and give the mean of the recent parameters at each check."""
    random = np.random.default_rng(seed)
    architecture = _architecture(params, rows)
    targets = _targets(rows)
    weights = rows.relative_weights().astype(np.float32)
    parameters = initial_parameters(architecture, _priors(targets, weights, rows.classes), random)
    mean = parameters.copy()
    slopes = Parameters(architecture)
    moments = np.zeros((2, len(parameters.flat)), np.float32)
    rates = relative_rates(architecture, params.embedding_rate)

    by_row = _by_row(rows.x, np.vstack([targets, weights]), architecture)
    ends = np.cumsum([len(rows.x), len(architecture.embedded), len(targets)])
    size = min(max(len(by_row) // BATCHES_IN_EPOCH, SMALLEST_BATCH), params.batch_size, len(by_row))
    steps = max(params.min_steps, round(params.epochs * len(by_row) / size))
    dropout = _Dropout(params, size, random)

    for step, batch in zip(range(1, steps + 1), _batches(len(by_row), size, random), strict=False):
        x, batch_places, batch_targets, batch_weights = np.split(by_row[batch].T.copy(), ends)
        forward = Pass(parameters, x, batch_places, dropout.masks())
        errors = _predictions(forward.outputs, rows.classes) - batch_targets
        forward.back(errors * batch_weights / size, dropout.boost, into=slopes)
        rate = params.learning_rate * min(step / WARM_UP_STEPS, 1 - (step - 1) / steps)
        adam_step(parameters.flat, slopes.flat, moments, rates, rate, params.decay, step)
        if step % 4 == 0 or step == steps:
            mean.flat += (parameters.flat - mean.flat) * max(0.04, 12 / (step + 12))
        if step * CHECKS % steps < CHECKS:
            yield mean


def _by_row(x: Array, more: Array, architecture: Architecture) -> Array:
    """(rows, cells): the columns, their places among the knots, and then `more`."""
    by_row = np.empty((x.shape[1], len(x) + len(architecture.embedded) + len(more)), np.float32)
    for start in range(0, len(by_row), BLOCK_ROWS):  # so that there is no second copy
        block = slice(start, start + BLOCK_ROWS)
        cells = for_kernel(x[:, block])
        places = place_among_knots(cells, architecture.embedded, architecture.knots)
        by_row[block] = np.vstack([cells, places, more[:, block]]).T
    return by_row


class _Dropout:
    """A mask is a slice of one long random mask, which is far quicker than drawing it anew."""

    def __init__(self, params: NetParams, batch_size: int, random: np.random.Generator) -> None:
        self.random = random
        self.boost = 1 / (1 - params.dropout)
        self.sizes = [units * batch_size for units in params.hidden]
        is_kept = random.random(2 * max(self.sizes)) >= params.dropout
        self.pool = (is_kept * self.boost).astype(np.float32)

    def masks(self) -> list[Array]:
        starts = self.random.integers(len(self.pool) // 2, size=len(self.sizes))
        return [self.pool[start:][:size] for start, size in zip(starts, self.sizes, strict=True)]


def _batches(row_count: int, size: int, random: np.random.Generator) -> Iterator[Array]:
    while True:
        yield from random.permutation(row_count)[: row_count // size * size].reshape(-1, size)


def _architecture(params: NetParams, rows: FitRows) -> Architecture:
    sample = rows.x[:, :: len(rows.y) // ROWS_FOR_KNOTS + 1].astype(np.float32)
    shares = np.linspace(0, 1, params.knots)
    quantiles = np.quantile(sample, shares, axis=1, method="nearest").T
    distinct = [np.unique(values) for values in quantiles]
    embedded = np.flatnonzero([len(values) > 2 for values in distinct])[:MOST_EMBEDDED]
    knots = np.empty((len(embedded), params.knots))
    for line, column in zip(knots, embedded, strict=True):
        line[:] = distinct[column][-1]
        line[: len(distinct[column])] = distinct[column]
    return Architecture(
        columns=len(rows.x),
        embedded=embedded,
        knots=knots,
        dimensions=params.dimensions,
        hidden=params.hidden,
        outputs=output_width(rows.classes),
    )


def _targets(rows: FitRows) -> Array:
    """(outputs, rows)"""
    if rows.classes > 2:
        return (rows.y == np.arange(rows.classes)[:, None]).astype(np.float32)
    return rows.y[None].astype(np.float32)


def _priors(targets: Array, weights: Array, classes: int) -> Array:
    """The outputs that suit a row of which nothing is known."""
    means = np.average(targets, axis=1, weights=weights)
    if not classes:
        return means
    shares = means.clip(1e-6, 1 - 1e-6)
    return np.log(shares / (1 - shares) if classes == 2 else shares)


def _predictions(outputs: Array, classes: int) -> Array:
    if not classes:
        return outputs
    return sigmoid(outputs.clip(-30, 30)) if classes == 2 else softmax(outputs)
