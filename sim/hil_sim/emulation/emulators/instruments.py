"""The emulated laser, power meter and shutter."""

import math
from collections.abc import Sequence

import numpy as np

from hil_devices.checks import check_range
from hil_devices.errors import DeviceError
from hil_devices.kinds.laser import LaserSpec
from hil_devices.kinds.meter import MeterSpec
from hil_devices.kinds.shutter import ShutterSpec
from hil_sim.emulation.emulators.base import Emulator, Exposure
from hil_sim.emulation.timeline import Timeline
from hil_sim.emulation.truth import LaserTruth, MeterTruth, ShutterTruth
from hil_sim.noise import Wander, keyed_rng


def _mean(timeline: Timeline[float], start_s: float, end_s: float) -> float:
    spans = timeline.spans(start_s, end_s)
    if len(spans) == 1:
        return spans[0][2]
    total = sum((min(ended, end_s) - max(began, start_s)) * value for began, ended, value in spans)
    return total / (end_s - start_s)


class LaserEmulator(Emulator[LaserSpec, LaserTruth]):
    def _start(self) -> None:
        rng = keyed_rng(self.world.seed, self.name)
        self.emitting = False
        self.setpoint_w = self.spec.max_power_w
        self._output_w = Timeline(0.0)
        self._started_s = Timeline(0.0)
        self._noise = Wander(rng, self.truth.noise, (0.3, 100))
        self._drift = Wander(rng, self.truth.drift, (1e-4, 1e-2))

    def switch_on_by_hand(self, power_w: float) -> None:
        """Long before the run, so it is warm."""
        self.emitting, self.setpoint_w = True, power_w
        self._output_w, self._started_s = Timeline(power_w), Timeline(-math.inf)

    def set_power(self, power_w: float) -> float:
        self._connected()
        check_range(self.name, "power_w", power_w, 0, self.spec.max_power_w)
        self.setpoint_w = power_w
        self._note()
        return power_w

    def set_emission(self, on: bool) -> bool:
        self._connected()
        if on and (self.truth.interlock_open or "laser-off" in self.faults):
            raise DeviceError(f"{self.name}: the interlock is open; close it and turn the key")
        if on and not self.emitting:
            self._started_s.append(self.world.clock.now(), self.world.clock.now())
        self.emitting = on
        self._note()
        return on

    def read_power(self) -> float:
        self._reply()
        now_s = self.world.clock.now()
        return self.power(now_s, now_s + 0.1)

    def close(self) -> None:
        self.emitting = False
        self._note()

    def strike(self, fault: str) -> None:
        super().strike(fault)
        self.emitting &= fault != "laser-off"
        self._note()

    def _note(self) -> None:
        surge = 30 if "saturation" in self.faults else 1
        self._output_w.append(self.world.clock.now(), self.setpoint_w * self.emitting * surge)

    def power(self, start_s: float, end_s: float) -> float:
        """The mean power at the aperture. Every detector sees this same function of time."""
        power_w = _mean(self._output_w, start_s, end_s)
        if self.truth.warm_up_s:
            on_for_s = (start_s + end_s) / 2 - self._started_s.spans(end_s, end_s)[0][2]
            power_w *= 1 - 0.01 ** (max(on_for_s, 0) / self.truth.warm_up_s)
        if log := self.world.arrays.get(self.name):
            power_w *= np.interp(start_s % log["times_s"][-1], log["times_s"], log["relative_power"])
        return power_w * (1 + self._noise.mean(start_s, end_s) + self._drift.mean(start_s, end_s))


class ShutterEmulator(Emulator[ShutterSpec, ShutterTruth]):
    def _start(self) -> None:
        self.is_open = True
        self.timeline = Timeline(1.0)

    def set_open(self, is_open: bool) -> bool:
        self._connected()
        clock = self.world.clock
        self.is_open = is_open
        self.timeline.append(clock.now() + self.spec.travel_s / 2, 1.0 if is_open else self.truth.leak)
        self.timeline.forget(self.world.horizon_s())
        clock.sleep(self.spec.travel_s)
        return is_open

    def close(self) -> None:
        if self.is_open and "unplugged" not in self.faults:
            self.set_open(False)


def passing(shutters: Sequence[ShutterEmulator], start_s: float, end_s: float) -> float:
    """The mean share of the power that gets through all of `shutters`."""
    return math.prod(_mean(shutter.timeline, start_s, end_s) for shutter in shutters)


class MeterEmulator(Emulator[MeterSpec, MeterTruth]):
    RANGES = 6
    """Decades, up to the spec's highest power."""

    def _start(self) -> None:
        self.wavelength_m = self.spec.wavelength_range_m[1]
        self.range_w: float | None = None
        self.averaging = 1
        self.readings = 0
        self._zero_w = 0.0

    def set_wavelength(self, wavelength_m: float) -> float:
        self._connected()
        check_range(self.name, "wavelength_m", wavelength_m, *self.spec.wavelength_range_m)
        if "ignored-wavelength" not in self.faults:
            self.wavelength_m = wavelength_m
        return self.wavelength_m

    def set_range(self, max_power_w: float | None) -> float | None:
        self._connected()
        self.range_w = None
        if max_power_w is not None:
            check_range(self.name, "max_power_w", max_power_w, 0, self.spec.max_power_w)
            ranges = self.spec.max_power_w / 10.0 ** np.arange(self.RANGES)
            self.range_w = float(ranges[ranges >= max_power_w][-1])
        return self.range_w

    def set_averaging(self, samples: int) -> int:
        self._connected()
        check_range(self.name, "samples", samples, 1, 10_000)
        self.averaging = samples
        return samples

    def zero(self) -> None:
        self._zero_w = self._sense()

    def read_power(self) -> float:
        self._reply()
        power_w = self._sense() - self._zero_w
        range_w = self.range_w or self.spec.max_power_w
        if "over-range" in self.faults:
            range_w = self.spec.max_power_w / 10 ** (self.RANGES - 1)
        if power_w > range_w:
            raise DeviceError(f"{self.name}: the power is over the meter's {range_w:g} W range")
        return power_w

    def _sense(self) -> float:
        world = self.world
        start_s = world.clock.now()
        window = Exposure(start_s, start_s + self.averaging * self.spec.sample_s, self.readings, 0)
        self.readings += 1
        (power_w,) = world.render(self.name, None, [window], lambda _, power: float(power.sum(dtype=float)))
        world.clock.sleep(window.end_s - world.clock.now())
        noise_w = keyed_rng(world.seed, self.name, window.number).normal() * self.truth.noise_w
        # A photodiode counts photons, so a wrong wavelength setting scales the reading.
        reading_w = power_w * world.wavelength_m / self.wavelength_m
        return reading_w + self.truth.dark_w + noise_w / math.sqrt(self.averaging)
