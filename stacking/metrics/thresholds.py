"""Choose the threshold from out-of-fold scores."""

import numpy as np

from stacking.errors import InputError
from stacking.metrics.curve import Curve, ratio

NEVER = 1.0 + 1e-9  # no score reaches it


def choose_threshold(
    curve: Curve, rule: str, review_cost: float | None, miss_cost: float | str | None
) -> float:
    """A `miss_cost` that names a column means the curve's amounts."""
    name, _, number = rule.rpartition("=")
    hits, false_alarms, amounts = curve.caught
    alerts = hits + false_alarms
    if rule == "f1":
        last = int(np.argmax(ratio(2 * hits, alerts + hits[-1])))
    elif rule == "cost":
        saved = amounts if isinstance(miss_cost, str) else hits * (miss_cost or 0)
        last = int(np.argmax(np.r_[0, saved - alerts * (review_cost or 0)])) - 1
    elif name == "precision":
        if not len(enough := np.flatnonzero(curve.precision >= float(number))):
            best = curve.precision.max()
            raise InputError(
                f"No threshold has a precision of {number}: the best is {best:.3f}. Lower --threshold."
            )
        last = int(enough[np.argmax(hits[enough])])
    elif name == "recall":
        last = int(np.argmax(curve.recall >= float(number) - 1e-12))
    elif name == "rate":
        last = int(np.searchsorted(alerts, float(number) * alerts[-1] * (1 + 1e-12), "right")) - 1
    else:
        return float(number)
    # Halfway to the next score, so that rounding cannot move a row across it.
    edges = np.r_[NEVER, curve.scores, 0]
    return NEVER if last < 0 else float(edges[last + 1] + edges[last + 2]) / 2
