"""What cameras and photodiodes share. A trigger only notes the time; a read renders all that is waiting."""

import math
from abc import ABC, abstractmethod
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from hil_devices.checks import check_range
from hil_devices.contracts import Frames
from hil_devices.errors import DeviceError, DeviceTimeoutError
from hil_sim.emulation.emulators.base import Emulator, Exposure

SpecT = TypeVar("SpecT", bound=Any)
TruthT = TypeVar("TruthT")

_EXPOSURE_STEPS_PER_S = 1e6
_DIMMED_FRAMES, _DIMMED_TO = 4, 0.1


class DetectorEmulator(Emulator[SpecT, TruthT], ABC):
    def _start(self) -> None:
        self.exposures = 0
        self.waiting: list[Exposure] = []
        self.external = False
        self._armed = False
        self._counter = 0
        self._dimmed = 0
        self._busy_until_s = 0.0
        self._exposure_s = min(0.033, self.spec.exposure_range_s[1])
        self._previous: NDArray[np.uint16] | None = None

    @abstractmethod
    def _render(self, exposures: list[Exposure]) -> NDArray[np.uint16]:
        """The frames of some exposures."""

    def _readout_s(self) -> float:
        return 0.0

    def _last_row_delay_s(self) -> float:
        return 0.0

    def _queue_frames(self) -> float:
        return math.inf

    def _passing(self, exposure: Exposure) -> float:
        """The share of the light that nothing blocked."""
        return _DIMMED_TO if "dimmed-frames" in exposure.faults else 1.0

    def set_exposure(self, exposure_s: float) -> float:
        self._connected()
        check_range(self.name, "exposure_s", exposure_s, *self.spec.exposure_range_s)
        applied_s = max(round(exposure_s * _EXPOSURE_STEPS_PER_S), 1) / _EXPOSURE_STEPS_PER_S
        if "ignored-exposure" not in self.faults:
            self._exposure_s = applied_s
        return applied_s

    def arm(self, external: bool = False) -> None:
        self._connected()
        self._armed, self.external, self._counter, self.waiting = True, external, 0, []
        self.faults -= {"stale-frame", "free-running"}

    def trigger(self) -> None:
        self._connected()
        if not self._armed or self.external:
            raise DeviceError(f"{self.name}: triggered without being armed for software triggers")
        self.expose()

    def expose(self) -> None:
        """Take a trigger. One that comes while the sensor is busy, or the queue is full, loses its frame."""
        self.world.count_frame()
        now_s = self.world.clock.now()
        ready = now_s >= self._busy_until_s - 2e-9
        if ready:
            self._busy_until_s = now_s + self._exposure_s + self._readout_s()
        if ready and len(self.waiting) < self._queue_frames() and not self._spend("dropped-frame"):
            start_s = now_s - (0.02 if "free-running" in self.faults else 0.0)
            exposure = Exposure(
                start_s, start_s + self._exposure_s, self.exposures, self._counter, frozenset(self.faults)
            )
            self.waiting.append(exposure)
        if "dimmed-frames" in self.faults:
            self._dimmed += 1
            if self._dimmed % _DIMMED_FRAMES == 0:
                self.faults.discard("dimmed-frames")
        self.exposures += 1
        self._counter += 1

    def wait(self, timeout_s: float) -> None:
        self._connected()
        remaining_s = self._busy_until_s - self.world.clock.now()
        self.world.clock.sleep(min(remaining_s, timeout_s))
        if remaining_s > timeout_s:
            raise DeviceTimeoutError(f"{self.name}: still exposing after {timeout_s:g} s")

    def read(self, count: int, timeout_s: float) -> Frames:
        taken = self._due(count, timeout_s)
        pixels = self._render(taken)
        del self.waiting[:count]
        self._misdeliver(pixels, taken)
        counters = np.array([exposure.counter for exposure in taken])
        return Frames(pixels, counters, np.array([exposure.start_s for exposure in taken]), self.spec.bits)

    def skip(self, frames: Frames, timeout_s: float) -> None:
        """Do all that the read of `frames` did but render them, so that a resumed run catches up quickly."""
        taken = self._due(len(frames), timeout_s)
        del self.waiting[: len(frames)]
        self._misdeliver(frames.pixels.copy(), taken)

    def _due(self, count: int, timeout_s: float) -> list[Exposure]:
        check_range(self.name, "count", count, 1, np.inf)
        self._reply(timeout_s)
        if len(self.waiting) < count:
            self.world.clock.sleep(timeout_s)
            raise DeviceTimeoutError(
                f"{self.name}: {len(self.waiting)} of {count} frames came within {timeout_s:g} s"
            )
        taken = self.waiting[:count]
        self.world.clock.sleep(taken[-1].end_s + self._last_row_delay_s() - self.world.clock.now())
        return taken

    def _misdeliver(self, pixels: NDArray[np.uint16], taken: list[Exposure]) -> None:
        previous, self._previous = self._previous, pixels[-1].copy()
        for index in reversed(range(len(taken))):
            earlier = pixels[index - 1] if index else previous
            if "stale-frame" in taken[index].faults and earlier is not None:
                pixels[index] = earlier
        if len(taken) > 1 and self._spend("recycled-buffer"):
            pixels[-2] = pixels[-1]
