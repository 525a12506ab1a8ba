"""The laser as scenarios get it: under the bench file's ceiling, and dark without permission."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from hil.bench.bench import Bench
from hil.bench.safety.meter_check import NO_EXCESS, Excess, measure_excess, usable_meters
from hil.benchfile import BenchFile
from hil.benchfile.sample import transmission_to_sample
from hil_devices.errors import DeviceError, MeterCheckError, OutOfRangeError, SafetyError
from hil_devices.kinds.laser import Laser
from hil_devices.kinds.shutter import Shutter


class GuardedLaser:
    def __init__(
        self, laser: Laser, file: BenchFile, objection: Callable[[], str | None], bench: Callable[[], Bench]
    ) -> None:
        """
        Args:
            objection: Gives the reason, if there is one, why the laser may not emit now.
            bench: Gives the open bench, whose meters check the attenuators.
        """
        self._laser, self._objection, self._bench = laser, objection, bench
        self._ceiling_w, self._transmission = file.safety.max_power_w, transmission_to_sample(file)
        self._power_w: float | None = None
        self._advice = (
            "" if file.safety.sample else ". If only one part is delicate, name it in safety.sample"
        )
        self._is_on = False
        self._excess: Excess | None = None if usable_meters(file) else NO_EXCESS

    def __getattr__(self, name: str) -> Any:
        return getattr(self._laser, name)

    def set_power(self, power_w: float) -> float:
        self._check(power_w)
        if self._is_on and self._needs_meter(power_w):
            self._check_by_meter(power_w)
            self._bench().laser.set_emission(True)
        self._power_w = None
        try:
            applied_w = self._laser.set_power(power_w)
            self._check(applied_w)
        except BaseException:
            self.set_emission(False)
            raise
        self._power_w = applied_w
        return applied_w

    def set_emission(self, on: bool) -> bool:
        if on:
            if reason := self._objection():
                raise SafetyError(f"{self.name} may not emit: {reason}")
            if self._power_w is None:
                raise SafetyError(
                    f"{self.name} would emit at whatever power it was left at: set a power first"
                )
            if self._needs_meter(self._power_w):
                self._check_by_meter(self._power_w)
        self._is_on = on
        return self._laser.set_emission(on)

    def _needs_meter(self, power_w: float, opening: str | None = None) -> bool:
        """Whether light is about to rely on attenuators that no meter has vouched for yet."""
        if self._excess is not None or power_w <= self._ceiling_w:
            return False
        # The check opens the shutters, so one that the user has closed puts it off.
        return not set(self._bench().lighting.held_shut()) - {opening}

    def before_opening(self, shutter: str) -> None:
        if self._is_on and self._power_w and self._needs_meter(self._power_w, shutter):
            self._check_by_meter(self._power_w)
            self._bench().lighting.start_laser()

    def _check_by_meter(self, wanted_w: float) -> None:
        """Leaves the laser off: at `wanted_w` if the meters allow that, and otherwise as it was set."""
        bench, before_w = self._bench(), self._power_w
        self._excess = NO_EXCESS  # the check's own commands come through here too
        try:
            self._excess = measure_excess(bench, wanted_w)
            bench.laser.set_power(wanted_w)
        except BaseException:
            self._excess = None
            bench.lighting.off()
            with suppress(DeviceError, OutOfRangeError):
                bench.laser.set_power(before_w or 0.0)
            raise

    def _check(self, power_w: float) -> None:
        ceiling_w, sample_w = self._ceiling_w * (1 + 1e-9), power_w * self._transmission
        if sample_w > ceiling_w:
            raise SafetyError(
                f"{self.name} at {power_w:g} W would put {sample_w:g} W on the sample, "
                f"over safety.max_power_w = {ceiling_w:g}{self._advice}"
            )
        # Losses that the file does not list may hide most of an excess, so its size proves nothing.
        if self._excess and self._excess.factor > 1 and power_w > ceiling_w:
            raise MeterCheckError(
                f"{self._excess.evidence}. An attenuator is missing or weaker than the file says, so at "
                f"{power_w:g} W the power ceiling does not hold"
            )


class GuardedHandLaser(GuardedLaser):
    """A laser that is on already, so the checks come before a shutter opens or its light is used."""

    def set_power(self, power_w: float) -> float:
        self._check(power_w)
        return self._laser.set_power(power_w)

    def set_emission(self, on: bool) -> bool:
        if on:
            self.before_opening(None)
        return self._laser.set_emission(on)

    def before_opening(self, shutter: str | None) -> None:
        if reason := self._objection():
            raise SafetyError(f"the light of {self.name} may not be used: {reason}")
        power_w = self._bench().file.devices[self.name].setup.power_w
        self._check(power_w)
        if self._needs_meter(power_w, shutter):
            self._check_by_meter(power_w)


class GuardedShutter:
    """A shutter that lets each laser finish its checks before any light passes."""

    def __init__(self, shutter: Shutter, lasers: Sequence[GuardedLaser]) -> None:
        self._shutter, self._lasers = shutter, lasers

    def __getattr__(self, name: str) -> Any:
        return getattr(self._shutter, name)

    def set_open(self, is_open: bool) -> bool:
        for laser in self._lasers if is_open else ():
            laser.before_opening(self.name)
        return self._shutter.set_open(is_open)
