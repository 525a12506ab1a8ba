"""How long a panel takes to show a pattern."""

import numpy as np

from hil.bench.bench import Bench
from hil.bench.guards.diagnosis import UNSTEADY
from hil.bench.patterns import Pattern
from hil.calibrate.repeats import Repeats
from hil_devices.errors import BenchError

_FIRST_WAITS_S = (0.15, 0.4, 1.0, 2.5)
_REPEATS = 8
_SHORTEST_S = 2e-3
_STRIDE = 0.8  # each wait that is tried, over the one before
_MARGIN = 1.15  # safety factor on the shortest wait that passed
_LEAST_CONTRAST = 3  # times the noise, by which the two patterns' frames must differ
_NOISE_FACTOR, _NOISE_MARGIN = 1.2, 0.01  # a frame this near to the final one counts as settled


def measure_settling(bench: Bench, first: Pattern, second: Pattern, camera: str | None = None) -> float:
    """The wait after which a frame looks as it does much later, for two patterns that look very different."""
    panel, dark = bench.sender.panel_of(first), bench.dark(camera)

    for wait_s in _FIRST_WAITS_S:
        settled = [Repeats.take(bench, pattern, _REPEATS, camera, 2 * wait_s) for pattern in (first, second)]
        noise = max(each.worst_change() for each in settled)
        if settled[0].change(settled[1].frames).mean() < _LEAST_CONTRAST * noise:
            bench.sentinel.check()
            if noise > UNSTEADY:
                raise BenchError(
                    f"{panel}: frames of one pattern differ by {noise:.0%}: the light is too weak, or the "
                    "panel moved or its scaling changed meanwhile"
                )
            raise BenchError(
                f"{panel}: patterns do not reach the panel: two different ones give the same frame. "
                "Check which screen the panel is, and that the beam meets it"
            )
        enough_s = np.inf
        # Shorten the wait until a frame is unsettled. Both patterns must pass, because a single frame that
        # the computer happened to delay would make too short a wait look long enough.
        while enough_s > _SHORTEST_S:
            frames = bench.snap([first, second], camera, wait_s).pixels - dark
            changes = [each.change(frame[None])[0] for each, frame in zip(settled, frames, strict=True)]
            if max(changes) > _NOISE_FACTOR * noise + _NOISE_MARGIN:
                break
            enough_s, wait_s = wait_s, wait_s * _STRIDE
        if np.isfinite(enough_s):
            # A frame averages over its exposure, so a shorter exposure than this one needs more.
            return round(_MARGIN * enough_s + bench.view(camera).exposure_s / 2, 6)
    raise BenchError(f"{panel}: slow to settle: frames still change {_FIRST_WAITS_S[-1]:g} s after a pattern")
