"""What a bench file may describe, but the emulators would get wrong or could not hold. Each is refused."""

import math
from collections.abc import Mapping

import numpy as np

from hil_devices.errors import InputError
from hil_devices.kinds.camera import CameraSpec
from hil_devices.kinds.dmd import DmdSpec
from hil_devices.kinds.kind import kind_of
from hil_devices.kinds.slm import SlmSpec
from hil_devices.settings import Spec
from hil_sim.emulation.medium import facet_grid
from hil_sim.emulation.reference_arm import check_arm
from hil_sim.emulation.sampling import check_angles
from hil_sim.emulation.truth import CameraTruth, Truth
from hil_sim.layout.parts import Beam, Iris, Medium, Part, Reference, Screen
from hil_sim.layout.routes import Layout, Stop, bends
from hil_sim.optics.light import check_waist
from hil_sim.optics.sizes import MAX_EMULATED_MODES, check_plane

_PLANES = SlmSpec | DmdSpec | Screen | Medium
_MATRIX_KEYS = {
    "matrix_key", "matrix_index", "matrix_scale", "modes",
    "input_shape", "output_shape", "input_pitch_m", "output_pitch_m",
}  # fmt: skip


def check_emulable(layout: Layout, truths: Mapping[str, Truth]) -> None:
    """`layout` has the true figures."""
    for name, part in layout.parts.items():
        _check_part(name, part, layout.wavelength_m)
    for name, spec in layout.specs.items():
        _check_device(name, spec, truths[name])
    for route in layout.routes():
        _check_start(route, layout.wavelength_m)
        _check_arm(route, truths)
        check_angles(route, truths, layout.wavelength_m)
    for name in (name for name, part in layout.parts.items() if isinstance(part, Reference)):
        _check_arms_cameras(name, layout)


def _check_part(name: str, part: Part, wavelength_m: float) -> None:
    key = f"optics.{name}"
    rays, jones = np.asarray(part.rays()), np.asarray(part.jones())
    if rays.shape != (2, 2) or jones.shape != (2, 2) or not np.isfinite([rays, jones]).all():
        raise InputError(f"{key}: `rays` and `jones` must each give a 2×2 matrix of finite numbers")
    if not math.isclose(determinant := np.linalg.det(rays), 1, rel_tol=1e-3):
        raise InputError(f"{key}: in air, the determinant of `rays` is 1, not {determinant:g}")
    if isinstance(part, Screen | Medium | Beam | Reference):
        if bends(part) or not np.array_equal(jones, np.eye(2)) or type(part).as_built is not Part.as_built:
            raise InputError(
                f"{key}: the emulator takes no `rays`, `jones` or `as_built` from a screen, medium, beam or "
                "reference; put those in a hil.Part beside it"
            )
    elif callable(getattr(part, "transmission", None)):
        raise InputError(f"{key}: only a subclass of hil.Screen has its `transmission` emulated")
    if isinstance(part, Screen):
        check_plane(f"{key}.shape", part.shape)
    if isinstance(part, Medium) and not part.emulator.matrix:
        given = part.emulator.model_dump(include=_MATRIX_KEYS, exclude_defaults=True)
        if given:
            raise InputError(
                f"{key}.emulator.{min(given)}: it describes a measured matrix; give `matrix` too"
            )
        if (estimate := part.v_number(wavelength_m) ** 2 / 4) > MAX_EMULATED_MODES:
            raise InputError(
                f"{key}: a width of {part.width_m:g} m and its na give about {estimate:,.0f} modes; "
                f"up to {MAX_EMULATED_MODES:,} can be emulated"
            )


def _check_device(name: str, spec: Spec, truth: Truth) -> None:
    key = f"devices.{name}.emulator"
    if isinstance(spec, CameraSpec) and isinstance(truth, CameraTruth) and truth.black_dn >= 2**spec.bits - 1:
        raise InputError(f"{key}.black_dn: must be less than the top count, {2**spec.bits - 1}")


def _check_start(route: list[Stop], wavelength_m: float) -> None:
    """The light starts on the first plane, so its samples must hold the beam."""
    beams: list[tuple[str, Beam]] = []
    for name, item in route:
        if isinstance(item, _PLANES):
            for beam_name, beam in beams:
                _check_beam(f"optics.{beam_name}", beam, name, _pitch_m(item, wavelength_m), wavelength_m)
            return
        if isinstance(item, CameraSpec):  # it sees the beam's profile, and no tilt
            for beam_name, beam in beams:
                check_waist(f"optics.{beam_name}", beam.waist_m, name, item.pitch_m)
        if isinstance(item, Beam):
            beams.append((name, item))
        if len(beams) > 1:
            raise InputError(f"optics.path: the emulator takes one beam, and {name!r} is a second")
        if isinstance(item, Iris) or (isinstance(item, Part) and bends(item)):
            raise InputError(f"optics.path: the path starts at the first panel, so {name!r} must follow it")


def _pitch_m(plane: SlmSpec | DmdSpec | Screen | Medium, wavelength_m: float) -> float:
    if isinstance(plane, Medium):
        return plane.emulator.input_pitch_m or facet_grid(plane, wavelength_m).pitch_m
    return plane.pitch_m


def _check_beam(key: str, beam: Beam, plane: str, pitch_m: float, wavelength_m: float) -> None:
    check_waist(key, beam.waist_m, plane, pitch_m)
    tilt_rad, held_rad = max(map(abs, beam.tilt_rad)), wavelength_m / (2 * pitch_m)
    if tilt_rad >= held_rad:
        raise InputError(
            f"{key}.tilt_rad: {1e3 * tilt_rad:.3g} mrad cannot be emulated; the {1e6 * pitch_m:.3g} µm "
            f"grid of {plane!r} holds less than {1e3 * held_rad:.3g} mrad"
        )


def _check_arm(route: list[Stop], truths: Mapping[str, Truth]) -> None:
    """An arm is described as a camera sees it, so only what leaves its shape alone may come between."""
    start = next((index for index, (_, item) in enumerate(route) if isinstance(item, Reference)), None)
    if start is None:
        return
    (arm_name, arm), *later = route[start:]
    for name, item in later:
        reshapes = isinstance(item, Part) and bends(item)
        # A sensor with no pixels would have to sum the fringes, which only a camera's grid can show.
        is_blind = not isinstance(item, Part | CameraSpec) and kind_of(item).ends_path
        if reshapes or is_blind or isinstance(item, _PLANES | Iris | Reference):
            raise InputError(
                f"optics.path: {name!r} cannot be emulated after the reference arm {arm_name!r} joins. "
                "Only filters, splitters, polarisers, wave plates, shutters and cameras can"
            )
        if isinstance(item, CameraSpec) and isinstance(arm, Reference):
            samples = getattr(truths[name], "samples_per_pixel", None) or 1
            check_arm(arm_name, arm, name, item.pitch_m, item.pitch_m / samples)


def _check_arms_cameras(arm: str, layout: Layout) -> None:
    ends = [route[-1] for route in layout.routes() if arm in dict(route)]
    pitches = {name: item.pitch_m for name, item in ends if isinstance(item, CameraSpec)}
    if len(set(pitches.values())) > 1:
        raise InputError(
            f"optics.{arm}: its carrier is given per pixel, so the cameras that it reaches "
            f"({', '.join(pitches)}) can be emulated only if they have one pitch_m"
        )
