"""How a liquid-crystal panel turns codes into phase."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import special

from hil_devices.errors import InputError
from hil_sim.emulation.truth import SlmTruth

_UNSETTLED_SHARE = 0.01  # what is left of a step at the settling time, which defines that time
_KERNEL_SIGMAS = 4  # how far the crosstalk kernel reaches


def response(truth: SlmTruth, bits: int, wavelength_m: float) -> NDArray[np.float64]:
    """The settled phase of each code, in radians."""
    phase = truth.stroke_rad * (np.arange(2**bits) / 2**bits) ** truth.gamma
    if truth.phase_rad is not None:
        if len(truth.phase_rad) != len(phase):
            raise InputError(f"emulator.phase_rad needs {len(phase)} values, not {len(truth.phase_rad)}")
        phase = np.array(truth.phase_rad)
    return phase * (truth.stroke_wavelength_m or wavelength_m) / wavelength_m


def unsettled(elapsed_s: float, settle_s: float) -> float:
    """The share of a step still to go: exponential, and 1% at `settle_s`."""
    if elapsed_s <= 0:
        return 1.0
    return _UNSETTLED_SHARE ** (elapsed_s / settle_s) if settle_s else 0.0


def flicker(truth: SlmTruth, start_s: float, end_s: float) -> float:
    """The factor on every phase, averaged over an interval.

    The ripple is a sine. Its mean is its value at the middle of the interval, times a sinc of the length.
    """
    half_angle = math.pi * truth.flicker_hz * (end_s - start_s)
    ripple = math.sin(math.pi * truth.flicker_hz * (start_s + end_s))
    return 1 + truth.flicker_rad / (2 * math.pi) * ripple * (
        math.sin(half_angle) / half_angle if half_angle else 1
    )


def crosstalk_kernel(sigma_px: float) -> NDArray[np.float32]:
    """The discrete Gaussian, whose variance is exactly sigma². Sampling a narrow Gaussian gives far less."""
    reach = math.ceil(_KERNEL_SIGMAS * sigma_px)
    kernel = special.ive(np.arange(-reach, reach + 1), sigma_px**2)
    return (kernel / kernel.sum()).astype(np.float32)


def blur(phase: NDArray[np.float32], kernel: NDArray[np.float32]) -> NDArray:
    if len(kernel) == 1:
        return phase
    return cv2.sepFilter2D(phase, -1, kernel, kernel, borderType=cv2.BORDER_REPLICATE)


def amplitudes(unmodulated: float, fill_factor: float) -> tuple[float, float]:
    """The amplitudes of the modulated and the unmodulated light, given the latter's share of the power.

    They are scaled to sum to `fill_factor` when in phase, so that the panel never adds light.
    """
    modulated, plain = math.sqrt(1 - unmodulated), math.sqrt(unmodulated)
    return fill_factor * modulated / (modulated + plain), fill_factor * plain / (modulated + plain)


def random_flatness(shape: tuple[int, int], rms_rad: float, rng: np.random.Generator) -> NDArray[np.float64]:
    """A smooth aberration: Legendre terms of degree 2 to 4, so without piston or tilt."""
    degree = np.add.outer(np.arange(5), np.arange(5))
    weights = rng.standard_normal((5, 5)) * ((degree >= 2) & (degree <= 4))
    rows, columns = (np.linspace(-1, 1, side) for side in shape)
    surface = np.polynomial.legendre.leggrid2d(rows, columns, weights)
    return surface * rms_rad / (surface.std() or 1)
