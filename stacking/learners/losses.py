"""The loss by which fits are compared."""

import numpy as np

from stacking.model.form import log_sum_exp
from stacking.model.records import Array
from stacking.steps.step import FitRows


def mean_loss(outputs: Array, rows: FitRows) -> float:
    """The mean squared error of values, or the log loss of margins. Both are (outputs, rows)."""
    outputs = outputs.astype(float)
    if not rows.classes:
        losses = (outputs[0] - rows.y) ** 2
    elif len(outputs) == 1:
        losses = np.logaddexp(0, outputs[0]) - outputs[0] * rows.y
    else:
        losses = log_sum_exp(outputs, axis=0) - outputs[rows.y, np.arange(len(rows.y))]
    return float(np.average(losses, weights=rows.weights))
