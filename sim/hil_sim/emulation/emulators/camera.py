"""The emulated camera."""

import math
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import constants

from hil_devices.contracts import Region
from hil_devices.errors import InputError
from hil_devices.kinds.camera import CameraSpec, check_window
from hil_sim.emulation.emulators.base import Exposure, flipped_axes, window_grid
from hil_sim.emulation.emulators.detector import DetectorEmulator
from hil_sim.emulation.physics.sensor import Sensor
from hil_sim.emulation.sampling import samples_needed
from hil_sim.emulation.truth import CameraTruth
from hil_sim.noise import keyed_rng
from hil_sim.optics.grid import Grid

MAX_SAMPLES = 2**25
MAX_SENSOR_PIXELS = 2**26


class CameraEmulator(DetectorEmulator[CameraSpec, CameraTruth]):
    def _start(self) -> None:
        super()._start()
        self._sensor_window = lru_cache(maxsize=3)(Sensor.window)
        self._place(Region(0, 0, *(min(side, 64) for side in self.spec.shape)), 1)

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

    def _readout_s(self) -> float:
        return self.region.height * self.spec.line_time_s

    def _last_row_delay_s(self) -> float:
        return self._readout_s() - self.spec.line_time_s if self.truth.rolling_shutter else 0.0

    def _row_delays_s(self) -> NDArray[np.float64] | None:
        """How late each row of field samples is exposed, if any is."""
        if not (last_s := self._last_row_delay_s()):
            return None
        delays_s = np.linspace(0, last_s, self.region.height).repeat(self._samples(self.binning))
        return delays_s[::-1] if self.truth.flip[0] else delays_s

    def _queue_frames(self) -> float:
        return self.truth.queue_frames

    def _render(self, exposures: list[Exposure]) -> NDArray[np.uint16]:
        return np.stack(
            self.world.render(self.name, self.grid, exposures, self._develop, self._row_delays_s())
        )

    def _develop(self, exposure: Exposure, power_w: NDArray[np.float32]) -> NDArray[np.uint16]:
        """Turn the mean power on each field sample into the frame."""
        if (samples := self._samples(self.binning)) > 1:
            power_w = power_w.reshape(self.region.height, samples, -1, samples).sum(axis=(1, 3))
        if axes := flipped_axes(self.truth):
            power_w = np.flip(power_w, axes)
        if "flipped-axis" in exposure.faults:
            power_w = power_w[:, ::-1]
        if "shifted-window" in exposure.faults:
            power_w = np.roll(power_w, max(1, self.region.width // 10), axis=1)
        duration_s = exposure.end_s - exposure.start_s
        photons = power_w * np.float32(
            self._passing(exposure) * duration_s * self.world.wavelength_m / (constants.h * constants.c)
        )
        frame = self.sensor.expose(
            photons, duration_s, keyed_rng(self.world.seed, self.name, exposure.number)
        )
        left_aligned = self.truth.left_aligned or "left-aligned" in exposure.faults
        return frame << np.uint16(16 - self.spec.bits) if left_aligned else frame
