"""A time limit decides which learners run, and nothing else about the model."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import stacking
from stacking import jobs
from stacking.learners.learner import Learner
from stacking.runtime.runner import Threads
from stacking.training.time_limit import Candidate, Job, Timetable
from tests.conftest import QUICK, train_on
from tests.support.tables import meta_train, number_table

FOLDS = 4


class SimulatedCluster(Threads):
    """Its jobs take known times on a clock of its own."""

    def __init__(self, threads):
        super().__init__(threads)
        self.now = 0
        self.ends = {}
        self.starts = []

    def start(self, name, seconds):
        future = self.share(name)
        self.ends[future] = self.now + seconds
        self.starts.append((name, self.now))
        return future

    def completed(self, futures):
        for future in sorted(futures, key=lambda future: self.ends.get(future, 0)):
            self.now = max(self.now, self.ends.get(future, 0))
            yield future

    def run(self, learners, limit, later_cost=0, saved=()):
        """`learners` has each one's cost and the seconds of a job. Returns who finished."""
        candidates = []
        for name, (cost, seconds) in learners.items():
            learner = Learner(name)
            learner.cost = cost
            start = partial(self.start, name, 0 if name in saved else seconds)
            took = seconds if name in saved else None
            candidates.append(
                Candidate(learner, [Job(start, self.share(took)) for _ in range(FOLDS)])
            )
        finished = Timetable(self, candidates, limit, later_cost, lambda: self.now).run()
        self.close()
        assert all(len(results) == FOLDS for results in finished.values())
        return "".join(list(learners)[place] for place in finished)


@pytest.mark.parametrize(
    ("limit", "later_cost", "expected"),
    [(0, 0, "a"), (4, 0, "ac"), (22, 0, "ab"), (24, 0, "abc"), (24, 4, "ab"), (5, 4, "a")],
)
def test_learners_run_in_order_and_none_starts_that_cannot_finish(limit, later_cost, expected):
    cluster = SimulatedCluster(threads=2)
    assert cluster.run({"a": (1, 1), "b": (10, 10), "c": (1, 1)}, limit, later_cost) == expected
    assert "".join(name for name, _ in cluster.starts) == "".join(name * FOLDS for name in expected)
    assert cluster.now <= max(limit, 2)


def test_a_learner_that_proves_slow_is_given_up_and_takes_no_part():
    cluster = SimulatedCluster(threads=1)
    assert cluster.run({"a": (1, 1), "b": (1, 10), "c": (1, 1)}, limit=30) == "ac"
    assert [name for name, _ in cluster.starts].count("b") == 1


def test_a_large_cluster_is_busy_from_the_start_but_risks_no_costlier_learner():
    cluster = SimulatedCluster(threads=200)
    learners = {"a": (1, 1), "!": (100, 100)} | {str(number): (1, 1) for number in range(90)}
    assert cluster.run(learners, limit=5) == "".join(learners).replace("!", "")
    assert sum(start == 0 for _, start in cluster.starts) == 200
    assert cluster.now == 2


def test_checkpoints_cost_no_time():
    learners = {"a": (1, 1), "b": (10, 10), "c": (1, 1)}
    assert SimulatedCluster(threads=2).run(learners, limit=2, saved="ab") == "abc"


@pytest.mark.parametrize("layout", [{}, {"segment": "side"}, {"max_cells": 4000}])
def test_a_longer_limit_goes_on_to_the_model_of_no_limit(tmp_path, layout):
    frame = number_table().assign(side=np.resize(["east", "west"], 600))
    later = [{"learners": [{"learner": "logistic", "name": "later"}]}]
    recipe = QUICK | layout | {"levels": later}

    short = train_on(frame, tmp_path, recipe=recipe | {"time_limit": "0.001s"})
    assert [learner["name"] for learner in short["learners"]] == ["lightgbm", "later", "stack"]
    assert list(short["skipped"]) == ["logistic"]
    inspected = jobs.inspect(tmp_path / "model")
    assert inspected["skipped"] == short["skipped"]
    assert inspected["time_limit"] == "0.001s"
    assert "within the time limit" in (tmp_path / "model" / "report.html").read_text()

    longer = train_on(frame, tmp_path, recipe=recipe | {"time_limit": "1h"})
    assert not longer["skipped"]
    assert longer["fits"]["reused"] >= 3

    train_on(frame, tmp_path / "free", recipe=recipe)
    pd.testing.assert_frame_equal(meta_train(tmp_path), meta_train(tmp_path / "free"))
    np.testing.assert_allclose(
        stacking.load(tmp_path / "model").predict_proba(frame),
        stacking.load(tmp_path / "free" / "model").predict_proba(frame),
    )


def test_skipping_a_learner_between_two_equals_a_recipe_without_it(tmp_path):
    first, last = QUICK["learners"]
    endless = {"learner": "svc", "search": {"params": dict.fromkeys(["C", "gamma"], [1.0] * 9999)}}
    limited = QUICK | {"learners": [first, endless, last], "time_limit": "10m"}
    assert list(train_on(number_table(), tmp_path, recipe=limited)["skipped"]) == ["svc"]
    train_on(number_table(), tmp_path / "free")
    pd.testing.assert_frame_equal(meta_train(tmp_path), meta_train(tmp_path / "free"))
