"""An estimator prints no notes, so it warns of what it did not use."""

import warnings

from stacking.errors import LeftOutWarning
from stacking.training.plan import SKIP_REASONS, TrainingPlan

CALLER_OF_FIT = 4  # frames up, past `fit` and its decorator


def warn_of_left_out(plan: TrainingPlan) -> None:
    messages = [
        f"Column {column!r} is left out, as {reason}. "
        "`categorical=` keeps a column, and `drop=` leaves it out with no warning."
        for column, reason in plan.roles.left_out.items()
    ]
    for reason, count in plan.table.census.skipped.items():
        if count:
            messages.append(f"{count:,} rows {SKIP_REASONS[reason]}, and are left out.")
    for message in messages:
        warnings.warn(message, LeftOutWarning, stacklevel=CALLER_OF_FIT)
