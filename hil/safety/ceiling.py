"""The laser as scenarios get it: under the bench file's ceiling, and dark without permission."""

from devices.contracts import Laser
from devices.errors import SafetyError

NO_PERMISSION = "clear the beam path, put on goggles, and run again with --allow-emission"


class GuardedLaser:
    def __init__(self, laser: Laser, ceiling_w: float, transmission: float, may_emit: bool) -> None:
        """`ceiling_w` holds at the sample, which `transmission` of the laser's power reaches."""
        self.name, self.spec, self.may_emit = laser.name, laser.spec, may_emit
        self._laser, self._ceiling_w, self._transmission = laser, ceiling_w, transmission
        self._power_is_known = False

    def identify(self) -> str:
        return self._laser.identify()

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
        if on and not self.may_emit:
            raise SafetyError(f"{self.name} may not emit: {NO_PERMISSION}")
        if on and not self._power_is_known:
            raise SafetyError(f"{self.name} would emit at whatever power it was left at: set a power first")
        return self._laser.set_emission(on)

    def read_power(self) -> float:
        return self._laser.read_power()

    def close(self) -> None:
        self._laser.close()

    def _check(self, power_w: float) -> None:
        if power_w * self._transmission > self._ceiling_w * (1 + 1e-9):
            raise SafetyError(
                f"{self.name} at {power_w:g} W would put {power_w * self._transmission:g} W on the sample, "
                f"over safety.max_power_w = {self._ceiling_w:g}"
            )
