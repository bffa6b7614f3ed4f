"""The checks that `--accept` takes. `--help` lists them, so this imports nothing."""

HISTORY_CHECKS = ("missing-history", "stopped-labels")
TRAINING_CHECKS = ("leak", *HISTORY_CHECKS)
SCORING_CHECKS = (
    "empty",
    "min-rows",
    "rejected",
    "changed-input",
    *HISTORY_CHECKS,
    "replace",
    "duplicates",
    "rounded-ids",
    "wrong-day",
    "repeated-day",
    "shrunk",
    "time-of-day",
    "time-zone",
    "placeholder",
    "swapped",
    "negated",
    "all-missing",
    "constant",
    "mostly-missing",
    "mostly-zero",
    "mostly-unseen",
    "scale",
    "misaligned",
    "flood",
)
