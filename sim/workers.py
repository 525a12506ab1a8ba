"""Threads that each compute on one core.

A float32 result can change in its last bits with the number of threads that share the work. So each frame
is rendered by one single-threaded worker, and more threads only render more frames at once.
"""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import TypeVar

import torch
from threadpoolctl import ThreadpoolController

Job = TypeVar("Job")
Done = TypeVar("Done")


def run_jobs(function: Callable[[Job], Done], jobs: Iterable[Job]) -> list[Done]:
    return list(_pool(torch.get_num_threads()).map(function, jobs))


def single_threaded() -> AbstractContextManager:
    """For set-up, whose rounding must not depend on the thread count either."""
    return _controller().limit(limits=1)


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    everyone = threading.Barrier(threads)

    def take_one_core(_: int) -> None:
        torch.get_num_threads()  # torch sets a thread's count on first use, which would undo ours
        torch.set_num_threads(1)
        everyone.wait()

    pool = ThreadPoolExecutor(threads, thread_name_prefix="render")
    list(pool.map(take_one_core, range(threads)))
    torch.set_num_threads(threads)  # the count that threads made later inherit
    return pool
