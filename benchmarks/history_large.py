"""Training with history on 3 and 30 million rows, on two workers of 2 GiB each."""

from benchmarks.harness import STACKING, print_table, run
from benchmarks.history_tables import payments, training_flags

ROWS = 30_000_000
ROWS_PER_CARD = 30
DAYS = 60
LIMITS = ["--workers", 2, "--memory-limit", "2GiB"]


def train(rows):
    folder = payments(rows, DAYS, cards=rows // ROWS_PER_CARD)
    done = run(*STACKING, "train", folder / "raw", *training_flags(folder), *LIMITS)
    assert done.json()["rows"]["read"] == rows // DAYS * DAYS
    return done


def main(scale=1.0):
    runs = {rows: train(rows) for rows in (int(ROWS * scale / 10), int(ROWS * scale))}
    print_table(
        ["rows", "cards", "seconds", "driver, peak MiB", "worker, peak MiB", "processes started"],
        [
            [
                f"{rows:,}",
                f"{rows // ROWS_PER_CARD:,}",
                f"{done.seconds:.0f}",
                f"{done.driver_mib:.0f}",
                f"{done.worker_mib:.0f}",
                done.processes,
            ]
            for rows, done in runs.items()
        ],
    )
    few, many = runs.values()
    print(f"Ten times the rows take {many.seconds / few.seconds:.1f} times as long.\n")
