"""Checks the attenuators with the bench's own meters, at low power, before the laser goes up."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hil.bench.bench import Bench
from hil.bench.plain_patterns import marked
from hil.benchfile import BenchFile
from hil_devices.errors import BenchError, DeviceError, MeterCheckError, OutOfRangeError
from hil_devices.kinds.meter import MeterSpec

METER_MARGIN = 1.2
"""For the meter's calibration and the attenuators' tolerances."""
_READINGS = 6


class Excess(NamedTuple):
    factor: float
    """How many times more light a meter saw than the bench file lets through, beyond the margin."""
    evidence: str


NO_EXCESS = Excess(1.0, "")


def usable_meters(file: BenchFile) -> list[str]:
    """The meters that the light can reach, and whose sensors cover its wavelength."""
    return [
        name
        for name, entry in file.devices.items()
        if isinstance(entry.spec, MeterSpec)
        and entry.spec.wavelength_range_m[0] <= file.wavelength_m <= entry.spec.wavelength_range_m[1]
        and file.layout.transmission(name)
    ]


def measure_excess(bench: Bench, wanted_w: float) -> Excess:
    """Light the bench at a power that is safe without any attenuator, and compare each meter with the file.

    The light ends off, if anything can block it, and every other device as it was.
    """
    file, safety = bench.file, bench.file.safety
    bench.lighting.off()
    try:
        power_w = bench.laser.set_power(min(wanted_w, safety.check_power_w or safety.max_power_w))
    except OutOfRangeError:  # a laser that is set by hand can only be checked as it is
        power_w = bench.laser.set_power(wanted_w)
    with ExitStack() as stack:
        darks_w = {meter: stack.enter_context(_prepared(bench, meter)) for meter in usable_meters(file)}
        stack.callback(bench.sender.settle)
        stack.enter_context(bench.sender.restoring())
        bench.show([marked(file, panel) for panel in bench.names("dmd") + bench.names("slm")])
        with _lit(bench):
            lits_w = {meter: _readings(bench, meter) for meter in darks_w}
    found = [NO_EXCESS]
    for meter, dark_w in darks_w.items():
        # The spread in the dark keeps a faint, noisy reading from raising a false alarm.
        seen_w = float(lits_w[meter].mean() - dark_w.mean() - 2 * np.ptp(dark_w))
        most_w = power_w * file.layout.transmission(meter)
        evidence = (
            f"{meter} reads {seen_w:.3g} W with the laser at {power_w:.3g} W, but the bench file lets at "
            f"most {most_w:.3g} W reach it"
        )
        found.append(Excess(seen_w / most_w / METER_MARGIN, evidence))
    return max(found)


def _readings(bench: Bench, meter: str) -> NDArray[np.float64]:
    try:
        return np.array([bench.ask(bench.devices[meter].read_power) for _ in range(_READINGS)])
    except DeviceError as error:
        raise MeterCheckError(f"{error}, so it cannot vouch for the attenuators") from None


@contextmanager
def _prepared(bench: Bench, meter: str) -> Iterator[NDArray[np.float64]]:
    """Gives the meter's dark readings, and puts back afterwards whatever the user had set."""
    device = bench.devices[meter]
    chosen = {setter: bench.state.last_applied(meter, setter) for setter in ("set_wavelength", "set_range")}
    bench.state.tune_meter(meter)
    device.set_range(None)
    # With no dark reading, the meter's offset counts as light, which errs on the safe side.
    yield _readings(bench, meter) if bench.lighting.can_darken(meter) else np.zeros(1)
    for setter, value in chosen.items():
        if value is not None:
            getattr(device, setter)(value)


@contextmanager
def _lit(bench: Bench) -> Iterator[None]:
    shutters = [name for name in bench.names("shutter") if name not in bench.lighting.arms]
    were_open = {name: bench.state.passes_light(name) for name in shutters}
    left_dark = set(bench.state.left_dark)
    try:
        bench.lighting.on()
    except DeviceError:
        raise
    except BenchError as error:
        raise MeterCheckError(
            f"{error}. The power was low for the meter's check of the attenuators: see safety.check_power_w"
        ) from None
    yield
    bench.lighting.off()
    for name, was_open in were_open.items():
        bench.devices[name].set_open(was_open)
    bench.state.left_dark = left_dark
