"""Jobs that share a runner keep their order where it matters, and never harm each other's tasks."""

import os
import signal
import threading
from contextlib import closing

import pytest

from stacking.runtime.connecting import Connection, connect
from stacking.runtime.runner import Threads
from stacking.runtime.side_by_side import side_by_side

PATIENCE = 30
RELEASED = threading.Event()


def held(value):
    assert RELEASED.wait(PATIENCE)
    return value


@pytest.fixture(params=["inline", "threads"])
def runner(request):
    RELEASED.clear()
    with connect(Connection(), request.param) as runner:
        runner.threads = 3  # drivers, whatever the machine
        yield runner
        RELEASED.set()


def test_jobs_overlap_and_take_their_turns_in_order(runner):
    all_started = threading.Barrier(3, timeout=PATIENCE)
    first_stage = []
    ended = []

    def job(number, turn):
        all_started.wait()
        with turn.in_order("first"):
            first_stage.append(number)
        all_started.wait()  # so the stage did not wait for a whole job
        value = runner.result(runner.submit(abs, -number))
        turn.wait_for_earlier_jobs()
        ended.append(number)
        return value

    assert side_by_side(runner, job, range(6)) == first_stage == ended == list(range(6))


def test_a_job_that_ends_gives_up_only_its_own_tasks(runner):
    has_submitted = threading.Event()

    def job(number, turn):
        if number == 0:
            return has_submitted.wait(PATIENCE)
        tasks = runner.map(held, range(2 * os.cpu_count()))
        has_submitted.set()
        turn.wait_for_earlier_jobs()
        RELEASED.set()
        return runner.gather(tasks)

    assert side_by_side(runner, job, range(2)) == [True, list(range(2 * os.cpu_count()))]


def test_an_error_stops_the_later_jobs_and_not_the_earlier():
    has_failed = threading.Event()
    ended = []

    def job(number, turn):
        if number == 1:
            has_failed.set()
            raise ZeroDivisionError
        assert has_failed.wait(PATIENCE)
        turn.wait_for_earlier_jobs()
        ended.append(number)

    with closing(Threads(3)) as runner, pytest.raises(ZeroDivisionError):
        side_by_side(runner, job, range(9))
    assert ended == [0]


@pytest.fixture
def hearing_ctrl_c():
    """A shell's background job is born deaf to it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_unwinds_every_job_that_waits(runner, hearing_ctrl_c):
    all_started = threading.Barrier(3, timeout=PATIENCE)
    unwound = []

    def job(number, turn):
        try:
            if all_started.wait() == 0:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            if number:
                turn.wait_for_earlier_jobs()
            runner.result(runner.submit(held, number))
        except KeyboardInterrupt:
            unwound.append(number)
            if len(unwound) == 3:
                RELEASED.set()
            raise

    with pytest.raises(KeyboardInterrupt):
        side_by_side(runner, job, range(9))
    assert sorted(unwound) == [0, 1, 2]
