"""How well scores rank two classes, in the figures that a model's reviewer asks for."""

from typing import NotRequired, TypedDict

import numpy as np

from stacking.metrics.curve import Curve, ratio
from stacking.model.form import sigmoid

DECILES = 10
Z_95 = 1.959964


class Decile(TypedDict):
    """A tenth of the rows. A border shares out tied rows evenly, so counts may be fractions."""

    decile: int  # 1 has the highest scores
    lowest_score: float
    rows: float
    positives: float
    rate: float
    lift: float  # its rate over that of all rows
    gain: float  # the share of all positives that it and the higher deciles hold
    cumulative_lift: float
    amount: NotRequired[float]  # of its positives
    amount_gain: NotRequired[float]


class Ranking(TypedDict):
    gini: float
    gini_interval: list[float] | None
    ks: float
    ks_score: float  # where the classes are furthest apart
    deciles: list[Decile]


def roc_auc_interval(curve: Curve) -> list[float] | None:
    """95%, by DeLong's variance on the logit scale. None if the rows show no variance."""
    area = curve.roc_auc()
    positives = curve.positives.sum()
    negatives = curve.negatives.sum()
    if area is None or min(positives, negatives) < 2 or not 0 < area < 1:
        return None
    negatives_below = 1 - (curve.negatives.cumsum() - curve.negatives / 2) / negatives
    positives_above = (curve.positives.cumsum() - curve.positives / 2) / positives
    variance = curve.positives @ (negatives_below - area) ** 2 / (positives * (positives - 1))
    variance += curve.negatives @ (positives_above - area) ** 2 / (negatives * (negatives - 1))
    reach = Z_95 * np.sqrt(variance) / (area * (1 - area))
    return list(sigmoid(np.log(area / (1 - area)) + np.array([-reach, reach])).tolist())


def deciles(curve: Curve, with_amounts: bool) -> list[Decile]:
    positives, negatives, amounts = np.pad(curve.caught, [(0, 0), (1, 0)])
    rows = positives + negatives
    borders = np.linspace(0, rows[-1], DECILES + 1)
    positives_above = np.interp(borders, rows, positives)
    amounts_above = np.interp(borders, rows, amounts)
    lowest_scores = curve.scores[np.searchsorted(rows[1:], borders[1:])]
    size = float(rows[-1] / DECILES)
    table = []
    for decile in range(1, DECILES + 1):
        held = float(positives_above[decile] - positives_above[decile - 1])
        gain = float(positives_above[decile] / positives[-1])
        entry = Decile(
            decile=decile,
            lowest_score=float(lowest_scores[decile - 1]),
            rows=size,
            positives=held,
            rate=held / size,
            lift=float(held * DECILES / positives[-1]),
            gain=gain,
            cumulative_lift=gain * DECILES / decile,
        )
        if with_amounts:
            entry["amount"] = float(amounts_above[decile] - amounts_above[decile - 1])
            entry["amount_gain"] = float(ratio(amounts_above[decile], amounts[-1]))
        table.append(entry)
    return table


def describe_ranking(curve: Curve, with_amounts: bool) -> Ranking:
    """The curve must have both classes."""
    area = curve.roc_auc()
    assert area is not None
    interval = roc_auc_interval(curve)
    distances = np.abs(curve.recall - curve.false_positive_rate)
    return Ranking(
        gini=2 * area - 1,
        gini_interval=[2 * end - 1 for end in interval] if interval else None,
        ks=float(distances.max()),
        ks_score=float(curve.scores[distances.argmax()]),
        deciles=deciles(curve, with_amounts),
    )
