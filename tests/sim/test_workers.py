import multiprocessing
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits

import hil
from hil_sim.workers import run_jobs, single_threaded


def thread_counts(_=None):
    """Torch's, and the highest of any BLAS."""
    blas = [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]
    return torch.get_num_threads(), max(blas)


@pytest.fixture(autouse=True)
def two_threads():
    before = torch.get_num_threads()
    with threadpool_limits(2):
        torch.set_num_threads(2)
        yield
    torch.set_num_threads(before)


@pytest.mark.parametrize(("count", "inside"), [(1, (1, 2)), (5, (1, 1))])
def test_jobs_share_the_threads_and_the_caller_gets_them_back(count, inside):
    assert run_jobs(thread_counts, range(count)) == [inside] * count
    assert thread_counts() == (2, 2)
    with pytest.raises(ZeroDivisionError):
        run_jobs(lambda job: 1 / job, range(count))
    assert thread_counts() == (2, 2)


def test_set_up_has_one_thread_of_each_library():
    with single_threaded():
        assert thread_counts() == (1, 1)
    assert thread_counts() == (2, 2)


def test_callers_who_overlap_leave_the_counts_as_they_were():
    entered = threading.Event()

    def set_up(is_second):
        if is_second:
            entered.wait()
        with single_threaded():
            entered.set()
            time.sleep(0.1 if is_second else 0.05)
            return torch.get_num_threads()

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(set_up, (False, True))) == [1, 1]
    with ThreadPoolExecutor(1) as later:
        assert later.submit(thread_counts).result() == (2, 2)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_child_has_workers_of_its_own():
    run_jobs(abs, [-1, -2])
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(run_jobs, (abs, [-1, -2])).get(timeout=20) == [1, 2]


def test_turned_panels_give_the_same_frames_from_one_job_and_from_several():
    def frames(chunk):
        with hil.open_bench("d2nn", overrides={"acquisition.chunk": chunk}) as bench:
            bench.set_view(region=hil.Region.centred((64, 64), bench.view().region.shape))
            region = hil.Region.centred((200, 200), bench.dmd.spec.shape)
            patterns = bench.rng("mirrors").random((4, 1, 200, 200)) < 0.5
            return bench.snap(hil.DmdPattern(planes, [1e-3], region) for planes in patterns).pixels

    alone = frames(1)
    assert alone.std() > 5 and (alone == frames(4)).all()
