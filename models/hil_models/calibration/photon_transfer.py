"""A camera's gain and noise from the variance of its frames, by the photon-transfer method of EMVA 1288."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hil_devices.errors import InputError

QUANTISATION_VARIANCE = 1 / 12
_LINEAR_SHARE = 0.7


@dataclass(frozen=True)
class ExposurePoint:
    """Mean and temporal variance at one exposure, in counts, with light and without."""

    mean: float
    variance: float
    dark_mean: float
    dark_variance: float
    photons: float | None = None
    """On one pixel, if known."""


@dataclass(frozen=True)
class PhotonTransfer:
    gain_counts_per_e: float
    read_noise_e: float
    black_level_counts: float
    brightest_e: float
    """The signal at the largest variance: the saturation capacity, if the series went that far."""
    quantum_efficiency: float | None


def pair_statistics(first: NDArray, second: NDArray) -> tuple[float, float]:
    """The mean and temporal variance of two frames of one scene. Their difference cancels fixed patterns."""
    difference = np.subtract(first, second, dtype=np.float64)
    return float(first.mean() + second.mean()) / 2, float(difference.var()) / 2


def fit_photon_transfer(steps: Iterable[ExposurePoint]) -> PhotonTransfer:
    """Fit variance − dark variance = K · (mean − dark mean), up to 70% of saturation.

    The steps go from the shortest exposure to the longest. The first one's dark frames give the read noise.
    """
    steps = list(steps)
    signal = np.array([step.mean - step.dark_mean for step in steps])
    shot = np.array([step.variance - step.dark_variance for step in steps])
    brightest = signal[np.argmax(shot)] if steps else 0.0
    linear = (signal > 0) & (signal <= _LINEAR_SHARE * brightest)
    if linear.sum() < 2 or signal[linear] @ shot[linear] <= 0:
        raise InputError("photon transfer needs two or more lit steps below 70% of the brightest, with noise")
    gain = float(signal[linear] @ shot[linear] / (signal[linear] @ signal[linear]))
    photons = np.array([step.photons or 0.0 for step in steps])[linear]
    return PhotonTransfer(
        gain_counts_per_e=gain,
        read_noise_e=max(steps[0].dark_variance - QUANTISATION_VARIANCE, 0) ** 0.5 / gain,
        black_level_counts=steps[0].dark_mean,
        brightest_e=float(brightest / gain),
        quantum_efficiency=float(photons @ signal[linear] / (photons @ photons) / gain)
        if photons.any()
        else None,
    )
