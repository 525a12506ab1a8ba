"""The emulated photodiode: all of the light, through a first-order amplifier, into a converter."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import constants

from hil_devices.kinds.photodiode import PhotodiodeSpec
from hil_sim.emulation.emulators.base import Exposure
from hil_sim.emulation.emulators.detector import DetectorEmulator
from hil_sim.emulation.truth import PhotodiodeTruth
from hil_sim.noise import keyed_rng

# The slices of the past that the amplifier holds, in time constants.
_MEMORY_EDGES = (0.0, 0.2, 0.45, 0.75, 1.1, 1.6, 2.3, 3.5, 7.0)
_NEGLIGIBLE_LAG = 1e-3  # of the exposure


class PhotodiodeEmulator(DetectorEmulator[PhotodiodeSpec, PhotodiodeTruth]):
    def _render(self, exposures: list[Exposure]) -> NDArray[np.uint16]:
        return np.array([self._count(exposure) for exposure in exposures], np.uint16)

    def _count(self, exposure: Exposure) -> int:
        spec, truth = self.spec, self.truth
        duration_s = exposure.end_s - exposure.start_s
        current_a = self._amplified_w(exposure) * self._passing(exposure) * spec.responsivity_a_per_w
        shot_v = spec.gain_v_per_a * math.sqrt(constants.e * max(current_a, 0.0) / duration_s)
        noise_v = math.hypot(shot_v, truth.noise_v / math.sqrt(duration_s * spec.sample_rate_hz))
        draw = keyed_rng(self.world.seed, self.name, exposure.number).normal()
        volts = current_a * spec.gain_v_per_a + truth.offset_v + noise_v * draw
        return min(max(round((volts / spec.range_v + 1) * 2 ** (spec.bits - 1)), 0), 2**spec.bits - 1)

    def _amplified_w(self, exposure: Exposure) -> float:
        """The mean of the amplifier's output y. From τ dy/dt = P − y, it is the mean of P less τ Δy / T."""
        lag_s = 1 / (2 * math.pi * self.spec.bandwidth_hz)
        duration_s = exposure.end_s - exposure.start_s
        (mean_w,) = self._powers_w([exposure])
        if lag_s < _NEGLIGIBLE_LAG * duration_s:
            return mean_w
        weights = -np.diff(np.exp(-np.array(_MEMORY_EDGES)))

        def output_w(time_s: float) -> float:
            slices = [
                replace(exposure, start_s=time_s - far * lag_s, end_s=time_s - near * lag_s)
                for near, far in pairwise(_MEMORY_EDGES)
            ]
            return float(np.average(self._powers_w(slices), weights=weights))

        return mean_w - lag_s * (output_w(exposure.end_s) - output_w(exposure.start_s)) / duration_s

    def _powers_w(self, exposures: list[Exposure]) -> list[float]:
        return self.world.render(self.name, None, exposures, lambda _, power: float(power.sum(dtype=float)))
