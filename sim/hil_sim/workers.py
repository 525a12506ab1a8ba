"""Threads that each compute on one core.

A float32 result can change in its last bits with the number of threads that share the work. So each frame
is rendered by one single-threaded worker, and more threads only render more frames at once.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import TypeVar

import scipy.linalg  # noqa: F401  (loads its BLAS, for the controller to find)
import torch
from threadpoolctl import ThreadpoolController

Job = TypeVar("Job")
Done = TypeVar("Done")
_MALLOC_PRIMER_BYTES = 30 * 2**20  # just under the 32 MiB up to which glibc adapts its mmap threshold


def run_jobs(function: Callable[[Job], Done], jobs: Sequence[Job]) -> list[Done]:
    """`function` of each job, in order, with each job on one core.

    A lone job stays in this thread, and NumPy's BLAS keeps its threads: `ExactMatrix` gives the same bits
    with any number. A job must not call into this module, because it would wait for the lock that its own
    caller holds.
    """
    if len(jobs) == 1:
        with one_torch_thread():
            return [function(jobs[0])]
    with _turns(), _blas().limit(limits=1):
        return list(_pool(torch.get_num_threads()).map(function, jobs))


@contextmanager
def single_threaded() -> Iterator[None]:
    """For set-up, whose rounding must not depend on the thread count either."""
    with one_torch_thread(), _blas().limit(limits=1):
        yield


@contextmanager
def one_torch_thread() -> Iterator[None]:
    with _turns():
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(threads)


@cache
def _turns() -> AbstractContextManager:
    """The lock that is held while thread counts are changed.

    The counts belong to the whole process, so two callers at once would restore each other's values.
    """
    return threading.RLock()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    # glibc hands large blocks back to the system when they are freed, so every frame would fault its pages in
    # again. Freeing one larger block raises that threshold, and the frames' blocks are then reused.
    torch.empty(_MALLOC_PRIMER_BYTES, dtype=torch.uint8)
    everyone = threading.Barrier(threads)  # makes each thread take exactly one of the set-up jobs

    def take_one_core(_: int) -> None:
        torch.get_num_threads()  # torch sets a thread's count on first use, which would undo ours
        torch.set_num_threads(1)
        everyone.wait()

    pool = ThreadPoolExecutor(threads, thread_name_prefix="render")
    list(pool.map(take_one_core, range(threads)))
    torch.set_num_threads(threads)  # the count that threads made later inherit
    return pool


if hasattr(os, "register_at_fork"):  # a forked child has the pool and the lock, but not their threads
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=_turns.cache_clear)
