"""Threads that each compute on one core.

A float32 result can change in its last bits with the number of threads that share the work. So each frame
is rendered by one single-threaded worker, and more threads only render more frames at once.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import scipy.linalg  # noqa: F401  (loads its BLAS, for the controller to find)
import torch
from threadpoolctl import ThreadpoolController

Job = TypeVar("Job")
Done = TypeVar("Done")


def run_jobs(function: Callable[[Job], Done], jobs: Sequence[Job]) -> list[Done]:
    """A lone job stays in this thread, and NumPy's BLAS keeps its threads for the exact products."""
    if len(jobs) == 1:
        with one_torch_thread():
            return [function(jobs[0])]
    with _blas().limit(limits=1):
        return list(_pool(torch.get_num_threads()).map(function, jobs))


@contextmanager
def single_threaded() -> Iterator[None]:
    """For set-up, whose rounding must not depend on the thread count either."""
    with _blas().limit(limits=1), one_torch_thread():
        yield


@contextmanager
def one_torch_thread() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    # Once it has freed a block this large, glibc keeps smaller ones, and stops faulting in their pages anew.
    torch.empty(30 * 2**20, dtype=torch.uint8)
    everyone = threading.Barrier(threads)

    def take_one_core(_: int) -> None:
        torch.get_num_threads()  # torch sets a thread's count on first use, which would undo ours
        torch.set_num_threads(1)
        everyone.wait()

    pool = ThreadPoolExecutor(threads, thread_name_prefix="render")
    list(pool.map(take_one_core, range(threads)))
    torch.set_num_threads(threads)  # the count that threads made later inherit
    return pool
