"""What the kinds' conformance checks share. Each is made from the outside, and needs no light."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from hil_devices.contracts import Region
from hil_devices.errors import DeviceTimeoutError, OutOfRangeError

TIMEOUT_S = 30.0


def expect(condition: object, promise: str) -> None:
    if not condition:
        raise AssertionError(f"not kept: {promise}")


def refuses(
    device: Any, what: str, call: Callable[..., object], *arguments: object, error: type = OutOfRangeError
) -> None:
    try:
        call(*arguments)
    except Exception as raised:
        expect(isinstance(raised, error), f"{what} raises {error.__name__}, not {raised!r}")
        expect(device.name in str(raised), f"the error for {what} names the device")
    else:
        expect(False, f"{what} raises {error.__name__}")


def corner(shape: tuple[int, int]) -> Region:
    """An odd region that touches the last row and column."""
    return Region(shape[0] - 5, shape[1] - 7, 5, 7)


def check_exposures(detector: Any) -> None:
    shortest_s, longest_s = detector.spec.exposure_range_s
    exposure_s = min(max(2e-3, shortest_s), longest_s)
    expect(
        math.isclose(detector.set_exposure(exposure_s), exposure_s, rel_tol=0.42), "the exposure is applied"
    )
    for wrong_s in (shortest_s / 2, longest_s * 2, math.nan):
        refuses(detector, f"an exposure of {wrong_s} s", detector.set_exposure, wrong_s)


def check_detector(detector: Any, shape: tuple[int, ...]) -> None:
    def expose(count: int) -> None:
        for _ in range(count):
            detector.trigger()
            detector.wait(TIMEOUT_S)

    detector.arm()
    expose(1)
    detector.arm()
    refuses(detector, "a read just after arm()", detector.read, 1, 0.01, error=DeviceTimeoutError)
    refuses(detector, "a read of no frames", detector.read, 0, 0.01)
    expose(3)
    first = detector.read(2, TIMEOUT_S)
    expect(first.pixels.shape == (2, *shape), "frames have the window's shape")
    expect(
        first.pixels.dtype == np.uint16 and first.bits == detector.spec.bits, "frames have the spec's depth"
    )
    expect(first.pixels.max() < 2**first.bits, "pixels are right-aligned")
    kept = first.pixels.copy()
    expose(1)
    second = detector.read(2, TIMEOUT_S)
    expect([*first.counters, *second.counters] == [0, 1, 2, 3], "frames count from 0, oldest first")
    expect((np.diff([*first.times_s, *second.times_s]) > 0).all(), "times increase")
    expect(np.array_equal(first.pixels, kept), "frames belong to the caller")
