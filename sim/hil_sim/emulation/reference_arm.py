"""The reference beam of off-axis holography."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from hil_devices.errors import InputError
from hil_sim.emulation.emulators.base import Surroundings
from hil_sim.emulation.emulators.instruments import ShutterEmulator, passing
from hil_sim.layout.parts import Reference
from hil_sim.noise import Wander, keyed_rng
from hil_sim.optics.grid import Grid
from hil_sim.optics.light import Light, check_waist, illumination

_WANDER_BAND_HZ = (0.002, 0.2)  # the phase wanders over periods from five seconds to eight minutes


def check_arm(name: str, part: Reference, camera: str, pixel_m: float, sample_m: float) -> None:
    """Refuse a reference beam that the camera's field samples cannot represent.

    Fringes finer than the samples would alias: they would come out as coarser ones, at full contrast.
    """
    check_waist(f"optics.{name}", part.waist_m, camera, sample_m)
    carrier, held = max(map(abs, part.emulator.carrier_per_px)), 0.5 * pixel_m / sample_m
    if carrier > held:
        raise InputError(
            f"optics.{name}.emulator.carrier_per_px: {carrier:g} is over the {held:g} that the samples of "
            f"{camera!r} hold. Lower it, or raise devices.{camera}.emulator.samples_per_pixel"
        )


class ReferenceArm:
    """A tilted Gaussian beam with a curved wavefront, whose phase drifts."""

    def __init__(
        self,
        world: Surroundings,
        name: str,
        part: Reference,
        camera: str,
        grid: Grid,
        tapped: NDArray[np.complex128],
        shutters: Sequence[ShutterEmulator],
    ) -> None:
        """`tapped` is the Jones vector of the light at the first panel."""
        amplitude = float(np.linalg.norm(tapped))
        self.jones = tapped / (amplitude or 1) * math.sqrt(amplitude**2 * part.share)
        self.shutters = [*shutters, world.devices[part.shutter]]
        self._truth = part.emulator
        self._wander = Wander(keyed_rng(world.seed, name), self._truth.wander_rad, _WANDER_BAND_HZ)
        pixel_m = world.devices[camera].spec.pitch_m
        self._check = partial(check_arm, name, part, camera, pixel_m, grid.pitch_m)
        cycles_per_m = np.array(self._truth.carrier_per_px) / pixel_m
        tilt = np.exp(2j * np.pi * np.add.outer(*(cycles_per_m[i] * grid.axis(i) for i in (0, 1))))
        tilt *= np.exp(2j * np.pi * self._truth.curvature_waves * (grid.radius() / part.waist_m) ** 2)
        self._field = illumination(grid, part.waist_m, world.compute)
        self._field *= torch.as_tensor(tilt.astype(np.complex64), device=world.compute)

    def light(self, laser_w: float, times: tuple[float, float]) -> Light | None:
        power_w = laser_w * passing(self.shutters, *times)
        if not power_w:
            return None
        self._check()  # binning can widen the samples, which does no harm while the arm is shut
        # A steady drift, taken at the middle of the interval, plus the random wander.
        phase = math.pi * self._truth.drift_hz * sum(times) + self._wander.mean(*times)
        return Light(self._field, self.jones[None] * math.sqrt(power_w) * np.exp(1j * phase))
