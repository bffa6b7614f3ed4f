"""Compare a scored table with the training rows. Drift is reported, and never stops a job."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stacking.metrics.histograms import Histograms
from stacking.model.records import Array
from stacking.model.stack import Stack
from stacking.model.transforms import UNSEEN

LEAST_SHARE = 1e-4  # an empty bin would make PSI infinite


def measure(stack: Stack, x: Array, scores: Array) -> Histograms:
    assert stack.baseline is not None
    edges = stack.baseline.edges
    parts = (
        Histograms.of(x, edges[:-1]),
        Histograms.of(scores.max(axis=0, keepdims=True), edges[-1:]),
    )
    for index, feature in enumerate(stack.schema.features):
        if (
            feature.kind == "category"
        ):  # unseen categories count among the rarest, not the commonest
            parts[0].counts[index, [0, -2]] += np.count_nonzero(x[index] == UNSEEN) * np.array(
                [-1, 1]
            )
    return Histograms(
        *(
            np.vstack([getattr(part, name) for part in parts])
            for name in ("counts", "sized", "ranges")
        )
    )


def describe_drift(stack: Stack, seen: Histograms, unseen: Mapping[str, int]) -> dict[str, Any]:
    assert stack.baseline is not None
    now, then = seen.shares, stack.baseline.shares
    psi = ((now - then) * np.log(np.maximum(now, LEAST_SHARE) / np.maximum(then, LEAST_SHARE))).sum(
        axis=1
    )
    rows = max(int(seen.counts[-1].sum()), 1)
    features = {
        feature.name: {
            "psi": float(psi[index]),
            "missing": float(now[index, -1]),
            "missing_in_training": float(then[index, -1]),
            "unseen": unseen.get(feature.column, 0) / rows,
            "follows_calendar": bool(stack.baseline.follows_calendar[index]),
        }
        for index, feature in enumerate(stack.schema.features)
    }
    score = {
        "psi": float(psi[-1]),
        "edges": stack.baseline.edges[-1].tolist(),
        "shares": now[-1, :-1].tolist(),
    }
    return {"score": score | {"shares_in_training": then[-1, :-1].tolist()}, "features": features}
