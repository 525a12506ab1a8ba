"""Thorlabs PM100D and PM100USB power meters, over SCPI."""

from hil_devices.checks import check_range
from hil_devices.clock import Clock
from hil_devices.drivers.options import VisaOptions
from hil_devices.drivers.support import check_applied, closed_on_failure
from hil_devices.drivers.visa import Link, Marker
from hil_devices.errors import DeviceError, DeviceTimeoutError
from hil_devices.kinds.meter import MeterSpec

# A query that was given up on leaves "query interrupted" in the error queue, so that is cleared too.
IDENTITY = Marker("*CLS;*IDN?", r"(?i)thorlabs,.*")
MAX_SAMPLES = 10000
ZEROING_S = 10.0
POLL_S = 0.02  # between asking whether zeroing has finished


class Pm100:
    def __init__(self, name: str, spec: MeterSpec, options: VisaOptions, clock: Clock) -> None:
        self.name, self.spec, self._clock = name, spec, clock
        self._samples, self._range_w = 1, spec.max_power_w
        self._link = Link(name, options, ("\n", "\n"), IDENTITY)
        with closed_on_failure(self):
            self._set("CONF:POW")
            self._set("SENS:POW:UNIT W")
            if (unit := self._link.query("SENS:POW:UNIT?")) != "W":
                raise DeviceError(f"{name} ignored the unit W: it reads back as {unit}")
            # In relative mode the meter subtracts a stored reference from every reading.
            self._set_and_check("SENS:POW:REF:STAT", 0)
            self._set_and_check("SENS:CORR:LOSS:INP:MAGN", 0)
            self.set_range(None)
            self.set_averaging(1)

    def identify(self) -> str:
        return f"{self._link.query(IDENTITY.query)} with sensor {self._link.query('SYST:SENS:IDN?')}"

    def set_wavelength(self, wavelength_m: float) -> float:
        check_range(self.name, "wavelength_m", wavelength_m, *self.spec.wavelength_range_m)
        return self._set_and_check("SENS:CORR:WAV", wavelength_m * 1e9, tolerance=1.0) / 1e9

    def set_range(self, max_power_w: float | None) -> float | None:
        if max_power_w is None:
            self._set_and_check("SENS:POW:RANG:AUTO", 1)
            self._range_w = self.spec.max_power_w
            return None
        check_range(self.name, "max_power_w", max_power_w, 0, self.spec.max_power_w)
        self._set_and_check("SENS:POW:RANG:AUTO", 0)
        self._set(f"SENS:POW:RANG:UPP {max_power_w:.9g}")
        applied_w = self._link.number("SENS:POW:RANG:UPP?")
        if applied_w < max_power_w * (1 - 1e-6):
            raise DeviceError(f"{self.name} ignored a range of {max_power_w:g} W: it reads {applied_w:g} W")
        self._range_w = applied_w
        return applied_w

    def set_averaging(self, samples: int) -> int:
        check_range(self.name, "samples", samples, 1, MAX_SAMPLES)
        self._samples = round(self._set_and_check("SENS:AVER:COUN", samples))
        return self._samples

    def zero(self) -> None:
        self._set("SENS:CORR:COLL:ZERO:INIT", self._samples * self.spec.sample_s)
        deadline_s = self._clock.now() + ZEROING_S
        while self._link.number("SENS:CORR:COLL:ZERO:STAT?"):
            if self._clock.now() > deadline_s:
                raise DeviceTimeoutError(f"{self.name} was still zeroing after {ZEROING_S:g} s")
            self._clock.sleep(POLL_S)
        self._check_errors("zeroing")

    def read_power(self) -> float:
        power_w = self._link.number("READ?", self._samples * self.spec.sample_s)
        # This covers SCPI's infinity, 9.9e37, and also a reading that was merely clipped.
        if abs(power_w) >= self._range_w:
            self._link.write("*CLS")
            raise DeviceError(f"{self.name} is over range: choose a higher range, or less light")
        self._check_errors("READ?")
        return power_w

    def close(self) -> None:
        self._link.close()

    def _set(self, command: str, extra_s: float = 0.0) -> None:
        self._link.write(command)
        self._check_errors(command, extra_s)

    def _set_and_check(self, setting: str, value: float, tolerance: float = 0.0) -> float:
        self._set(f"{setting} {value:.9g}")
        applied = self._link.number(f"{setting}?")
        check_applied(self.name, setting, value, applied, tolerance)
        return applied

    def _check_errors(self, after: str, extra_s: float = 0.0) -> None:
        reply = self._link.query("SYST:ERR?", extra_s)
        if self._link.parse("SYST:ERR?", reply.partition(",")[0]):
            self._link.write("*CLS")
            raise DeviceError(f"{self.name} reported {reply} after {after}")
