"""Measuring the faint light round a bright feature, which one exposure would round away.

This is exposure bracketing, as in high-dynamic-range photography: each pixel is taken from the longest
exposure that does not clip it.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from hil.bench.bench import Bench
from hil.bench.patterns import Step
from hil.benchfile.inspection.light import LONGEST_S
from hil.calibrate.exposure import CLIPPED, check_follows_exposure

_ROUNDING_SHARE = 0.005  # of a frame's total, that the errors of its faint pixels may come to
_LARGEST_STEP = 16  # the largest ratio of one exposure to the one before
_LEAST_OVERLAP = 200  # counts that two exposures must share, for their ratio to be measured
_LEAST_STEP = 1.5  # a smaller ratio means that the camera has no longer exposure to give


def measure_with_faint_light(bench: Bench, steps: Sequence[Step]) -> NDArray[np.float32]:
    """Unsaturated frames in counts at the present exposure, whose faint pixels come from longer ones."""
    frames = bench.measure(steps, saturated=0)
    first_s = bench.view().exposure_s
    total = max(float(frames.sum(dtype=float)) / len(frames), 1.0)
    longest_s = min(bench.camera.spec.exposure_range_s[1], LONGEST_S)
    # Rounding can move every pixel by half a count, and noise that is cut off at 0 by about half its size.
    error = (1 + bench.snapshots.dark(bench.camera.name).noise) / 2
    needed = min(error * frames[0].size / (_ROUNDING_SHARE * total), longest_s / first_s)
    if needed < 2:
        return frames
    rungs = math.ceil(math.log(needed, _LARGEST_STEP))
    last_s, last_gain = first_s, 1.0
    with bench.keeping_view():
        for rung in range(1, rungs + 1):
            exposure_s = bench.set_view(
                exposure_s=min(first_s * needed ** (rung / rungs), longest_s)
            ).exposure_s
            if exposure_s < _LEAST_STEP * last_s:
                break
            longer, dark = bench.measure(steps, saturated=1), bench.snapshots.dark(bench.camera.name)
            usable = ~_grown(longer + dark.mean > CLIPPED * dark.top)
            both = usable & (longer > dark.room / _LARGEST_STEP)
            check_follows_exposure(
                bench.camera.name, last_s, frames[both] * last_gain, exposure_s, longer[both]
            )
            # Short exposures are often a few microseconds off, so the frames' own ratio is preferred.
            # The brighter a pixel, the less the dark level's error moves its ratio.
            weights = longer[both].astype(float) ** 2
            gain = last_gain * exposure_s / last_s
            if frames[both].sum() * last_gain > _LEAST_OVERLAP:
                gain = float(weights @ longer[both] / (weights @ frames[both]))
            frames[usable] = longer[usable] / gain
            last_s, last_gain = exposure_s, gain
    return frames


def _grown(clipped: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The clipped pixels and their neighbours, into which a full pixel can spill."""
    return np.stack([cv2.dilate(frame.view(np.uint8), np.ones((3, 3), np.uint8)) for frame in clipped]).view(
        bool
    )
