"""The ripple of a liquid crystal's phase."""

import numpy as np
from numpy.typing import NDArray

from hil.bench.facts import Flicker
from hil.calibrate.repeats import Repeats

FLICKER_FRAMES = 32
_BAND_HZ = (25.0, 1000.0)
_LEAST_EXPLAINED = 0.7  # of the variance; chance explains about half of it, at some frequency
_STEPS_PER_CYCLE = 8  # of the search, where a cycle is one more period over the whole series


def find_flicker(repeats: Repeats) -> Flicker:
    """The sine that best explains frames taken at uneven times (a least-squares periodogram)."""
    times_s, swing = repeats.times_s - repeats.times_s[0], repeats.swing
    frequencies_hz = np.arange(*_BAND_HZ, 1 / (_STEPS_PER_CYCLE * max(times_s[-1], 0.1)))
    explained = _explained(frequencies_hz, times_s, swing)
    is_found = explained.max() > _LEAST_EXPLAINED and swing.any()
    hertz = round(float(frequencies_hz[explained.argmax()]), 2) if is_found else None
    return Flicker(frequency_hz=hertz, change=float(swing.std()))


def _explained(frequencies_hz: NDArray, times_s: NDArray, values: NDArray) -> NDArray:
    waves = np.exp(2j * np.pi * np.outer(frequencies_hz, times_s))
    waves -= waves.mean(axis=1, keepdims=True)
    # With a = Σ|w|², b = Σw² and c = Σwy, a sine and a cosine together explain this much.
    a, b, c = (abs(waves) ** 2).sum(axis=1), (waves**2).sum(axis=1), waves @ values
    power = 2 * (a * abs(c) ** 2 - (b.conj() * c**2).real) / (a**2 - abs(b) ** 2).clip(1e-12)
    return power / max(values @ values, 1e-30)
