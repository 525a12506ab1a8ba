"""What drivers share: a deadline on vendors' blocking calls, tidy opening, and reading settings back."""

import queue
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import numpy as np

from hil_devices.contracts import Codes, Device, Region
from hil_devices.errors import DeviceError, DeviceTimeoutError, HilError

T = TypeVar("T")

OPENING_TIMEOUT_S = 60.0
"""Vendors' libraries load firmware when they open a device."""


class Worker:
    """One thread for all calls into a vendor's library, so that a call that hangs cannot hang the harness.

    A daemon thread, unlike an executor's, also lets the process end while such a call hangs.
    """

    def __init__(self, name: str, timeout_s: float) -> None:
        self._name, self._timeout_s = name, timeout_s
        self._jobs: queue.SimpleQueue[tuple[Callable[[], Any], Future] | None] = queue.SimpleQueue()
        self._stopped = False
        threading.Thread(target=self._serve, name=name, daemon=True).start()

    def submit(self, job: Callable[[], T]) -> Future[T]:
        if self._stopped:
            raise DeviceError(f"{self._name} is closed")
        future: Future[T] = Future()
        self._jobs.put((job, future))
        return future

    def result(self, future: Future[T], timeout_s: float) -> T:
        try:
            return future.result(timeout_s)
        except TimeoutError:
            raise DeviceTimeoutError(f"{self._name}: no answer within {timeout_s:g} s") from None

    def call(self, job: Callable[[], T], extra_s: float = 0.0) -> T:
        return self.result(self.submit(job), self._timeout_s + extra_s)

    def stop(self, last_job: Callable[[], object]) -> None:
        if not self._stopped:
            future = self.submit(last_job)
            self._stopped = True
            self._jobs.put(None)
            self.result(future, self._timeout_s)

    def _serve(self) -> None:
        while item := self._jobs.get():
            job, future = item
            try:
                with vendor_errors(self._name):
                    future.set_result(job())
            except HilError as error:
                future.set_exception(error)


@contextmanager
def vendor_errors(name: str) -> Iterator[None]:
    """Turn whatever a vendor's library raises into a `DeviceError` that names the device."""
    try:
        yield
    except HilError:
        raise
    except Exception as error:
        raise DeviceError(f"{name}: {str(error) or type(error).__name__}") from error


@contextmanager
def closed_on_failure(device: Device) -> Iterator[None]:
    """Release a half-opened device, so that it can be opened again, and keep the first error."""
    try:
        yield
    except BaseException:
        with suppress(HilError):
            device.close()
        raise


def check_applied(name: str, setting: str, asked: float, applied: float, tolerance: float) -> None:
    if not abs(applied - asked) <= tolerance:
        raise DeviceError(f"{name} ignored {setting} = {asked:g}: it reads back as {applied:g}")


def check_shape(name: str, found: tuple[int, ...], expected: tuple[int, int]) -> None:
    if tuple(found) != expected:
        raise DeviceError(
            f"{name} has {found[0]} rows and {found[1]} columns, "
            f"but the bench file says {expected[0]} and {expected[1]}"
        )


def on_panel(pixels: Codes, region: Region, shape: tuple[int, int], dtype: type[np.unsignedinteger]) -> Codes:
    """Place `pixels` [..., row, column] in `region` of a panel of zeros."""
    panel = np.zeros((*pixels.shape[:-2], *shape), dtype)
    panel[(..., *region.slices)] = pixels
    return panel
