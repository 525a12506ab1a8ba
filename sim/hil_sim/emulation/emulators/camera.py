"""The emulated camera. A trigger only notes the time; a read renders all that is waiting."""

import math
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import constants

from hil_devices.checks import check_range, check_window
from hil_devices.contracts import Frames, Region
from hil_devices.errors import DeviceError, DeviceTimeoutError, InputError
from hil_devices.specs import CameraSpec
from hil_sim.emulation.emulators.base import Emulator, Exposure, flipped_axes, window_grid
from hil_sim.emulation.physics.sensor import Sensor
from hil_sim.emulation.sampling import samples_needed
from hil_sim.emulation.truth import CameraTruth
from hil_sim.noise import keyed_rng
from hil_sim.optics.grid import Grid

MAX_SAMPLES = 2**25
MAX_SENSOR_PIXELS = 2**26
_EXPOSURE_STEPS_PER_S = 1e6
_DIMMED_FRAMES, _DIMMED_TO = 4, 0.1


class CameraEmulator(Emulator[CameraSpec, CameraTruth]):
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
        self._sensor_window = lru_cache(maxsize=3)(Sensor.window)
        self._place(Region(0, 0, *(min(side, 64) for side in self.spec.shape)), 1)

    def set_exposure(self, exposure_s: float) -> float:
        self._connected()
        check_range(self.name, "exposure_s", exposure_s, *self.spec.exposure_range_s)
        applied_s = max(round(exposure_s * _EXPOSURE_STEPS_PER_S), 1) / _EXPOSURE_STEPS_PER_S
        if "ignored-exposure" not in self.faults:
            self._exposure_s = applied_s
        return applied_s

    def set_window(self, region: Region, binning: int = 1) -> Region:
        self._connected()
        check_window(self.name, self.spec, region, binning)
        self._check_size(region, binning)
        self._armed, self.waiting = False, []
        if (region, binning) != (self.region, self.binning):
            self._place(region, binning)
        return region

    @cached_property
    def _samples_per_sensor_px(self) -> float:
        """What the steepest light needs. It depends on the other devices, so it waits until all are built."""
        world = self.world
        truths = {name: device.truth for name, device in world.devices.items()}
        return samples_needed(world.layout.route(self.name), truths, world.wavelength_m).get(self.name, 0.0)

    def _samples(self, binning: int) -> int:
        """Field samples along a side of a binned pixel."""
        needed = math.ceil(binning * self._samples_per_sensor_px)
        return max(self.truth.samples_per_pixel or binning, needed)

    def _check_size(self, region: Region, binning: int) -> None:
        for side, most, what in (
            (self._samples(binning), MAX_SAMPLES, "field samples"),
            (binning, MAX_SENSOR_PIXELS, "sensor pixels"),
        ):
            if (count := region.height * region.width * side**2) > most:
                raise InputError(
                    f"{self.name}: the emulator renders up to {most:,} {what}, and this window takes "
                    f"{count:,}, at {side}×{side} a pixel. Give a smaller devices.{self.name}.setup.window"
                )

    @property
    def grid(self) -> Grid:
        samples, on_sensor = self._samples(self.binning), Region(*(self.binning * x for x in self.region))
        grid = window_grid(on_sensor, self.spec.shape, self.spec.pitch_m, self.truth, pixelated=False)
        shape = self.region.height * samples, self.region.width * samples
        return replace(grid, shape=shape, pitch_m=grid.pitch_m * self.binning / samples)

    def _place(self, region: Region, binning: int) -> None:
        self.region, self.binning, self._previous = region, binning, None
        self.sensor = self._sensor_window(self.spec, self.truth, region, binning, self.world.seed, self.name)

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
            self._busy_until_s = now_s + self._exposure_s + self.region.height * self.spec.line_time_s
        if ready and len(self.waiting) < self.truth.queue_frames and not self._spend("dropped-frame"):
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
        pixels = np.stack(self.world.render(self.name, self.grid, taken, self._develop))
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
        self.world.clock.sleep(taken[-1].end_s - self.world.clock.now())
        return taken

    def _develop(self, exposure: Exposure, power_w: NDArray[np.float32]) -> NDArray[np.uint16]:
        """Turn the mean power on each field sample into the frame."""
        if (samples := self._samples(self.binning)) > 1:
            power_w = power_w.reshape(self.region.height, samples, -1, samples).sum(axis=(1, 3))
        if axes := flipped_axes(self.truth):
            power_w = np.flip(power_w, axes)
        if "flipped-axis" in exposure.faults:
            power_w = power_w[:, ::-1]
        if "dimmed-frames" in exposure.faults:
            power_w = power_w * np.float32(_DIMMED_TO)
        if "shifted-window" in exposure.faults:
            power_w = np.roll(power_w, max(1, self.region.width // 10), axis=1)
        duration_s = exposure.end_s - exposure.start_s
        photons = power_w * np.float32(duration_s * self.world.wavelength_m / (constants.h * constants.c))
        frame = self.sensor.expose(
            photons, duration_s, keyed_rng(self.world.seed, self.name, exposure.number)
        )
        left_aligned = self.truth.left_aligned or "left-aligned" in exposure.faults
        return frame << np.uint16(16 - self.spec.bits) if left_aligned else frame

    def _misdeliver(self, pixels: NDArray[np.uint16], taken: list[Exposure]) -> None:
        previous, self._previous = self._previous, pixels[-1].copy()
        for index in reversed(range(len(taken))):
            earlier = pixels[index - 1] if index else previous
            if "stale-frame" in taken[index].faults and earlier is not None:
                pixels[index] = earlier
        if len(taken) > 1 and self._spend("recycled-buffer"):
            pixels[-2] = pixels[-1]
