"""What any driver or emulator must do to keep its contract, checked from the outside.

`check_conformance(device)` needs no light and no other device, so a lab can run it on its own driver.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from hil_devices.contracts import Camera, Dmd, Laser, PhaseModulator, PowerMeter, Region, Sequencer, Shutter
from hil_devices.drivers.registry import kind_of
from hil_devices.errors import DeviceError, DeviceTimeoutError, OutOfRangeError

TIMEOUT_S = 30.0


def check_conformance(device: Any, emit_w: float | None = None) -> None:
    """Raise `AssertionError` at the first breach of the device's contract. Closes the device.

    A laser is switched on only if `emit_w` gives the power. A shutter is opened briefly.
    """
    try:
        _expect(isinstance(identity := device.identify(), str) and identity, "identify() gives some text")
        _SUITES[kind := kind_of(device.spec)](device)
        if kind == "laser" and emit_w is not None:
            _emission(device, emit_w)
    finally:
        device.close()
    device.close()


def _expect(condition: object, promise: str) -> None:
    if not condition:
        raise AssertionError(f"not kept: {promise}")


def _refuses(
    device: Any, what: str, call: Callable[..., object], *arguments: object, error: type = OutOfRangeError
) -> None:
    try:
        call(*arguments)
    except Exception as raised:
        _expect(isinstance(raised, error), f"{what} raises {error.__name__}, not {raised!r}")
        _expect(device.name in str(raised), f"the error for {what} names the device")
    else:
        _expect(False, f"{what} raises {error.__name__}")


def _corner(shape: tuple[int, int]) -> Region:
    """An odd region that touches the last row and column."""
    return Region(shape[0] - 5, shape[1] - 7, 5, 7)


def _slm(slm: PhaseModulator) -> None:
    region, levels = _corner(slm.spec.shape), 2**slm.spec.bits
    codes = np.full(region.shape, levels - 1, np.uint16)
    slm.show(codes, region)
    _expect((codes == levels - 1).all(), "show() leaves the caller's array alone")
    slm.show(np.zeros(slm.spec.shape[::-1], np.uint8).T, Region(0, 0, *slm.spec.shape))
    _refuses(slm, "a code above the top level", slm.show, codes + 1, region)
    _refuses(slm, "phases in place of codes", slm.show, codes / levels, region)
    _refuses(slm, "codes of the wrong shape", slm.show, codes.T, region)
    _refuses(slm, "a region off the panel", slm.show, codes, region._replace(left=region.left + 1))


def _dmd(dmd: Dmd) -> None:
    region, shortest_s = _corner(dmd.spec.shape), dmd.spec.min_plane_s
    planes = np.random.default_rng(0).random((3, *region.shape)) < 0.5
    durations_s = [4 * shortest_s, 8 * shortest_s, 16 * shortest_s]
    applied_s = dmd.show(planes, durations_s, region)
    _expect(len(applied_s) == 3, "show() returns one duration for each plane")
    _expect(np.allclose(np.divide(applied_s, applied_s[0]), [1, 2, 4], 0.01), "durations keep their ratios")
    _refuses(dmd, "planes that are not boolean", dmd.show, planes.astype(np.uint8), durations_s, region)
    _refuses(dmd, "too few durations", dmd.show, planes, durations_s[:2], region)
    _refuses(dmd, "too short a plane", dmd.show, planes[:1], [shortest_s / 2], region)
    _refuses(dmd, "a region off the panel", dmd.show, planes, durations_s, region._replace(top=-1))
    many = np.zeros((dmd.spec.max_planes + 1, *region.shape), bool)
    _refuses(dmd, "too many planes", dmd.show, many, [shortest_s] * len(many), region)
    if isinstance(dmd, Sequencer):
        dmd.play(np.stack([planes, ~planes]), durations_s, region, 1e-3)
        _refuses(dmd, "too long a sequence", dmd.play, many[:, None], [shortest_s], region, 1e-3)


def _camera(camera: Camera) -> None:
    shortest_s, longest_s = camera.spec.exposure_range_s
    exposure_s = min(max(2e-3, shortest_s), longest_s)
    _expect(
        math.isclose(camera.set_exposure(exposure_s), exposure_s, rel_tol=0.42), "the exposure is applied"
    )
    for wrong_s in (shortest_s / 2, longest_s * 2, math.nan):
        _refuses(camera, f"an exposure of {wrong_s} s", camera.set_exposure, wrong_s)
    region = _corner(camera.spec.shape)
    _refuses(camera, "a window off the sensor", camera.set_window, region._replace(height=6))
    _refuses(camera, "a binned window off the sensor", camera.set_window, region, 2)
    for window, binning in ((region, 1), (Region(1, 3, 7, 5), 2)):
        _expect(camera.set_window(window, binning) == window, "an odd window is applied as it was asked")
        _refuses(camera, "a trigger before arm()", camera.trigger, error=DeviceError)
        _frames(camera, window)


def _frames(camera: Camera, window: Region) -> None:
    def expose(count: int) -> None:
        for _ in range(count):
            camera.trigger()
            camera.wait(TIMEOUT_S)

    camera.arm()
    expose(1)
    camera.arm()
    _refuses(camera, "a read just after arm()", camera.read, 1, 0.01, error=DeviceTimeoutError)
    _refuses(camera, "a read of no frames", camera.read, 0, 0.01)
    expose(3)
    first = camera.read(2, TIMEOUT_S)
    _expect(first.pixels.shape == (2, *window.shape), "frames have the window's shape")
    _expect(
        first.pixels.dtype == np.uint16 and first.bits == camera.spec.bits, "frames have the spec's depth"
    )
    _expect(first.pixels.max() < 2**first.bits, "pixels are right-aligned")
    kept = first.pixels.copy()
    expose(1)
    second = camera.read(2, TIMEOUT_S)
    _expect([*first.counters, *second.counters] == [0, 1, 2, 3], "frames count from 0, oldest first")
    _expect((np.diff([*first.times_s, *second.times_s]) > 0).all(), "times increase")
    _expect(np.array_equal(first.pixels, kept), "frames belong to the caller")


def _laser(laser: Laser) -> None:
    _expect(laser.set_emission(False) is False, "set_emission(False) returns False")
    power_w = laser.spec.max_power_w / 10
    _expect(math.isclose(laser.set_power(power_w), power_w, rel_tol=0.05), "the power is applied")
    _expect(abs(laser.read_power()) < power_w / 20, "setting a power starts no emission")
    for wrong_w in (-power_w, laser.spec.max_power_w * 1.01, math.nan):
        _refuses(laser, f"a power of {wrong_w} W", laser.set_power, wrong_w)


def _emission(laser: Laser, power_w: float) -> None:
    laser.set_power(power_w)
    _expect(laser.set_emission(True) is True, "set_emission(True) returns True")
    _expect(0 < laser.read_power() < 1.2 * power_w, "the monitor sees the light, in watts")
    laser.set_emission(False)
    _expect(abs(laser.read_power()) < power_w / 20, "the light stops")


def _meter(meter: PowerMeter) -> None:
    shortest_m, longest_m = meter.spec.wavelength_range_m
    middle_m = (shortest_m + longest_m) / 2
    _expect(abs(meter.set_wavelength(middle_m) - middle_m) <= 1e-9, "the wavelength is applied, in metres")
    _refuses(meter, "a wavelength in nanometres", meter.set_wavelength, middle_m * 1e9)
    wanted_w = meter.spec.max_power_w / 30
    _expect(wanted_w <= (meter.set_range(wanted_w) or 0), "the range holds the power asked for")
    _refuses(meter, "a range above the highest", meter.set_range, meter.spec.max_power_w * 2)
    _expect(meter.set_range(None) is None, "set_range(None) returns None")
    _expect(meter.set_averaging(3) == 3, "the averaging is applied")
    _refuses(meter, "an average of no samples", meter.set_averaging, 0)
    meter.zero()
    _expect(abs(meter.read_power()) < meter.spec.max_power_w / 100, "the reading is near 0 after zero()")


def _shutter(shutter: Shutter) -> None:
    for is_open in (False, True, True, False):
        _expect(shutter.set_open(is_open) is is_open, "set_open() returns the blade's position")


_SUITES: dict[str, Callable[[Any], None]] = {
    "slm": _slm,
    "dmd": _dmd,
    "camera": _camera,
    "laser": _laser,
    "meter": _meter,
    "shutter": _shutter,
}
