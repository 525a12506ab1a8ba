"""How a liquid-crystal panel turns codes into phase."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import special

from hil_devices.errors import InputError
from hil_sim.emulation.truth import SlmTruth

_UNSETTLED_SHARE = 0.01  # what is left of a step at the settling time, which defines that time
_RIPPLE_WAVES = 32
KERNEL_SIGMAS = 4  # how far a crosstalk kernel reaches


def response(truth: SlmTruth, bits: int, wavelength_m: float) -> NDArray[np.float64]:
    """The settled phase of each code, in radians."""
    drive = (np.arange(2**bits) / 2**bits) ** truth.gamma
    phase = truth.stroke_rad * (drive + truth.s_curve * (np.sin(np.pi / 2 * drive) ** 2 - drive))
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


def settle_unevenly(
    shares: Sequence[float], phases: Sequence[NDArray[np.float32]], ratio: float
) -> NDArray[np.float32]:
    """The phase after several commands, oldest first, if one direction is faster than the other.

    Args:
        shares: What each command would contribute if every pixel went the slow way.
        ratio: The time to rise over the time to fall.
    """
    phase, total = phases[0], shares[0]
    for share, target in zip(shares[1:], phases[1:], strict=True):
        slow = total / (total + share)
        total += share
        rising, falling = np.float32(slow ** max(1, 1 / ratio)), np.float32(slow ** max(1, ratio))
        left = phase - target
        phase = target + np.minimum(left, 0) * rising + np.maximum(left, 0) * falling
    return phase * np.float32(total)


def flicker(truth: SlmTruth, start_s: float, end_s: float) -> float:
    """The factor on every phase, averaged over an interval.

    The flicker is a sine. Its mean is its value at the middle of the interval, times a sinc of the length.
    """
    half_angle = math.pi * truth.flicker_hz * (end_s - start_s)
    ripple = math.sin(math.pi * truth.flicker_hz * (start_s + end_s))
    return 1 + truth.flicker_rad / (2 * math.pi) * ripple * (
        math.sin(half_angle) / half_angle if half_angle else 1
    )


def crosstalk_kernel(sigma_px: float) -> NDArray[np.float32]:
    """The discrete Gaussian, whose variance is exactly sigma². Sampling a narrow Gaussian gives far less."""
    reach = math.ceil(KERNEL_SIGMAS * sigma_px)
    kernel = special.ive(np.arange(-reach, reach + 1), sigma_px**2)
    return (kernel / kernel.sum()).astype(np.float32)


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


def random_ripple(
    shape: tuple[int, int], rms_rad: float, period_px: float, rng: np.random.Generator
) -> NDArray[np.float64]:
    """Waves in every direction, at 0.5 to 1.5 times the frequency of `period_px`."""
    surface = np.zeros(shape)
    for _ in range(_RIPPLE_WAVES if rms_rad else 0):
        rad_per_px = 2 * np.pi * rng.uniform(0.5, 1.5) / period_px
        direction, phase = rng.uniform(0, 2 * np.pi, 2)
        rows = rad_per_px * math.sin(direction) * np.arange(shape[0]) + phase
        columns = rad_per_px * math.cos(direction) * np.arange(shape[1])
        surface += np.outer(np.exp(1j * rows), np.exp(1j * columns)).real
    return (surface - surface.mean()) * rms_rad / (surface.std() or 1)
