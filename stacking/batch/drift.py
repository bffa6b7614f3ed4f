"""Compare a scored table with the training rows. PSI is only reported. The named checks stop a job."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from stacking.metrics.histograms import Histograms
from stacking.model.records import Array
from stacking.model.stack import Stack
from stacking.model.transforms import UNSEEN

LEAST_SHARE = 1e-4  # an empty bin would make PSI infinite
FEWEST_SURPRISES = 100  # a check speaks only if training leads us to expect this many rows against it
LEAST_VARIED = 0.01  # with fewer values off its mode, training knew too little of a column's size
SCALE_FACTOR = 8  # catches a tenfold change, whatever the noise


def measure(stack: Stack, x: Array, scores: Array) -> Histograms:
    assert stack.baseline is not None
    edges = stack.baseline.edges
    parts = Histograms.of(x, edges[:-1]), Histograms.of(scores.max(axis=0, keepdims=True), edges[-1:])
    for index, feature in enumerate(stack.schema.features):
        if feature.kind == "category":  # unseen categories count among the rarest, not the commonest
            parts[0].counts[index, [0, -2]] += np.count_nonzero(x[index] == UNSEEN) * np.array([-1, 1])
    return Histograms(*(np.vstack([getattr(part, name) for part in parts]) for name in ("counts", "sized", "ranges")))


def describe_drift(stack: Stack, seen: Histograms, unseen: Mapping[str, int]) -> dict[str, Any]:
    assert stack.baseline is not None
    now, then = seen.shares, stack.baseline.shares
    psi = ((now - then) * np.log(np.maximum(now, LEAST_SHARE) / np.maximum(then, LEAST_SHARE))).sum(axis=1)
    rows = max(int(seen.counts[-1].sum()), 1)
    features = {
        feature.name: {
            "psi": float(psi[index]),
            "missing": float(now[index, -1]),
            "missing_in_training": float(then[index, -1]),
            "unseen": unseen.get(feature.column, 0) / rows,
        }
        for index, feature in enumerate(stack.schema.features)
    }
    score = {"psi": float(psi[-1]), "edges": stack.baseline.edges[-1].tolist(), "shares": now[-1, :-1].tolist()}
    return {"score": score | {"shares_in_training": then[-1, :-1].tolist()}, "features": features}


def failed_checks(stack: Stack, seen: Histograms) -> Iterator[tuple[str, str]]:
    """The name and the finding of each."""
    baseline, rows = stack.baseline, seen.counts[-1].sum()
    assert baseline is not None
    factors = 2 ** (seen.magnitudes - baseline.magnitudes)
    for index, feature in enumerate(stack.schema.features):
        name, present, was_present = repr(feature.column), rows - seen.counts[index, -1], 1 - baseline.shares[index, -1]
        varied, factor = 1 - baseline.mode_shares[index], factors[index]
        has_scale = feature.kind == "number" and seen.sized[index, 0] >= FEWEST_SURPRISES and varied >= LEAST_VARIED
        if not present:
            if rows * was_present >= FEWEST_SURPRISES or (was_present > 0.99 and rows >= 20):
                yield "all-missing", f"Column {name} is all missing, and {was_present:.0%} of it was there in training."
        elif baseline.follows_calendar[index]:
            continue
        elif seen.ranges[index, 0] == seen.ranges[index, 1]:
            if present * varied >= FEWEST_SURPRISES:
                what = (
                    "only categories that training never met"
                    if feature.categories and seen.ranges[index, 0] == UNSEEN
                    else "one value"
                )
                yield "constant", f"Column {name} has {what}, and it varied in training."
        elif has_scale and max(factor, 1 / factor) >= SCALE_FACTOR:
            yield "scale", f"Column {name} is about {factor:.3g} times its size in training. Has its unit changed?"
