"""Threads, signals and other processes."""

import multiprocessing
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import dask_collection
import numpy as np
import pytest
from dask.distributed import Client
from numpy.testing import assert_array_equal

import framefold
from framefold.inference import Dynamics, Observation, smooth

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and fork")


@pytest.fixture
def no_switching():
    """Another Python thread can now run only when this one gives up the GIL."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    yield
    sys.setswitchinterval(usual)


def meanwhile(action):
    """Does the action on another thread, as soon as this one next gives up the GIL."""
    go = threading.Event()
    thread = threading.Thread(target=lambda: (go.wait(), action()))
    thread.start()
    go.set()
    return thread


def test_the_gil_is_released(model, series, no_switching):
    long, ran = np.tile(series, (100, 1)), []
    thread = meanwhile(lambda: ran.append(True))
    assert not ran
    model.log_evidence(long)
    assert ran
    thread.join()


@posix
def test_ctrl_c_stops_the_work_and_harms_nothing(model, series, no_switching):
    long, before, tracker = np.tile(series, (3000, 1)), model.score(series), model.tracker()
    thread = meanwhile(lambda: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        tracker.push(long)
    thread.join()
    # Had the work run to its end before Python saw the signal, the tracker would still be usable.
    with pytest.raises(RuntimeError, match="interrupted"):
        tracker.push(series)
    assert model.score(series) == before


@posix
def test_ctrl_c_stops_the_filter_between_calls_of_a_function():
    steps = []

    def move(step, state):
        if not steps:
            os.kill(os.getpid(), signal.SIGINT)
        steps.append(step)
        return state

    with pytest.raises(KeyboardInterrupt):
        smooth(np.zeros(1_000_000), Dynamics(move, 1, 0, 1), Observation(1, 1))
    assert steps[-1] < 999_998


def test_threads_share_a_model_and_their_number_changes_nothing(model, series):
    parts = np.split(series, 6)
    expected = [model.score(part) for part in parts]
    try:
        for threads in 1, 3:
            framefold.set_threads(threads)
            with ThreadPoolExecutor(3) as pool:
                assert list(pool.map(model.score, parts)) == expected
            assert framefold.fit(series).score(parts[0]) == expected[0]
    finally:
        framefold.set_threads(None)


@posix
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_gets_threads_of_its_own(model, series):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(framefold.fit, [series]).get(120).score(series) == model.score(series)


def test_a_cluster_of_processes_gives_the_serial_results(tmp_path):
    clips = [framefold.scenes.flag(60, size=8, period=period).frames for period in (6, 11, 17)]
    np.save(tmp_path / "clip.npy", clips.pop())
    clips.append(str(tmp_path / "clip.npy"))
    with dask_collection.local_cluster(2) as cluster, Client(cluster) as client:
        assert len(set(client.run(os.getpid).values()) - {os.getpid()}) == 2
        evidence = dask_collection.on_cluster(client, clips)
    assert_array_equal(evidence, dask_collection.serially(clips))
    assert_array_equal(evidence.argmax(axis=0), [0, 1, 2])
