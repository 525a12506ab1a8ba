"""The laser as scenarios get it: under the bench file's ceiling, and dark without permission."""

from collections.abc import Callable
from typing import Any

from devices.contracts import Laser
from devices.errors import SafetyError
from devices.specs import DmdSpec, SlmSpec
from hil.benchfile import BenchFile
from sim.parts import Fibre, Screen


def transmission_to_sample(file: BenchFile) -> float:
    """The most of the laser's power that can reach a fibre or screen; on a bench with neither, a panel."""
    samples = [name for name, part in file.parts.items() if isinstance(part, Fibre | Screen)]
    panels = [name for name, entry in file.devices.items() if isinstance(entry.spec, SlmSpec | DmdSpec)]
    return max(map(file.layout.transmission, samples or panels), default=1.0)


class GuardedLaser:
    def __init__(self, laser: Laser, file: BenchFile, objection: Callable[[], str | None]) -> None:
        """`objection` gives the reason, if there is one, why the laser may not emit now."""
        self._laser, self._objection = laser, objection
        self._ceiling_w, self._transmission = file.safety.max_power_w, transmission_to_sample(file)
        self._power_is_known = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._laser, name)

    def set_power(self, power_w: float) -> float:
        self._check(power_w)
        self._power_is_known = False
        try:
            applied_w = self._laser.set_power(power_w)
            self._check(applied_w)
        except BaseException:
            self._laser.set_emission(False)
            raise
        self._power_is_known = True
        return applied_w

    def set_emission(self, on: bool) -> bool:
        if on and (reason := self._objection()):
            raise SafetyError(f"{self.name} may not emit: {reason}")
        if on and not self._power_is_known:
            raise SafetyError(f"{self.name} would emit at whatever power it was left at: set a power first")
        return self._laser.set_emission(on)

    def _check(self, power_w: float) -> None:
        if power_w * self._transmission > self._ceiling_w * (1 + 1e-9):
            raise SafetyError(
                f"{self.name} at {power_w:g} W would put {power_w * self._transmission:g} W on the sample, "
                f"over safety.max_power_w = {self._ceiling_w:g}"
            )
