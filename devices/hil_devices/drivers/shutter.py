"""Any shutter that takes one line of text to open and another to close."""

import math

from hil_devices.clock import Clock
from hil_devices.drivers.options import ManualLaserOptions, ShutterOptions
from hil_devices.drivers.support import closed_on_failure
from hil_devices.drivers.visa import Link
from hil_devices.errors import DeviceError, OutOfRangeError
from hil_devices.kinds.laser import LaserSpec
from hil_devices.kinds.shutter import ShutterSpec


class VisaShutter:
    def __init__(self, name: str, spec: ShutterSpec, options: ShutterOptions, clock: Clock) -> None:
        self.name, self.spec, self._options, self._clock = name, spec, options, clock
        self._link = Link(name, options, (options.termination, options.termination), marker=None)
        with closed_on_failure(self):
            self.set_open(False)

    def identify(self) -> str:
        query = self._options.query
        state = f"{query} gives {self._link.query(query)}" if query else "it cannot report its position"
        return f"shutter at {self._options.resource}; {state}"

    def set_open(self, is_open: bool) -> bool:
        options = self._options
        command = options.open if is_open else options.close
        try:
            if options.acknowledgement is None:
                self._link.write(command)
            else:
                self._expect(command, options.acknowledgement)
            self._clock.sleep(self.spec.travel_s)
            if options.query is not None:
                self._expect(options.query, options.open_reply if is_open else options.closed_reply)
        except DeviceError:
            # A link that has lost its place refuses queries, but the blade can still be told to close.
            if not self._link.in_step:
                self._link.urge(options.close)
            raise
        return is_open

    def close(self) -> None:
        if self._link.is_open:
            try:
                self.set_open(False)
            finally:
                self._link.close()

    def _expect(self, command: str, expected: str) -> None:
        if (reply := self._link.query(command)) != expected:
            raise DeviceError(f"{self.name} answered {command} with {reply!r} instead of {expected!r}")


class ManualLaser:
    """A laser that is switched by hand, behind a shutter of its own. To emit is to open that shutter."""

    def __init__(self, name: str, spec: LaserSpec, options: ManualLaserOptions, clock: Clock) -> None:
        self.name, self.spec, self._power_w = name, spec, options.power_w
        self._shutter = VisaShutter(name, ShutterSpec(travel_s=options.travel_s), options, clock)
        self._is_open = False

    def identify(self) -> str:
        return f"laser set by hand to {self._power_w:g} W, behind a {self._shutter.identify()}"

    def set_power(self, power_w: float) -> float:
        if not math.isclose(power_w, self._power_w):
            raise OutOfRangeError(f"{self.name} is set by hand to {self._power_w:g} W, not {power_w:g} W")
        return power_w

    def set_emission(self, on: bool) -> bool:
        self._is_open = self._shutter.set_open(on)
        return on

    def read_power(self) -> float:
        """It has no monitor, so this is only what the bench file declares."""
        return self._power_w if self._is_open else 0.0

    def close(self) -> None:
        self._shutter.close()
