"""A laser that no computer reaches. The same object stands for it on every target."""

import math

from hil_devices.errors import InputError, OutOfRangeError
from hil_devices.kinds.laser import LaserSpec


class HandLaser:
    """Agrees to what the bench file says of it, and refuses whatever would need a wire."""

    def __init__(self, name: str, spec: LaserSpec, power_w: float) -> None:
        self.name, self.spec, self._power_w = name, spec, power_w

    def identify(self) -> str:
        return f"a laser switched by hand, said to give {self._power_w:g} W"

    def set_power(self, power_w: float) -> float:
        if not math.isclose(power_w, self._power_w):
            raise OutOfRangeError(f"{self.name} is set by hand to {self._power_w:g} W, not {power_w:g} W")
        return power_w

    def set_emission(self, on: bool) -> bool:
        if not on:
            raise InputError(f"{self.name} is switched by hand, so no command turns it off")
        return on

    def read_power(self) -> float:
        raise InputError(f"{self.name} is switched by hand, so its power cannot be read: use a meter")

    def close(self) -> None:
        """It stays on."""
