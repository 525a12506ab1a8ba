"""Randomness that depends on a seed and a key, never on the order in which it is asked for."""

import zlib

import numpy as np


def keyed_rng(seed: int, name: str, number: int = 0) -> np.random.Generator:
    return np.random.Generator(np.random.SFC64([seed, zlib.crc32(name.encode()), number]))


class Wander:
    """A smooth random function of time: tones spread evenly over the logarithm of a frequency band."""

    TONES = 24

    def __init__(self, rng: np.random.Generator, rms: float, band_hz: tuple[float, float]) -> None:
        self._hz = np.geomspace(*band_hz, self.TONES) * rng.uniform(0.95, 1.05, self.TONES)
        self._phase = rng.uniform(0, 2 * np.pi, self.TONES)
        self._amplitude = rms * np.sqrt(2 / self.TONES)

    def mean(self, start_s: float, end_s: float) -> float:
        if not self._amplitude:
            return 0.0
        tones = np.sin(np.pi * self._hz * (start_s + end_s) + self._phase)
        return float(self._amplitude * (tones * np.sinc(self._hz * (end_s - start_s))).sum())
