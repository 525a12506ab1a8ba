"""Finding an exposure."""

from collections.abc import Sequence

import numpy as np

from devices.errors import BenchError
from hil.bench import Bench
from hil.guards.levels import DARK_LEVEL, brightest, darkness_error, saturation_error
from hil.patterns import Step

_LONGEST_S = 1.0
_TRIES = 12


def auto_expose(bench: Bench, steps: Sequence[Step], camera: str | None = None, fill: float = 0.5) -> float:
    """Set and return the exposure at which the brightest patch of `steps` reads `fill` of full scale."""
    name = bench.name_of("camera", camera)
    spec = bench.devices[name].spec
    shortest_s, longest_s = spec.exposure_range_s[0], min(spec.exposure_range_s[1], _LONGEST_S)
    top = 2**spec.bits - 1
    last: tuple[float, float] | None = None
    for _ in range(_TRIES):
        exposure_s, dark = bench.view(name).exposure_s, bench.dark(name)
        pixels = bench.snap(steps, name).pixels
        level = max(brightest(frame - dark) for frame in pixels) / (top - float(np.median(dark[::8, ::8])))
        total = float(pixels.mean(dtype=float) - dark.mean(dtype=float))
        if last and abs(total / last[1] - 1) < 0.03 and not 0.8 < exposure_s / last[0] < 1.25:
            raise BenchError(
                f"{name}: the camera ignored an exposure: frames are as bright at {exposure_s:g} s as at "
                f"{last[0]:g} s. Turn off its automatic exposure and gain"
            )
        last = (exposure_s, total) if level > 0.02 and 0 < total < top / 2 else None
        factor = 1 / 8 if level > 0.95 else fill / max(level, fill / 30)
        wanted_s = min(max(exposure_s * factor, shortest_s), longest_s)
        # Some cameras have only a few exposures, and stay at the nearest.
        near = 0.8 < wanted_s / exposure_s < 1.25
        if near or bench.set_view(name, exposure_s=wanted_s).exposure_s == exposure_s:
            if level > 0.95:
                raise saturation_error(bench, name, f"even the shortest exposure, {exposure_s:g} s, clips")
            if level < 10 * DARK_LEVEL:
                raise darkness_error(bench, name)
            return exposure_s
    raise BenchError(f"{name}: no exposure gave a steady level in {_TRIES} tries; the light is unstable")
