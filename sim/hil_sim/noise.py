"""Randomness that depends on a seed and a key, never on the order in which it is asked for."""

import math
import zlib

import numpy as np
from numpy.typing import NDArray


def keyed_rng(seed: int, name: str, number: int = 0) -> np.random.Generator:
    """A generator of its own for each use, such as a device's `name` and a frame's `number`."""
    return np.random.Generator(np.random.SFC64([seed, zlib.crc32(name.encode()), number]))


def standard_normal(rng: np.random.Generator, shape: tuple[int, ...]) -> NDArray[np.float32]:
    """Box-Muller on whole arrays: three times as fast as NumPy's own sampler, with tails out to 6.7σ."""
    count = math.prod(shape)
    pairs = rng.bit_generator.random_raw((count + 1) // 2).view(np.uint32).astype(np.float32).reshape(2, -1)
    radius = np.sqrt(np.float32(-2) * np.log((pairs[0] + np.float32(0.5)) * np.float32(2**-32)))
    angle = pairs[1] * np.float32(2 * math.pi * 2**-32)
    np.cos(angle, out=pairs[0])
    np.sin(angle, out=pairs[1])
    pairs *= radius
    return pairs.reshape(-1)[:count].reshape(shape)


class Wander:
    """A smooth random function of time: tones spread evenly over the logarithm of a frequency band."""

    TONES = 24
    DETUNING = (0.95, 1.05)  # a random factor on each frequency, so that the sum does not repeat

    def __init__(self, rng: np.random.Generator, rms: float, band_hz: tuple[float, float]) -> None:
        self._hz = np.geomspace(*band_hz, self.TONES) * rng.uniform(*self.DETUNING, self.TONES)
        self._phase = rng.uniform(0, 2 * np.pi, self.TONES)
        self._amplitude = rms * np.sqrt(2 / self.TONES)

    def mean(self, start_s: float, end_s: float) -> float:
        """The exact mean over an interval: each tone's value at the middle, times a sinc of the length."""
        if not self._amplitude:
            return 0.0
        tones = np.sin(np.pi * self._hz * (start_s + end_s) + self._phase)
        return float(self._amplitude * (tones * np.sinc(self._hz * (end_s - start_s))).sum())
