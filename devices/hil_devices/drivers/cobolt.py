"""Cobolt 04-01 lasers, over a serial port. Every command gets a reply, and powers are in watts."""

from decimal import Decimal

from hil_devices.checks import check_range
from hil_devices.clock import Clock
from hil_devices.drivers.options import VisaOptions
from hil_devices.drivers.support import check_applied, closed_on_failure
from hil_devices.drivers.visa import Link, Marker
from hil_devices.errors import DeviceError, DeviceTimeoutError
from hil_devices.kinds.laser import LaserSpec

SERIAL_NUMBER = Marker("sn?", r"\d{3,}")
FAULTS = {1: "a temperature fault", 3: "an interlock fault", 4: "a constant-power timeout"}
POLL_S = 0.05  # between asking whether the emission has changed
POWER_TOLERANCE_W = (1e-6, 1e-4)  # a power must read back to its last digit, but within these bounds


class Cobolt:
    def __init__(self, name: str, spec: LaserSpec, options: VisaOptions, clock: Clock) -> None:
        self.name, self.spec, self._clock, self._timeout_s = name, spec, clock, options.timeout_s
        self._link = Link(name, options, ("\r", "\r\n"), SERIAL_NUMBER)
        with closed_on_failure(self):
            # With autostart, a Cobolt emits from the moment that it has power.
            self.set_emission(False)
            self._command("cp")  # constant-power mode

    def identify(self) -> str:
        return f"Cobolt {self._link.query('sn?')}, firmware {self._link.query('gfv?')}"

    def set_power(self, power_w: float) -> float:
        check_range(self.name, "power_w", power_w, 0, self.spec.max_power_w)
        self._command(f"p {power_w:.6f}")
        reply = self._link.query("p?")
        applied_w = self._link.parse("p?", reply)
        last_digit_w = 10.0 ** int(Decimal(reply).as_tuple().exponent)
        finest_w, coarsest_w = POWER_TOLERANCE_W
        check_applied(self.name, "power_w", power_w, applied_w, min(max(last_digit_w, finest_w), coarsest_w))
        return applied_w

    def set_emission(self, on: bool) -> bool:
        if on:
            self._check_faults()
            self._command("@cob1")
        else:
            self._link.urge("l0")
        patience_s = self._timeout_s + (self.spec.warm_up_s if on else 0)
        deadline_s = self._clock.now() + patience_s
        while bool(self._link.number("l?")) != on:
            if on:
                self._check_faults()
            else:
                # Say "off" again: half a line left by a killed process would have garbled the first one.
                self._link.urge("l0")
            if self._clock.now() > deadline_s:
                problem = "is still dark: turn its key off and on" if on else "IS STILL EMITTING"
                raise DeviceTimeoutError(f"after {patience_s:g} s, {self.name} {problem}")
            self._clock.sleep(POLL_S)
        return on

    def read_power(self) -> float:
        return self._link.number("pa?")

    def close(self) -> None:
        if self._link.is_open:
            try:
                self.set_emission(False)
            finally:
                self._link.close()

    def _command(self, command: str) -> None:
        if (reply := self._link.query(command)) != "OK":
            raise DeviceError(f"{self.name} answered {command} with {reply!r}")

    def _check_faults(self) -> None:
        if self._link.number("ilk?"):
            raise DeviceError(f"{self.name}: the interlock is open")
        if fault := round(self._link.number("f?")):
            raise DeviceError(
                f"{self.name} reports {FAULTS.get(fault, f'fault {fault}')}: remove the cause and restart it"
            )
