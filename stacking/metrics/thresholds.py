"""Choose the threshold from out-of-fold scores.

Each rule says how many of the curve's distinct scores, from the highest down, become alerts.
"""

import numpy as np

from stacking.errors import InputError
from stacking.metrics.curve import Curve, ratio

NEVER = 1.0 + 1e-9  # no score reaches it
ROUNDING = 1e-12  # a share that misses its goal by no more than this has met it


def choose_threshold(
    curve: Curve, rule: str, review_cost: float | None, miss_cost: float | str | None
) -> float:
    """`rule` is "f1", "cost", "precision=P", "recall=R", "rate=R" or the threshold itself.

    A `miss_cost` that names a column means the curve's amounts.
    """
    name, _, number = rule.rpartition("=")
    if rule == "f1":
        alerted = _for_best_f1(curve)
    elif rule == "cost":
        alerted = _for_least_cost(curve, review_cost or 0, miss_cost or 0)
    elif name == "precision":
        alerted = _for_precision(curve, number)
    elif name == "recall":
        alerted = _for_recall(curve, float(number))
    elif name == "rate":
        alerted = _for_alert_rate(curve, float(number))
    else:
        return float(number)
    if not alerted:
        return NEVER
    # Halfway to the next score, so that rounding cannot move a row across it.
    scores = np.append(curve.scores, 0)
    return float(scores[alerted - 1] + scores[alerted]) / 2


def _for_best_f1(curve: Curve) -> int:
    hits, false_alarms, _ = curve.caught
    f1 = ratio(2 * hits, hits + false_alarms + hits[-1])
    return int(np.argmax(f1)) + 1


def _for_least_cost(curve: Curve, review_cost: float, miss_cost: float | str) -> int:
    hits, false_alarms, amounts = curve.caught
    saved = amounts if isinstance(miss_cost, str) else hits * miss_cost
    gains = saved - (hits + false_alarms) * review_cost
    return int(np.argmax(np.append(0, gains)))  # with no alert, nothing is gained or lost


def _for_precision(curve: Curve, precision: str) -> int:
    """The most hits at that precision or better."""
    precise_enough = np.flatnonzero(curve.precision >= float(precision))
    if not len(precise_enough):
        raise InputError(
            f"No threshold has a precision of {precision}: "
            f"the best is {curve.precision.max():.3f}. Lower --threshold."
        )
    hits, _, _ = curve.caught
    return int(precise_enough[np.argmax(hits[precise_enough])]) + 1


def _for_recall(curve: Curve, recall: float) -> int:
    return int(np.argmax(curve.recall >= recall - ROUNDING)) + 1


def _for_alert_rate(curve: Curve, rate: float) -> int:
    hits, false_alarms, _ = curve.caught
    alerts = hits + false_alarms
    return int(np.searchsorted(alerts, rate * alerts[-1] * (1 + ROUNDING), "right"))
