"""Finding an exposure."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from hil.bench.bench import Bench
from hil.bench.facts import Flicker
from hil.bench.guards.levels import darkness_error, saturation_error
from hil.bench.patterns import Step
from hil.benchfile.inspection.light import LONGEST_S
from hil_devices.checks import check_range
from hil_devices.errors import BenchError

CLIPPED = 0.95
"""Share of the full scale above which a pixel may have stopped counting."""
_LEAST_FILL = 0.01
_USABLE = 0.04  # of the full scale: less is darkness, unless so little was asked for
_NEAR = 1.25  # two exposures within this factor count as the same
_LARGEST_STEP = 30  # the most that one try may multiply the exposure by
_WHOLE = 0.02  # of a flicker's period, by which an exposure may miss a whole number of them
_TRIES = 12
_CLIPPED_STEP = 1 / 8  # a clipped frame hides its true level, so the exposure is cut by a fixed factor
_SAME_BRIGHTNESS = 0.03  # relative difference below which two exposures count as reading alike


def auto_expose(bench: Bench, steps: Sequence[Step], camera: str | None = None, fill: float = 0.5) -> float:
    """Set and return the exposure at which the brightest pixel of `steps` reads `fill` of full scale.

    If a panel is known to flicker and the light allows, it is the nearest whole number of periods.
    """
    check_range("auto_expose", "fill", fill, _LEAST_FILL, CLIPPED)
    name = bench.name_of("camera", camera)
    spec = bench.devices[name].spec
    shortest_s, longest_s = spec.exposure_range_s[0], min(spec.exposure_range_s[1], LONGEST_S)
    steps = [
        *map(bench.sender.fix, steps if isinstance(steps, Iterable) else [steps])
    ]  # each try shows them again
    period_s = _flicker_period_s(bench)
    last: tuple[float, NDArray, NDArray] | None = None
    for _ in range(_TRIES):
        exposure_s, dark = bench.view(name).exposure_s, bench.snapshots.dark(name)
        pixels = bench.snap(steps, name).pixels
        signals = dark.signal(pixels)
        if last and not 1 / _NEAR < exposure_s / last[0] < _NEAR:
            check_follows_exposure(name, last[0], last[2], exposure_s, signals[last[1]])
        usable = (signals > dark.faintest) & (signals < CLIPPED * dark.room)
        last = exposure_s, usable, signals[usable]
        level = float(signals.max()) / dark.room
        clips = level > CLIPPED or bool(((pixels >= dark.top) & dark.sound).any())
        factor = _CLIPPED_STEP if clips else fill / max(level, fill / _LARGEST_STEP)
        wanted_s = min(max(exposure_s * factor, shortest_s), longest_s)
        is_near = 1 / _NEAR < wanted_s / exposure_s < _NEAR and (not clips or wanted_s >= exposure_s)
        if period_s and wanted_s * _NEAR > period_s:
            wanted_s = period_s * math.floor(min(wanted_s * _NEAR, longest_s) / period_s)
            periods = exposure_s / period_s
            is_near = not clips and (is_near or abs(wanted_s / period_s - periods) < _WHOLE)
            is_near &= abs(periods - round(periods)) < _WHOLE
        # Some cameras have only a few exposures, and stay at the nearest.
        if is_near or bench.set_view(name, exposure_s=wanted_s).exposure_s == exposure_s:
            if clips:
                raise saturation_error(
                    bench.lighting, name, f"even the shortest exposure, {exposure_s:g} s, clips"
                )
            if level < min(_USABLE, fill / 2) or not any(map(dark.is_lit, pixels)):
                raise darkness_error(bench.lighting, name)
            return exposure_s
    raise BenchError(f"{name}: no exposure gave a steady level in {_TRIES} tries; the light is unstable")


def whole_periods_s(bench: Bench, exposure_s: float) -> float:
    """An exposure cut down to whole periods of the flicker, if that is known and one period fits."""
    period_s = _flicker_period_s(bench)
    return exposure_s // period_s * period_s if period_s and exposure_s >= period_s else exposure_s


def _flicker_period_s(bench: Bench) -> float | None:
    flickers = (bench.calibration.get(Flicker, slm) for slm in bench.names("slm"))
    return next((1 / each.frequency_hz for each in flickers if each and each.frequency_hz), None)


def check_follows_exposure(
    camera: str, first_s: float, first: NDArray, second_s: float, second: NDArray
) -> None:
    """The same lit pixels at two quite different exposures must not read alike."""
    if len(first) and abs(np.sum(second, dtype=float) / np.sum(first, dtype=float) - 1) < _SAME_BRIGHTNESS:
        raise BenchError(
            f"{camera}: the camera ignored an exposure: frames are as bright at {second_s:g} s as at "
            f"{first_s:g} s. Turn off its automatic exposure and gain"
        )
