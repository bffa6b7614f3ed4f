"""scikit-learn's multi-layer perceptron.

Its own early stopping follows accuracy, which says nothing where one class is rare. So with
`patience` it is fitted here, an epoch at a time.
"""

import copy
from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy.special import kl_div
from sklearn.base import BaseEstimator

from stacking.learners.converted import Converted, NoForm, margin_or_value
from stacking.learners.early_stopping import StopsEarly
from stacking.learners.estimator import Params
from stacking.learners.losses import mean_loss
from stacking.model.layers import Layers
from stacking.model.records import Array
from stacking.steps.inner_splits import ValidationSplit
from stacking.steps.step import FitRows

LEAST_GAIN = 1e-3  # of the loss, as a share
NEWEST_SHARE = 0.4  # of the running mean of the weights
STEPS_IN_EPOCH = 16  # at least, so that a small table is learnt in as few epochs as a large one
SMALLEST_BATCH = 16


class Perceptron(StopsEarly):
    classifier = "sklearn.neural_network:MLPClassifier"
    regressor = "sklearn.neural_network:MLPRegressor"
    needs_scaling = True
    cost = 10
    is_quick_to_score = True
    rounds_without_validation = 25

    @classmethod
    def defaults(cls, params: Params) -> Params:
        return {"hidden_layer_sizes": (64, 32)}

    def can_stop_early(self) -> bool:
        return self.estimator.solver != "lbfgs"

    def needs_scaled_target(self, y: Array) -> bool:
        return self.scale and not _is_poisson(self.estimator)  # which takes no negative target

    def matrix(self, rows: FitRows) -> Array:
        return np.ascontiguousarray(rows.x.T)  # it draws batches of rows

    def most_rounds(self, estimator: BaseEstimator) -> int:
        return estimator.max_iter

    def fit_rounds(self, estimator: BaseEstimator, rows: FitRows, rounds: int) -> Converted:
        network, layers = next(islice(self._epochs(estimator, rows), rounds - 1, None))
        return self._with_weights(network, layers, rows)

    def best_round(self, estimator: BaseEstimator, split: ValidationSplit, patience: int) -> int:
        best_epoch = 1
        least_loss = np.inf
        last_gain = 0
        for epoch, (network, layers) in enumerate(self._epochs(estimator, split.fitted), start=1):
            loss = _loss(layers, split.validation, is_poisson=_is_poisson(network))
            if loss < least_loss * (1 - LEAST_GAIN):
                last_gain = epoch
            if loss <= least_loss:
                best_epoch = epoch
                least_loss = loss
            if epoch - last_gain >= patience:
                break
        return best_epoch

    def _with_weights(self, network: BaseEstimator, layers: Layers, rows: FitRows) -> Converted:
        """The form of the fitted network, once it has these weights in place of its last."""
        network.coefs_ = [weights.T for weights in layers.weights]
        network.intercepts_ = list(layers.biases)
        network.set_params(random_state=None)
        return self.converted(network, rows)

    def _epochs(
        self, estimator: BaseEstimator, rows: FitRows
    ) -> Iterator[tuple[BaseEstimator, Layers]]:
        """After each epoch, a fitted copy of the estimator and the running mean of its weights."""
        network = copy.deepcopy(estimator)
        # With a plain seed, every epoch would take the rows in the same order.
        network.set_params(random_state=np.random.RandomState(network.random_state))
        if isinstance(network.batch_size, int):
            network.set_params(batch_size=_batch_size(len(rows.y), most=network.batch_size))

        x = np.ascontiguousarray(rows.x.T, np.float32)
        y = rows.y
        options = dict(self.fit_options(rows))
        if rows.classes:
            options["classes"] = np.arange(rows.classes)
        else:
            y = y.astype(np.float32)

        mean = None
        for _ in range(network.max_iter):
            newest = _layers(network.partial_fit(x, y, **options))
            # The weights of dead units decay into subnormal numbers, which are very slow.
            for weights in network.coefs_:
                weights[np.abs(weights) < 1e-12] = 0
            mean = newest if mean is None else _running_mean(mean, newest)
            yield network, mean

    @classmethod
    def convert(cls, estimator: BaseEstimator, x: Array, y: Array) -> Converted:
        if _is_poisson(estimator):
            raise NoForm
        return Converted(_layers(estimator), margin_or_value(estimator))


def _is_poisson(network: BaseEstimator) -> bool:
    """Its layers then give the logarithm of the prediction."""
    return getattr(network, "loss", "") == "poisson"


def _layers(network: BaseEstimator) -> Layers:
    weights = [layer.T.copy() for layer in network.coefs_]
    biases = [layer.copy() for layer in network.intercepts_]
    return Layers(weights, biases, network.activation)


def _batch_size(row_count: int, most: int) -> int:
    least = min(SMALLEST_BATCH, row_count)
    return int(np.clip(row_count // STEPS_IN_EPOCH, least, most))


def _running_mean(mean: Layers, newest: Layers) -> Layers:
    def mix(old: Array, new: Array) -> Array:
        return (1 - NEWEST_SHARE) * old + NEWEST_SHARE * new

    weights = list(map(mix, mean.weights, newest.weights))
    biases = list(map(mix, mean.biases, newest.biases))
    return Layers(weights, biases, newest.activation)


def _loss(layers: Layers, rows: FitRows, *, is_poisson: bool) -> float:
    """The mean squared error, the log loss, or half the Poisson deviance."""
    outputs = layers.apply(rows.x)
    if is_poisson:
        deviances = kl_div(rows.y, np.exp(outputs[0].astype(float)))
        return float(np.average(deviances, weights=rows.weights))
    return mean_loss(outputs, rows)
