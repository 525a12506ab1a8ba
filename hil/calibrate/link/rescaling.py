"""A check that the desktop shows an SLM's patterns pixel for pixel."""

import numpy as np

from hil.bench.bench import Bench
from hil.bench.patterns import SlmPattern
from hil.calibrate.exposure import auto_expose
from hil_devices.contracts import Region
from hil_devices.errors import BenchError

_COMB_PX = 4  # scaling to 125, 150 or 175% repeats every four columns
_LEAST_COMB = 0.6  # the dimmest comb's light, over the brightest's


def check_not_rescaled(bench: Bench, slm: str) -> None:
    """Tell a desktop that rescales patterns from a wrong magnification.

    Flipping every fourth column scatters the same light out of the medium, whichever column comes first.
    Unless patterns are rescaled: then some columns are shown wider than others.
    """
    region, half_turn = Region(0, 0, *bench.devices[slm].spec.shape), bench.gamma[slm].encode(np.pi)
    codes = np.zeros((_COMB_PX, *region.shape), half_turn.dtype)
    for first in range(_COMB_PX):
        codes[first, :, first::_COMB_PX] = half_turn
    combs = [SlmPattern(each, region, slm) for each in codes]
    with bench.keeping_view():
        auto_expose(bench, combs)
        totals = bench.measure(combs).sum(axis=(1, 2))
    if totals.min() < _LEAST_COMB * totals.max():
        raise BenchError(
            f"{slm}: its patterns are rescaled: moving a fine comb by a pixel or two changes the light by "
            f"{1 - totals.min() / totals.max():.0%}. Set that screen's scaling to 100% and its resolution "
            "to the panel's own"
        )
