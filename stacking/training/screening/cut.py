"""Choose how few rows a screen may pass to the whole stack."""

from dataclasses import dataclass

import numpy as np

from stacking.model.form import sigmoid
from stacking.model.outputs import logit
from stacking.model.records import Array
from stacking.training.screening.check import Check

LEAST_SHARE = 0.01
MOST_SHARE = 0.5  # past this, a screen saves too little
SHARE_STEP = 1.15
SHARE_MARGIN = 1.25  # times the share that the held-out rows needed
TOP_SHARE = 0.005
MISSED_OF_TOP = 0.01
MISSED_AT_THRESHOLD = 0.001  # which is none, of fewer than a thousand
CEILING_MARGIN = 1.0  # in logits
MOST_PRECISION_FALL = 0.001
MOST_LOG_LOSS_RISE = 0.01  # of the stack's
# ROC AUC may always fall by the first. Where positives are few, it may fall by as much as so many
# of the table's are worth, up to a part of the stack's error.
SLIGHT_AUC_FALL = 0.0002
POSITIVES_WORTH = 1.5
MOST_ERROR_RISE = 0.05


@dataclass(frozen=True)
class HeldOut:
    """All the rows that the booster never saw. Each array is (rows,)."""

    logits: Array  # the booster's
    out_of_fold: Array
    weights: Array

    def share_from(self, cut: float) -> float:
        return float(np.average(self.logits >= cut, weights=self.weights))

    def cut_for(self, share: float) -> float:
        return _quantile(self.logits, self.weights, 1 - share)


@dataclass(frozen=True, kw_only=True)
class Cut:
    logit: float
    ceiling: float
    share: float
    changes: dict[str, float]


def _quantile(values: Array, weights: Array, share: float) -> float:
    order = np.argsort(values, kind="stable")
    totals = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(totals, share * totals[-1])]])


def _highest_cut(held_out: HeldOut, check: Check, logits: Array, threshold: float) -> float:
    """That passes the rows at the threshold, and those at the top."""
    # The stack remembers the positives that it was fitted on, and one fold's score is noisy.
    agreed = np.minimum(check.exact[0], check.out_of_fold[0])
    is_top = agreed >= _quantile(agreed, check.weights, 1 - TOP_SHARE)
    cuts = [
        _quantile(logits[is_top], check.weights[is_top], MISSED_OF_TOP),
        float(logit(np.array(threshold))),
    ]
    is_flagged = held_out.out_of_fold >= threshold
    if is_flagged.any():
        flagged = held_out.logits[is_flagged]
        cuts.append(_quantile(flagged, held_out.weights[is_flagged], MISSED_AT_THRESHOLD))
    return min(cuts)


def _is_harmless(changes: dict[str, float], of_stack: dict[str, float], positives: int) -> bool:
    """A gain is no harm. It comes of holding back positives that the stack only remembers."""
    within_noise = min(POSITIVES_WORTH / positives, MOST_ERROR_RISE * (1 - of_stack["roc_auc"]))
    return (
        -changes["average_precision"] < MOST_PRECISION_FALL
        and -changes["roc_auc"] <= max(SLIGHT_AUC_FALL, within_noise)
        and changes["log_loss"] <= MOST_LOG_LOSS_RISE * of_stack["log_loss"]
    )


def _ceiling(held_out: HeldOut, check: Check, logits: Array, cut: float) -> float:
    """Well above the highest score of any row that the cut holds back."""
    scores = np.r_[
        held_out.out_of_fold[held_out.logits < cut], check.exact[0, (logits < cut) & (check.y == 0)]
    ]
    return float(sigmoid(logit(scores).max(initial=cut) + CEILING_MARGIN))


def choose_cut(
    held_out: HeldOut, check: Check, logits: Array, *, threshold: float, positives: int
) -> Cut | None:
    """The highest that changes nothing that matters. `logits` are those of the check's rows."""
    of_stack = check.expected(check.exact)
    needed = held_out.share_from(_highest_cut(held_out, check, logits, threshold))
    share = max(SHARE_MARGIN * needed, LEAST_SHARE)
    while share <= MOST_SHARE:
        cut = held_out.cut_for(share)
        changes = check.changes(np.where(logits >= cut, check.exact, sigmoid(logits)))
        passed = held_out.share_from(cut)  # which is more than asked for, where many rows tie
        if passed <= MOST_SHARE and _is_harmless(changes, of_stack, positives):
            ceiling = _ceiling(held_out, check, logits, cut)
            return Cut(logit=cut, ceiling=ceiling, share=passed, changes=changes)
        share *= SHARE_STEP
    return None
