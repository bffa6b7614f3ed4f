"""What a task costs the scheduler and the driver, and how large the graph of a training is."""

import pickle
from unittest import mock

import numpy as np
import psutil
from distributed import Client

import stacking
from benchmarks.harness import WORK, print_table
from benchmarks.tables import TABLES
from stacking.runtime.connecting import Connection, connect

TASKS = 3000


def task_cost():
    """CPU seconds a task in this process, which holds the scheduler and driver but no worker."""
    with connect(Connection(workers=2), "processes") as runner:
        runner.gather(runner.map(abs, range(100)))
        start = sum(psutil.Process().cpu_times()[:2])
        runner.gather(runner.map(abs, range(TASKS)))
        return (sum(psutil.Process().cpu_times()[:2]) - start) / TASKS


def graph_of(table):
    sizes, submit = [], Client.submit

    def measured(client, *arguments, **options):
        sizes.append(len(pickle.dumps(arguments[1:])))
        return submit(client, *arguments, **options)

    with mock.patch.object(Client, "submit", measured):
        options = {"drop": table.drop, "id": table.id, "checkpoints": "none"}
        result = stacking.train(table.path("train"), table.target, WORK / "scheduler", **options)
    fits = sum(each["fit_seconds"] for each in result["learners"])
    return len(sizes), np.sum(sizes), fits


def main():
    cost, (tasks, size, seconds) = task_cost(), graph_of(TABLES[0])
    header = [
        "CPU a task",
        "tasks in a default training",
        "their size",
        "seconds of fitting a task",
        "workers fed (estimate)",
    ]
    print_table(
        header,
        [
            [
                f"{cost * 1000:.1f} ms",
                tasks,
                f"{size / 1024:.0f} KiB",
                f"{seconds / tasks:.2f}",
                f"{seconds / tasks / cost:.0f}",
            ]
        ],
    )
