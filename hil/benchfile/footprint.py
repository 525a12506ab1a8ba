"""How large a medium's light is on the panel and on a camera, by the bench file's nominal figures.

They are where calibration starts, and what a stored calibration is told apart by. No score rests on them.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from hil.benchfile.tables import BenchFile
from hil_devices.errors import InputError
from hil_models.twin.path import NominalPath
from hil_sim.layout.parts import Beam, Medium

MAX_INPUTS = 8192
MAX_SAMPLES = 2**30
"""Intensities that phase retrieval may hold."""
LEE_CARRIER = 3
"""The least carrier, in bandwidths, that keeps a Lee hologram's other orders out of the medium."""
_STRAIGHT_CARRIER = 0.5  # in bandwidths: with less, the medium takes the light of flat mirrors
_ROUGH_INPUTS, _ROUGH_INPUT_PX = 16, 8  # with no medium: the fewest across the panel, and the widest
_MOST_DEFOCUS_WAVES = 8  # at the panel's edge; further out of focus, a zero order is no longer a spot
_ZERO = 1e-6  # an element of a ray matrix below this is taken as 0


@dataclass(frozen=True)
class Footprint:
    """A medium's light on one device, in its pixels."""

    diameter_px: float
    bandwidth: float
    """The highest spatial frequency of the field, in cycles per pixel."""


def is_diffractive(file: BenchFile) -> bool:
    """Whether a DMD lights some SLMs through free space."""
    return bool(file.names("dmd") and file.names("slm")) and not file.parts_of(Medium)


def is_far_field(file: BenchFile) -> bool:
    return far_field_lacks(file) is None


def far_field_lacks(file: BenchFile) -> str | None:
    """A far field is one SLM, a camera in or near its Fourier plane, and only parts that the model has."""
    if not file.names("slm") or not file.names("camera"):
        return "an SLM and a camera"
    ends = file.name_of("slm"), file.name_of("camera")
    try:
        path = nominal_path(file)
    except InputError as error:
        return f"a path that the model can hold: {error}"
    if not file.layout.rays(*ends)[1, 0] or abs(path.defocus_waves) > _MOST_DEFOCUS_WAVES:
        return f"a lens that puts {ends[1]} in or near a Fourier plane of {ends[0]}"
    return None


def nominal_path(file: BenchFile) -> NominalPath:
    """From the SLM to the camera, in its pixels as it bins them."""
    path = NominalPath.of(file.layout, file.name_of("slm"), camera := file.name_of("camera"))
    return replace(path, px_per_cycle=path.px_per_cycle / file.devices[camera].setup.binning)


def link_ends(file: BenchFile) -> tuple[str, str]:
    """The panel and the camera of a link."""
    if is_far_field(file):
        raise InputError(
            f"this scenario needs a medium that scrambles the light, and {file.name!r} is a far-field bench, "
            "which needs no matrix: `spots` makes foci on it, and `project` makes shapes"
        )
    panels = file.names("slm") or file.names("dmd")
    if not panels or is_diffractive(file):
        count = len(file.names("slm") + file.names("dmd"))
        raise InputError(
            f"this scenario needs one SLM or DMD before the camera, and {file.name!r} has {count}"
        )
    file.layout.rays(panels[0], camera := file.name_of("camera"))  # refuses them in the wrong order
    return panels[0], camera


def the_medium(file: BenchFile) -> tuple[str, Medium] | None:
    """The bench's fibre or scatterer, if it names just one."""
    media = file.parts_of(Medium)
    return next(iter(media.items())) if len(media) == 1 else None


def holds_light(file: BenchFile) -> bool:
    """Whether the medium has an edge, as a fibre does, so that the camera must see all of its light."""
    return any(medium.holds_light for medium in file.parts_of(Medium).values())


def footprint(file: BenchFile, device: str) -> Footprint:
    """For a panel, what can enter the medium; for a camera, what leaves it.

    Its width and acceptance angle are carried to the device by the ray-transfer (ABCD) matrix. For a
    panel the light is traced backwards, which swaps A and D.
    """
    if not (found := the_medium(file)):
        raise InputError(f"{file.name!r} does not have just one fibre or scatterer under [optics]")
    name, medium = found
    pitch_m = _pixel_m(file, device)
    if file.devices[device].kind == "camera":
        (a, b), (c, d) = abs(file.layout.rays(name, device))
    else:
        (d, b), (c, a) = abs(file.layout.rays(device, name))
    diameter_m = a * medium.width_m + b * 2 * medium.na
    angle_rad = c * medium.width_m / 2 + d * medium.na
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
    start, first = link_ends(file)
    for camera in file.names("camera")[1:]:
        last = (the_medium(file) or [start])[0]
        if not any({last, camera} <= dict(route).keys() for route in file.layout.routes()):
            continue
        (a, b), (c, _) = file.layout.rays(last, camera) @ np.linalg.inv(file.layout.rays(last, first))
        if abs(b) > _ZERO and abs(c) < _ZERO:  # a gap from the first camera's plane, and no lens
            return DefocusedPlane(camera, b / a, _pixel_m(file, camera) / abs(a), _pixel_m(file, first))
    return None


def _pixel_m(file: BenchFile, device: str) -> float:
    entry = file.devices[device]
    return entry.spec.pitch_m * getattr(entry.setup, "binning", 1)


def carrier(file: BenchFile, panel: str) -> tuple[float, float]:
    """The grating that turns a tilted beam onto the axis: cycles a pixel, along the rows and the columns."""
    rows, columns = next((beam.tilt_rad for beam in file.parts_of(Beam).values()), (0.0, 0.0))
    cycles_per_rad = file.devices[panel].spec.pitch_m / file.wavelength_m
    return 0.0 - rows * cycles_per_rad, 0.0 - columns * cycles_per_rad


def is_binary(file: BenchFile) -> bool:
    """Whether a link's panel is a DMD in a straight beam, which can only turn its inputs on and off."""
    panel, _ = link_ends(file)
    bandwidth = 0.5 / input_px(file, panel)
    return (
        file.devices[panel].kind == "dmd"
        and math.hypot(*carrier(file, panel)) <= _STRAIGHT_CARRIER * bandwidth
    )


def has_ideal_spot(file: BenchFile) -> bool:
    """Whether a focus could hold all of the light, and the camera sees all of it."""
    return holds_light(file) and not (file.names("dmd") and is_binary(file))


def output_stride(bandwidth: float) -> int:
    """Pixels between two outputs: three samples to the field's shortest period."""
    return max(1, int(1 / (3 * bandwidth)))


def input_px(file: BenchFile, panel: str) -> int:
    """The side of one input, in panel pixels."""
    shortest_px = min(file.devices[panel].spec.shape)
    if not the_medium(file):
        return file.calibration.input_px or int(np.clip(shortest_px // _ROUGH_INPUTS, 1, _ROUGH_INPUT_PX))
    light = footprint(file, panel)
    side = file.calibration.input_px or max(1, round(0.5 / light.bandwidth))
    if not holds_light(file):  # the panel and the beam may then be what limits the light
        return min(side, max(1, shortest_px // 4))
    count = math.pi / 4 * (light.diameter_px / side) ** 2
    if not 4 <= count <= MAX_INPUTS:
        raise InputError(
            f"calibration.input_px: {side} pixels give {count:.0f} inputs across the fibre; "
            f"4 to {MAX_INPUTS} are allowed"
        )
    if light.diameter_px + 2 * side > shortest_px:
        raise InputError(
            f"optics: the fibre takes light from {light.diameter_px:.0f} pixels, more than {panel} has; "
            "check its core_diameter_m and the magnification before it"
        )
    return side
