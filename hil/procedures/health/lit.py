"""The checks with the laser on. They need no calibration."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from hil.bench.bench import Bench
from hil.bench.guards.diagnosis import UNSTEADY, change
from hil.bench.patterns import Pattern
from hil.bench.plain_patterns import random_blocks
from hil.bench.safety.meter_check import METER_MARGIN
from hil.calibrate.exposure import auto_expose
from hil.procedures.health.not_made import NotMade
from hil_devices.errors import BenchError

FAINTEST = 1e-4
"""The least share of the possible power that a meter must see: low, as panels and fibres lose much."""
_BRIGHT_QUANTILE = 0.95  # linearity is judged on the pixels above it, where noise matters least
_MOST_NONLINEARITY = 0.15
_NOISE_FACTOR = 2  # times the change between frames of one pattern, above which a change is real
_MOST_LEFTOVER = 0.1  # share of the previous pattern's effect that may remain in a frame
_LEAST_REFERENCE_GAIN = 0.05  # share by which the reference arm must brighten a frame


class LitChecks:
    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._rng = bench.rng("health")
        self._patterns = {name: self._blocks(name) for name in bench.names("dmd") + bench.names("slm")}
        self.pictures: list[tuple[str, NDArray]] = []

    def __iter__(self) -> Iterator[tuple[str, Callable[[], str]]]:
        """In an order in which each check relies only on earlier ones."""
        bench = self._bench
        yield f"{bench.name_of('laser')}_emits", self._laser_emits
        for meter in bench.names("meter"):
            yield f"{meter}_sees_light", partial(self._meter_sees_light, meter)
        for camera in bench.names("camera"):
            yield f"{camera}_sees_light", partial(self._camera_sees_light, camera)
            yield f"{camera}_is_linear", partial(self._camera_is_linear, camera)
        for detector in bench.file.detectors:
            if detector not in bench.names("camera"):
                yield f"{detector}_sees_light", partial(self._detector_sees_light, detector)
        if bench.names("camera"):
            for panel in self._patterns:
                yield f"{panel}_changes_light", partial(self._panel_changes_light, panel)
            if bench.lighting.arms:
                yield "reference_adds_light", self._reference_adds_light

    def _blocks(self, name: str) -> Pattern:
        return random_blocks(self._bench.file, name, self._rng)

    def _frame(self, camera: str | None = None, /, **changes: Pattern) -> NDArray:
        dark = self._bench.dark(camera)
        return self._bench.snap([list((self._patterns | changes).values())], camera).pixels[0] - dark

    def _laser_emits(self) -> str:
        self._bench.sender.show(list(self._patterns.values()))
        self._bench.lighting.on()
        if self._bench.lighting.by_hand:
            raise NotMade("it is switched by hand, so its power cannot be read")
        if fault := self._bench.lighting.laser_fault():
            raise BenchError(fault)
        return f"{self._bench.ask(self._bench.laser.read_power):.3g} W by its own monitor"

    def _meter_sees_light(self, name: str) -> str:
        bench = self._bench
        bench.sender.settle()
        power_w = bench.ask(bench.devices[name].read_power)
        most_w = (bench.lighting.setpoint_w or 0.0) * bench.file.layout.transmission(name)
        if power_w > METER_MARGIN * most_w:
            raise BenchError(
                f"{name} reads {power_w:.3g} W, but the bench file lets at most {most_w:.3g} W reach it. "
                "An attenuator is missing or weaker than the file says, so the power ceiling does not hold"
            )
        if power_w < FAINTEST * most_w:
            raise BenchError(
                f"{name} reads only {power_w:.2g} W of a possible {most_w:.3g} W: "
                "look for a cap, a shutter that stays closed, or a misaligned beam"
            )
        return f"{power_w:.3g} W of a possible {most_w:.3g} W"

    def _detector_sees_light(self, name: str) -> str:
        """The guards refuse a dark or a saturated reading."""
        (counts,) = self._bench.measure([list(self._patterns.values())], name)
        return f"{counts.max() / self._bench.snapshots.dark(name).room:.1%} of its range"

    def _camera_sees_light(self, name: str) -> str:
        exposure_s = auto_expose(self._bench, [list(self._patterns.values())], name)
        self.pictures.append((name, self._frame(name)))
        return f"half its range in {exposure_s * 1e3:.3g} ms"

    def _camera_is_linear(self, name: str) -> str:
        bench, full = self._bench, self._frame(name)
        exposure_s, bright = bench.view(name).exposure_s, full > np.quantile(full, _BRIGHT_QUANTILE)
        with bench.keeping_view(name):
            can_halve = exposure_s / 2 >= bench.devices[name].spec.exposure_range_s[0]
            other_s = bench.set_view(name, exposure_s=exposure_s * (0.5 if can_halve else 1.5)).exposure_s
            ratio, expected = self._frame(name)[bright].sum() / full[bright].sum(), other_s / exposure_s
        finding = f"{expected:.2f} times the exposure gives {ratio:.2f} times the signal"
        if not abs(ratio / expected - 1) < _MOST_NONLINEARITY:
            raise BenchError(
                f"{name} ignored an exposure, or is not linear: {finding}. "
                "Turn off its automatic exposure, automatic gain and gamma"
            )
        return finding

    def _panel_changes_light(self, name: str) -> str:
        first, other, again = self._frame(), self._frame(**{name: self._blocks(name)}), self._frame()
        repeat, difference = change(first, self._frame()), change(first, other)
        if repeat > UNSTEADY:
            raise BenchError(
                f"{name}: frames of one pattern differ by {repeat:.0%}: the light is too weak, or something "
                "moved, or the panel's table or scaling changed meanwhile"
            )
        if difference < _NOISE_FACTOR * repeat:
            raise BenchError(
                f"{name}: patterns do not reach the panel: two different ones give the same frame. "
                "Check which screen the panel is, and that the beam meets it"
            )
        if change(first, again) > _NOISE_FACTOR * repeat + _MOST_LEFTOVER * difference:
            raise BenchError(
                f"{name}: a pattern does not give the same frame twice: it is slow to settle, or frames "
                "are stale. Raise its setup.settle_s, or the camera driver's queue_frames"
            )
        return f"another pattern changes the frame by {difference:.0%}, and the same one by {repeat:.0%}"

    def _reference_adds_light(self) -> str:
        gains = []
        for camera in self._bench.names("camera"):
            without = self._frame(camera)
            with self._bench.lighting.reference():
                gains.append(self._frame(camera).sum() / without.sum() - 1)
        if max(gains) < _LEAST_REFERENCE_GAIN:
            raise BenchError(
                f"opening {', '.join(self._bench.lighting.arms)} adds no light: check it and its arm"
            )
        return f"{max(gains):.0%} more light"
