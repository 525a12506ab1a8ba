"""An SLM's phase against grey, from the power that a binary grating diffracts."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import make_smoothing_spline
from scipy.optimize import isotonic_regression
from scipy.signal import find_peaks

from devices.errors import InputError

MIN_SAMPLES = 12
_MIN_PROMINENCE = 0.02


def phase_from_sweep(greys: NDArray, power: NDArray) -> NDArray[np.float64]:
    """Rising phase at each of `greys`, with the grating's other stripes held at the first grey.

    The first order carries sin²(φ/2) and the zero order cos²(φ/2), so in either the turning points are
    whole multiples of π. Each span between them is scaled on its own, since crosstalk lowers later peaks.
    """
    if len(greys) < MIN_SAMPLES or not np.ptp(power):
        raise InputError(f"a grating sweep needs at least {MIN_SAMPLES} greys, and a power that changes")
    level = (power - power.min()) / np.ptp(power)
    smooth = make_smoothing_spline(greys, level)(greys)
    prominence = max(_MIN_PROMINENCE, 4 * np.std(level - smooth))
    turns = np.sort(np.concatenate([find_peaks(sign * smooth, prominence=prominence)[0] for sign in (1, -1)]))
    if not len(turns) or np.abs(smooth[turns[0]] - smooth[0]) < 0.5:
        raise InputError(
            "the sweep's power does not run from one extreme to a turning point, so π cannot be placed"
        )
    heights = [smooth[0], *(_vertex(greys, smooth, turn) for turn in turns)]
    heights.append(heights[-2])  # past the last turning point, the swing is taken to repeat
    phase = np.empty(len(greys))
    for half_turns, (start, stop) in enumerate(pairwise([0, *turns, len(greys)])):
        share = (smooth[start:stop] - heights[half_turns]) / (heights[half_turns + 1] - heights[half_turns])
        phase[start:stop] = half_turns * np.pi + np.arccos(1 - 2 * share.clip(0, 1))
    # Near a turning point the power says little about the phase, so the neighbours decide there.
    weights = np.sin(phase) ** 2 + 1e-3
    weights[0] = 1
    phase = isotonic_regression(make_smoothing_spline(greys, phase, weights)(greys)).x
    return phase - phase[0]


def _vertex(greys: NDArray, level: NDArray, index: int) -> float:
    """The height of a turning point that lies between samples."""
    near = slice(index - 1, index + 2)
    curvature, slope, height = np.polyfit(greys[near] - greys[index], level[near], 2)
    return float(height - slope**2 / (4 * curvature))
