"""How large a fibre's light is on the panel and on a camera, by the bench file's nominal figures."""

import math
from dataclasses import dataclass

import numpy as np

from hil.benchfile import BenchFile
from hil_devices.errors import InputError
from hil_sim.layout.parts import Fibre

MAX_INPUTS = 8192
_ZERO = 1e-6  # an element of a ray matrix below this is taken as 0


@dataclass(frozen=True)
class Footprint:
    """The guided light on one device, in its pixels."""

    diameter_px: float
    bandwidth: float
    """The highest spatial frequency of the field, in cycles per pixel."""


def the_fibre(file: BenchFile) -> tuple[str, Fibre]:
    fibres = file.parts_of(Fibre)
    if len(fibres) != 1:
        raise InputError(f"this scenario needs one fibre under [optics], and {file.name!r} has {len(fibres)}")
    return next(iter(fibres.items()))


def footprint(file: BenchFile, device: str) -> Footprint:
    """For a panel, what can enter the fibre; for a camera, what leaves it.

    The core's width and acceptance angle are carried to the device by the ray-transfer (ABCD) matrix. For a
    panel the light is traced backwards, which swaps A and D.
    """
    name, fibre = the_fibre(file)
    pitch_m = _pixel_m(file, device)
    if file.devices[device].kind == "camera":
        (a, b), (c, d) = abs(file.layout.rays(name, device))
    else:
        (d, b), (c, a) = abs(file.layout.rays(device, name))
    diameter_m = a * fibre.core_diameter_m + b * 2 * fibre.na
    angle_rad = c * fibre.core_diameter_m / 2 + d * fibre.na
    return Footprint(diameter_m / pitch_m, angle_rad * pitch_m / file.wavelength_m)


@dataclass(frozen=True)
class DefocusedPlane:
    """A second camera, with its lengths referred to the first camera's space."""

    camera: str
    defocus_m: float
    pixel_m: float
    first_pixel_m: float


def second_plane(file: BenchFile) -> DefocusedPlane | None:
    """The first other camera that sees the same image as the main one, out of focus."""
    fibre, _ = the_fibre(file)
    first, *others = file.names("camera")
    for camera in others:
        if not any({fibre, camera} <= dict(route).keys() for route in file.layout.routes()):
            continue
        (a, b), (c, _) = file.layout.rays(fibre, camera) @ np.linalg.inv(file.layout.rays(fibre, first))
        if abs(b) > _ZERO and abs(c) < _ZERO:  # a gap from the first camera's plane, and no lens
            return DefocusedPlane(camera, b / a, _pixel_m(file, camera) / abs(a), _pixel_m(file, first))
    return None


def _pixel_m(file: BenchFile, device: str) -> float:
    entry = file.devices[device]
    return entry.spec.pitch_m * getattr(entry.setup, "binning", 1)


def output_stride(light: Footprint) -> int:
    """Pixels between two outputs: three samples to the field's shortest period."""
    return max(1, int(1 / (3 * light.bandwidth)))


def input_px(file: BenchFile, panel: str) -> int:
    """The side of one input, in panel pixels."""
    light = footprint(file, panel)
    side = file.calibration.input_px or max(1, round(0.5 / light.bandwidth))
    count = math.pi / 4 * (light.diameter_px / side) ** 2
    if not 4 <= count <= MAX_INPUTS:
        raise InputError(
            f"calibration.input_px: {side} pixels give {count:.0f} inputs across the fibre; "
            f"4 to {MAX_INPUTS} are allowed"
        )
    if light.diameter_px + 2 * side > min(file.devices[panel].spec.shape):
        raise InputError(
            f"optics: the fibre takes light from {light.diameter_px:.0f} pixels, more than {panel} has; "
            "check its core_diameter_m and the magnification before it"
        )
    return side
