"""Light that dips or flares for a few frames, as when a hand crosses the beam.

A pattern may be dim in its own right, so an odd total only makes a frame worth taking again.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, stats

FEWEST_FRAMES = 8
"""For the scatter of a block's totals to say what is odd."""
_VERY_DIM = 0.2  # of the brightest total
_SIGMAS = 5
_LEAST_CHANGE = 0.08  # of the usual total
_DIM = 0.3  # of the upper quartile: odd however much the patterns differ
_MOST_SPELLS = 3


def odd_frames(totals: NDArray[np.float64], noise: float) -> dict[int, float]:
    """A few frames of a block to take again, each with the change in its total that would condemn the block.

    Args:
        totals: The light in each frame.
        noise: The largest change in a total that the camera's noise explains.
    """
    usual = np.median(totals)
    least, departures = max(_LEAST_CHANGE * usual, noise), np.abs(totals - usual)
    is_odd = departures > _SIGMAS * stats.median_abs_deviation(totals, scale="normal")
    is_odd |= totals < _DIM * np.quantile(totals, 0.75)
    spells, count = ndimage.label(is_odd & (departures > least))
    if not count:
        return {}
    worst = [index for (index,) in ndimage.maximum_position(departures, spells, range(1, count + 1))]
    chosen = sorted(worst, key=lambda index: -departures[index])[:_MOST_SPELLS]
    changes = {int(index): max(departures[index] / 2, least) for index in chosen}
    # If most of the block was dim, it is the usual frames that will not repeat.
    return {int(departures.argmin()): min(changes.values())} | changes


def dim_frames(totals: NDArray[np.float64], count: int, noise: float) -> dict[int, float]:
    """The same for a short block of `count` frames, after which `totals` may list an earlier bright one."""
    dimmest, brightest = int(totals[:count].argmin()), int(totals.argmax())
    drop = totals[brightest] - totals[dimmest]
    if totals[dimmest] > _VERY_DIM * totals[brightest] or drop < 2 * noise:
        return {}
    return {dimmest: drop / 2, brightest: drop / 2}  # the bright one fails to repeat if the dip goes on
