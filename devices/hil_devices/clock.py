"""Time as an argument: the wall for real devices, a counter for emulated ones."""

import time
from typing import Protocol

from hil_devices.marks import passing, reading


class Clock(Protocol):
    @reading
    def now(self) -> float:
        """Seconds since the clock was made."""

    @passing
    def sleep(self, duration_s: float) -> None:
        """Let at least `duration_s` pass. A negative duration is no wait."""


class WallClock:
    def __init__(self) -> None:
        self._start_s = time.perf_counter()

    def now(self) -> float:
        return time.perf_counter() - self._start_s

    def sleep(self, duration_s: float) -> None:
        if duration_s > 0:
            time.sleep(duration_s)


class VirtualClock:
    """Advances only when slept on, and at once. Whole nanoseconds keep long runs free of rounding drift."""

    def __init__(self) -> None:
        self.ticks_ns = 0

    def now(self) -> float:
        return self.ticks_ns / 1e9

    def sleep(self, duration_s: float) -> None:
        self.ticks_ns += max(0, round(duration_s * 1e9))
