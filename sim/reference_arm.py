"""The reference beam of off-axis holography."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch

from sim.emulators.instruments import ShutterEmulator, passing
from sim.noise import Wander, keyed_rng
from sim.optics.grid import Grid
from sim.optics.light import Light, illumination
from sim.parts import Reference

if TYPE_CHECKING:
    from sim.world import World


class ReferenceArm:
    """A tilted Gaussian beam with a flat wavefront, whose phase drifts."""

    def __init__(
        self,
        world: "World",
        name: str,
        part: Reference,
        detector: str,
        grid: Grid | None,
        tapped_power: float,
        shutters: Sequence[ShutterEmulator],
    ) -> None:
        self.jones = np.array([math.sqrt(tapped_power * part.share), 0j])
        self._truth = part.emulator
        self._shutters = [*shutters, world.devices[part.shutter]]
        self._wander = Wander(keyed_rng(world.seed, name), self._truth.wander_rad, (0.002, 0.2))
        self._field = None
        if grid is not None:
            cycles_per_m = np.array(self._truth.carrier_per_px) / world.devices[detector].spec.pitch_m
            tilt = np.exp(2j * np.pi * np.add.outer(*(cycles_per_m[i] * grid.axis(i) for i in (0, 1))))
            self._field = illumination(grid, part.waist_m, world.device)
            self._field *= torch.as_tensor(tilt.astype(np.complex64), device=world.device)

    def light(self, laser_w: float, times: tuple[float, float]) -> Light | None:
        power_w = laser_w * passing(self._shutters, *times)
        if self._field is None or not power_w:
            return None
        phase = math.pi * self._truth.drift_hz * sum(times) + self._wander.mean(*times)
        return Light(self._field, self.jones[None] * math.sqrt(power_w) * np.exp(1j * phase))
