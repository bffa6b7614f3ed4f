"""Kill the driver or the scheduler of real jobs at random moments, and check the output each time.

python -m benchmarks.soak [KILLS] [SEED]
"""

import random
import sys
import tempfile
from collections import Counter
from itertools import product
from pathlib import Path

from benchmarks.harness import print_table
from tests.support.kills import alternating_jobs
from tests.support.processes import Cluster

VICTIMS = ("driver", "scheduler")


def main(kills: int = 100, seed: int = 0) -> None:
    chance = random.Random(seed)
    met: Counter[tuple[str, str, str]] = Counter()
    with tempfile.TemporaryDirectory() as folder, Cluster() as cluster:
        jobs = alternating_jobs(cluster, Path(folder))
        while met.total() < kills:
            name, victim = chance.choice(list(jobs)), chance.choice(VICTIMS)
            # Publishing takes milliseconds, so half the moments are drawn from the driver's steps
            # and not the clock.
            moment = chance.choice(
                [{"step": chance.randint(1, jobs[name].steps)}, {"share": chance.random()}]
            )
            try:
                outcome = jobs[name].survive(victim, **moment)
            except AssertionError as failure:
                failure.add_note(f"Kill {met.total() + 1}: the {victim} of {name}, at {moment}.")
                raise
            if outcome:
                met[name, victim, outcome] += 1
    rows = [[*case, met[*case, "earlier"], met[*case, "new"]] for case in product(jobs, VICTIMS)]
    print_table(["job", "killed", "left the earlier output", "left the new output"], rows)
    print(f"{met.total()} kills. Each left a whole output, and the same command then finished.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
