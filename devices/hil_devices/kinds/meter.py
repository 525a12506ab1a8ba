"""An optical power meter."""

from typing import Annotated, Protocol

from pydantic import Field

from hil_devices.contracts import Device
from hil_devices.errors import InputError
from hil_devices.kinds.conformance import expect, refuses
from hil_devices.kinds.kind import Kind
from hil_devices.marks import Mark, reading, setting
from hil_devices.settings import (
    Delay,
    Power,
    Settings,
    Wavelength,
)


class MeterSpec(Settings):
    """An optical power meter."""

    max_power_w: Power
    """Top of the highest range."""
    wavelength_range_m: tuple[Wavelength, Wavelength] = (400e-9, 1100e-9)
    """Wavelengths that the sensor is calibrated for."""
    sample_s: Annotated[Delay, Field(ge=1e-6)] = 3e-3
    """Time of one averaged sample."""


class PowerMeter(Device, Protocol):
    spec: MeterSpec

    @setting
    def set_wavelength(self, wavelength_m: float) -> float: ...

    @setting
    def set_range(self, max_power_w: float | None) -> float | None:
        """Choose the lowest range that holds `max_power_w`, or automatic ranging with None."""

    @setting
    def set_averaging(self, samples: int) -> int: ...

    @Mark("setting", needs_context=True)
    def zero(self) -> None:
        """Take the present reading as dark."""

    @reading
    def read_power(self) -> float:
        """Watts on the sensor. Over-range raises `DeviceError`."""


def _check(key: str, spec: MeterSpec, setup: Settings) -> None:
    if spec.wavelength_range_m[0] > spec.wavelength_range_m[1]:
        raise InputError(f"{key}.wavelength_range_m: the shorter wavelength must come first")


def _conforms(meter: PowerMeter) -> None:
    shortest_m, longest_m = meter.spec.wavelength_range_m
    middle_m = (shortest_m + longest_m) / 2
    expect(abs(meter.set_wavelength(middle_m) - middle_m) <= 1e-9, "the wavelength is applied, in metres")
    refuses(meter, "a wavelength in nanometres", meter.set_wavelength, middle_m * 1e9)
    wanted_w = meter.spec.max_power_w / 30
    expect(wanted_w <= (meter.set_range(wanted_w) or 0), "the range holds the power asked for")
    refuses(meter, "a range above the highest", meter.set_range, meter.spec.max_power_w * 2)
    expect(meter.set_range(None) is None, "set_range(None) returns None")
    expect(meter.set_averaging(3) == 3, "the averaging is applied")
    refuses(meter, "an average of no samples", meter.set_averaging, 0)
    meter.zero()
    expect(abs(meter.read_power()) < meter.spec.max_power_w / 100, "the reading is near 0 after zero()")


METER = Kind(
    "meter",
    MeterSpec,
    PowerMeter,
    "hil_sim.emulation.emulators.instruments:MeterEmulator",
    _conforms,
    truth="hil_sim.emulation.truth:MeterTruth",
    check=_check,
    ends_path=True,
    models={"thorlabs-pm100d": MeterSpec(max_power_w=0.05)},
    wire_driver={"name": "pm100", "resource": "any"},
)
