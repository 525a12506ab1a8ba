"""The checks that need no light."""

from collections.abc import Callable

import numpy as np

from hil.bench.bench import Bench
from hil.bench.patterns import DmdPattern, SlmPattern
from hil.procedures.health.not_made import NotMade
from hil_devices.contracts import Frames, Region
from hil_devices.errors import BenchError
from hil_devices.kinds.laser import is_by_hand

MAX_DARK_LEVEL = 0.25
"""Share of the full scale."""
MAX_BLACK_COUNTS = 110
"""Allowed at any depth, since a black level of 100 counts is usual even at 8 bits."""


def answers(bench: Bench, name: str) -> str:
    identity = bench.devices[name].identify()
    if is_by_hand(bench.devices[name].spec):
        raise NotMade(f"it is {identity}")
    return identity


def camera_is_dark(bench: Bench, name: str) -> str:
    view = bench.view(name)
    if is_dark := bench.lighting.can_darken(name):
        bench.lighting.darken()
    frames = Frames.join(bench.acquirer.blocks([()] * 4, name))
    level, noise = float(np.median(frames.pixels)), float(frames.pixels.std(axis=0, ddof=1).mean())
    if is_dark and level > max(MAX_DARK_LEVEL * 2**frames.bits, MAX_BLACK_COUNTS):
        raise BenchError(
            f"{name} reads {level:.0f} of {2**frames.bits - 1} in the dark: shield it from the room's light, "
            "and check its black level and that the shutter closes"
        )
    if noise and not (frames.pixels & 1).any():
        raise BenchError(
            f"{name} never sets its lowest bit, so it sends fewer than {frames.bits} bits or sends them "
            "left-aligned: correct `bits`, or set the driver's `padding_bits`"
        )
    if not is_dark:
        raise NotMade("nothing can block the light, so its dark frames are worked out from lit ones")
    return f"dark level {level:.0f} and noise {noise:.1f} counts in {view.exposure_s * 1e3:.3g} ms"


def laser_takes_its_power(bench: Bench, name: str) -> str:
    applied_w = bench.devices[name].set_power(bench.file.devices[name].setup.power_w)
    verb = "said to give" if bench.lighting.by_hand else "set to"
    return f"{verb} {applied_w:g} W, which is under the ceiling"


def meter_is_zeroed(bench: Bench, name: str) -> str:
    meter, applied_m = bench.devices[name], bench.state.tune_meter(name)
    meter.set_range(None)
    if not bench.lighting.can_darken(name):
        raise NotMade("nothing can block the light, so it was not zeroed")
    bench.lighting.darken()
    meter.zero()
    return f"{bench.ask(meter.read_power):.2g} W after zeroing, at {applied_m * 1e9:.0f} nm"


def slm_takes_a_pattern(bench: Bench, name: str) -> str:
    bench.sender.show(SlmPattern(np.zeros((1, 1), np.uint8), Region(0, 0, 1, 1), name))
    return "took a blank pattern"


def dmd_takes_a_pattern(bench: Bench, name: str) -> str:
    duration_s = max(1e-3, bench.devices[name].spec.min_plane_s)
    bench.sender.show(DmdPattern(np.zeros((1, 1, 1), bool), [duration_s], Region(0, 0, 1, 1), name))
    return "took a blank pattern"


CHECKS: dict[str, Callable[[Bench, str], str]] = {
    "laser": laser_takes_its_power,
    "camera": camera_is_dark,
    "meter": meter_is_zeroed,
    "slm": slm_takes_a_pattern,
    "dmd": dmd_takes_a_pattern,
}
