"""How steeply the light meets each plane, found by tracing rays past flat panels.

Samples of pitch p hold angles up to λ/2p, and steeper light would be lost without a trace.
"""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from hil_devices.errors import InputError
from hil_devices.kinds.camera import CameraSpec
from hil_devices.kinds.dmd import DmdSpec
from hil_devices.kinds.slm import SlmSpec
from hil_sim.emulation.truth import Truth
from hil_sim.layout.parts import Beam, Iris, Medium, Part, Screen
from hil_sim.layout.routes import Stop

MAX_SAMPLES_PER_PIXEL = 8

_RAYS = 129
_BEAM_RADIUS = 1.5  # in waists: 0.3% of the power lies further out along an axis
_SLACK = 1.01  # a far field that just fills the samples' band needs no more of them


def _lit_shape(spec: SlmSpec | DmdSpec, truth: Truth) -> tuple[int, int]:
    rows, columns = getattr(truth, "lit_px", None) or spec.shape
    return min(rows, spec.shape[0]), min(columns, spec.shape[1])


def samples_needed(route: list[Stop], truths: Mapping[str, Truth], wavelength_m: float) -> dict[str, float]:
    """For each plane that the light is carried to, the samples that it takes along the side of a pixel."""
    needed: dict[str, float] = {}
    for axis in (0, 1):
        for name, cycles_per_px in _steepest(route, truths, axis, wavelength_m):
            needed[name] = max(needed.get(name, 0.0), 2 * cycles_per_px / _SLACK)
    return needed


def check_angles(route: list[Stop], truths: Mapping[str, Truth], wavelength_m: float) -> None:
    items = dict(route)
    for name, needed in samples_needed(route, truths, wavelength_m).items():
        most = MAX_SAMPLES_PER_PIXEL if isinstance(items[name], CameraSpec) else 1
        if needed > most:
            sample_rad = wavelength_m / (2 * items[name].pitch_m)  # type: ignore[attr-defined]
            raise InputError(
                f"optics.path: light meets {name!r} at up to {1e3 * needed * _SLACK * sample_rad:.3g} mrad, "
                f"and the emulator's grid there holds {1e3 * most * sample_rad:.3g} mrad. "
                "Check its pitch_m and the lenses and relays before it, or light less of the panel"
            )


def _steepest(
    route: list[Stop], truths: Mapping[str, Truth], axis: int, wavelength_m: float
) -> Iterator[tuple[str, float]]:
    """Each plane after the first, with the cycles per pixel of the steepest ray that lands on it."""
    spread = np.linspace(-1, 1, _RAYS)
    rays, radius_m, tilt_rad = None, math.inf, 0.0  # rays are [height or angle, ray]
    for name, item in route:
        if isinstance(item, Beam):
            radius_m, tilt_rad = _BEAM_RADIUS * item.waist_m, item.tilt_rad[axis]
        elif isinstance(item, Medium):  # what is too steep for its facet, the medium rejects as well
            rays = np.reshape(np.meshgrid(spread * item.width_m / 2, spread * item.na), (2, -1))
        elif isinstance(item, SlmSpec | DmdSpec | CameraSpec | Screen):
            shape = _lit_shape(item, truths[name]) if isinstance(item, SlmSpec | DmdSpec) else item.shape
            reach_m = shape[axis] * item.pitch_m / 2
            if rays is None:
                heights_m = np.linspace(-1, 1, _RAYS**2) * min(reach_m, radius_m)
                rays = np.stack([heights_m, np.full_like(heights_m, tilt_rad)])
            else:
                rays = rays[:, np.abs(rays[0]) <= reach_m]
                yield name, float(np.abs(rays[1]).max(initial=0)) * item.pitch_m / wavelength_m
            if isinstance(item, Screen):
                rays[1] = 0  # it may turn them any way, so only the later parts count
        elif isinstance(item, Iris) and rays is not None:
            rays = rays[:, np.abs(rays[0] - item.centre_m[axis]) <= item.diameter_m / 2]
        elif isinstance(item, Part) and rays is not None:
            rays = item.rays() @ rays
