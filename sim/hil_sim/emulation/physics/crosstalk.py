"""How a liquid-crystal pixel's phase spreads to its neighbours."""

import math
from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import optimize

from hil_sim.emulation.physics.liquid_crystal import KERNEL_SIGMAS, crosstalk_kernel
from hil_sim.emulation.truth import SlmTruth

Phase = NDArray[np.float32]


def crosstalk(truth: SlmTruth) -> Callable[[Phase], NDArray]:
    """The map from the pixels' own phases to those that the light meets."""
    blur = _blur(truth)
    if not truth.crosstalk_spread_px:
        return blur
    return lambda phase: _spread(blur(phase), truth.crosstalk_spread_px)


def _spread(phase: Phase, distance_px: float) -> NDArray:
    """Every slope moves downhill by `distance_px`, to first order."""
    padded = np.pad(phase, 1, mode="edge")
    down, across = np.abs(np.diff(padded[:, 1:-1], axis=0)), np.abs(np.diff(padded[1:-1], axis=1))
    rows, columns = down[1:] + down[:-1], across[:, 1:] + across[:, :-1]
    return phase + np.float32(distance_px / 2) * np.sqrt(rows * rows + columns * columns)


def _blur(truth: SlmTruth) -> Callable[[Phase], NDArray]:
    if not truth.crosstalk_px:
        return lambda phase: phase
    if truth.crosstalk_exponent is None and truth.crosstalk_aspect == 1 and not any(truth.crosstalk_skew):
        taps = crosstalk_kernel(truth.crosstalk_px)
        return lambda phase: cv2.sepFilter2D(phase, -1, taps, taps, borderType=cv2.BORDER_REPLICATE)
    kernel = shaped_kernel(truth)[::-1, ::-1].astype(np.float32)  # OpenCV correlates
    return lambda phase: cv2.filter2D(phase, -1, kernel, borderType=cv2.BORDER_REPLICATE)


def shaped_kernel(truth: SlmTruth) -> NDArray[np.float64]:
    """exp(−(r/s)^exponent) [row, column], stretched differently on each of its four sides.

    The scale s is solved for, so that the variance, as a mean over the two axes, is `crosstalk_px`².
    """
    reach = math.ceil(KERNEL_SIGMAS * truth.crosstalk_px) + 1
    offsets = np.arange(-reach, reach + 1)
    rows, columns = (
        offsets / (truth.crosstalk_aspect**power * (1 + skew * np.sign(offsets)))
        for power, skew in zip((0.5, -0.5), truth.crosstalk_skew, strict=True)
    )
    distance = np.hypot(rows[:, None], columns)

    def kernel(scale: float) -> NDArray[np.float64]:
        weights = np.exp(-((distance / scale) ** (truth.crosstalk_exponent or 2)))
        return weights / weights.sum()

    def excess(scale: float) -> float:
        sums = [kernel(scale).sum(axis=axis) for axis in (0, 1)]
        return np.mean([taps @ offsets**2 - (taps @ offsets) ** 2 for taps in sums]) - truth.crosstalk_px**2

    return kernel(optimize.brentq(excess, 1e-9, 1e3))
