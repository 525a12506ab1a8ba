"""The first, coarse look at a diffractive bench, with lenses written on its SLMs.

The gaps come from the method of Zheng et al.: each set of lenses that images the DMD on the camera gives one
thin-lens equation, and three sets give the three gaps.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from hil.bench.patterns import Pattern, Step
from hil.calibrate.d2nn.rig import Mount, Rig
from hil_devices.errors import BenchError
from hil_models.d2nn.lenses import imaging_settings, lens_phase, solve_gaps, system
from hil_models.d2nn.optics import Optics

_MAX_SCAN_STEPS = 12
_THROW = 0.2
"""How far spots are moved, as a share of the camera's window."""
_DIRECTIONS = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])
_SCAN_FILL = 0.4  # of the camera's full scale: low, since the dot brightens as it comes into focus
_SPOT_FILL = 0.7
_BEAM_FRESNEL_SCALES = 1.5  # a beam much narrower than sqrt(wavelength × distance) spreads on its way
_MOST_DISTORTION = 0.4  # how far a spot's moves may be from a pure rotation or reflection


def measure_gaps(rig: Rig, optics: Optics) -> tuple[Optics, list[NDArray]]:
    """Scan lenses until a dot on the DMD is sharpest. Returns the gaps that follow, and the powers."""
    sharpest = [_focus(rig, optics, *setting) for setting in imaging_settings(optics.gaps_m)]
    sizes = [math.sqrt(abs(np.linalg.det(_image_moves(rig, optics, powers)))) for powers in sharpest]
    return replace(optics, gaps_m=solve_gaps(sharpest, optics.gaps_m, sizes)), sharpest


def register(rig: Rig, optics: Optics) -> tuple[Rig, Optics]:
    """Turn every window the DMD's way up, and move it onto the axis that leaves the middle of the DMD's."""
    layers, pitch_m = len(optics.layers), optics.camera.pitch_m
    imaging = [powers for _, powers in imaging_settings(optics.gaps_m)[:layers]]
    to_camera_m = np.cumsum(optics.gaps_m[::-1])[::-1][1:]
    focusing = list(np.diag(1 / to_camera_m))
    throw_m = _THROW * optics.camera.shape[0] * pitch_m

    # Move a dot on the DMD: its image shows how the camera lies.
    moves = _image_moves(rig, optics, imaging[-1]) / system(optics.gaps_m, imaging[-1])[0, 0]
    camera, camera_rad = _orient(rig.camera, moves)
    rig = replace(rig, camera=camera)

    # Move a lens on each SLM: the focus of a collimated beam moves with it.
    slms, turns_rad, foci = [], [], []
    for slm, powers in zip(rig.slms, focusing, strict=True):
        spots = _spots(rig, [_beam(rig, optics, powers, throw_m * way) for way in _DIRECTIONS])
        mount, turn_rad = _orient(slm, (spots[:2] - spots[2:]) / 2 * pitch_m / throw_m)
        slms.append(mount)
        turns_rad.append(turn_rad + camera_rad)
        foci.append(spots.mean(0))
    rig = replace(rig, slms=tuple(slms))

    # A decentred lens deflects the beam by its offset times its power. So the spots' positions are linear
    # in the devices' offsets, which least squares then gives.
    images = [_spots(rig, [_dot(rig, optics, powers)])[0] for powers in imaging]
    levers = [[*(powers * to_camera_m), -1] for powers in focusing + imaging]
    offsets_m = np.linalg.lstsq(levers, np.array(foci + images) * pitch_m)[0]

    # Each window moves by the whole pixels of its offset, and the model keeps the rest.
    mounts, grids = [], []
    for mount, grid, offset_m, turn_rad in zip(
        rig.aligned, optics.aligned, offsets_m, (*turns_rad, camera_rad), strict=True
    ):
        shift_px = -np.rint(offset_m / grid.pitch_m)
        row, column = (offset_m + shift_px * grid.pitch_m).tolist()
        mounts.append(mount.moved(shift_px))
        grids.append(replace(grid, centre_m=(row, column), rotation_rad=turn_rad))
    return rig.realigned(mounts), optics.realigned(grids)


def _focus(rig: Rig, optics: Optics, layer: int, powers: NDArray) -> NDArray:
    """Scan one layer's lens from `powers`, and return the powers at which the dot is sharpest."""
    half_width_m = optics.layers[layer].shape[0] * optics.layers[layer].pitch_m / 2
    stride = (
        np.eye(len(powers))[layer] * optics.wavelength_m / half_width_m**2 / 2
    )  # a quarter wave of defocus
    rig.expose_for([_dot(rig, optics, powers + step * stride) for step in (-3, 0, 3)], _SCAN_FILL)
    sharpness: dict[int, float] = {}
    best = 0
    while steps := [step for step in range(best - 2, best + 3) if step not in sharpness]:
        if abs(best) > _MAX_SCAN_STEPS:
            raise BenchError(
                f"{rig.slms[layer].name}: no lens near f = {1 / powers[layer]:.4g} m images the DMD; "
                "check the gaps' length_m, and that the beam meets the middle of each panel"
            )
        frames = np.concatenate(
            list(rig.frames([_dot(rig, optics, powers + step * stride) for step in steps]))
        )
        sharpness |= {
            step: math.log(np.sum(_peak(frame) ** 2)) for step, frame in zip(steps, frames, strict=True)
        }
        best = max(sharpness, key=sharpness.__getitem__)
    # The vertex of a parabola through the best step and its two neighbours.
    before, peak, after = (sharpness[best + step] for step in (-1, 0, 1))
    return powers + (best + (before - after) / (2 * (before - 2 * peak + after))) * stride


def _image_moves(rig: Rig, optics: Optics, powers: NDArray) -> NDArray:
    """How far a dot's image moves as the dot does, [camera axis, DMD axis]."""
    dmd, camera = optics.dmd, optics.camera
    throw_m = _THROW * camera.shape[0] * camera.pitch_m / abs(system(optics.gaps_m, powers)[0, 0])
    stride = max(1, min(round(throw_m / dmd.pitch_m), dmd.shape[0] // 3))
    spots = _spots(rig, [_dot(rig, optics, powers, stride * way) for way in _DIRECTIONS])
    return (spots[:2] - spots[2:]).T * camera.pitch_m / (2 * stride * dmd.pitch_m)


def _lenses(rig: Rig, optics: Optics, powers: NDArray, centre_m: NDArray) -> list[Pattern]:
    radii = [replace(grid, centre_m=(-centre_m[0], -centre_m[1])).radius() for grid in optics.layers]
    phases = [
        lens_phase(radius, power, optics.wavelength_m) for radius, power in zip(radii, powers, strict=True)
    ]
    return rig.masks([panel.gamma.encode(phase) for panel, phase in zip(optics.panels, phases, strict=True)])


def _square(rig: Rig, optics: Optics, side_m: float, shift_px: NDArray) -> list[Pattern]:
    count = optics.dmd.shape[0]
    half = max(1.0, side_m / optics.dmd.pitch_m / 2)
    rows, columns = np.abs(np.arange(count) - (count - 1) / 2 - shift_px[:, None]) <= half
    return [rig.mirrors((rows[:, None] & columns)[None])]


def _dot(rig: Rig, optics: Optics, powers: NDArray, shift_px: NDArray | None = None) -> Step:
    """The largest dot whose light still fills the first lens."""
    first = int(np.flatnonzero(powers)[0])
    aperture_m = optics.layers[first].shape[0] * optics.layers[first].pitch_m
    side_m = optics.wavelength_m * sum(optics.gaps_m[: first + 1]) / aperture_m
    dot = _square(rig, optics, side_m, np.zeros(2) if shift_px is None else shift_px)
    return dot + _lenses(rig, optics, powers, np.zeros(2))


def _beam(rig: Rig, optics: Optics, powers: NDArray, lens_centre_m: NDArray) -> Step:
    """A beam just wide enough to stay collimated along the bench."""
    side_m = _BEAM_FRESNEL_SCALES * math.sqrt(optics.wavelength_m * sum(optics.gaps_m))
    return _square(rig, optics, side_m, np.zeros(2)) + _lenses(rig, optics, powers, lens_centre_m)


def _peak(frame: NDArray) -> NDArray:
    """What stands above a quarter of the frame's peak, so that noise and stray light do not count."""
    smooth = ndimage.gaussian_filter(frame.astype(float), 1.0)
    return (smooth - smooth.max() / 4).clip(0)


def _spots(rig: Rig, steps: Sequence[Step]) -> NDArray:
    """Where each step's light lands, in pixels from the middle of the camera's window."""
    rig.expose_for(steps[:1], _SPOT_FILL)
    frames = np.concatenate(list(rig.frames(steps)))
    return np.array([ndimage.center_of_mass(_peak(frame)) for frame in frames]) - (frames.shape[1] - 1) / 2


def _orient(mount: Mount, moves: NDArray) -> tuple[Mount, float]:
    """Split `moves` [device axis, model axis] into the mount's flips and swap, and a small angle left."""
    if np.abs(moves @ moves.T - np.eye(2)).max() > _MOST_DISTORTION:
        raise BenchError(
            f"{mount.name}: a spot does not move as the bench file predicts; check the pitches, "
            "the gaps' length_m, and that patterns reach every panel unscaled"
        )
    transposed = bool(abs(moves[0, 1]) > abs(moves[0, 0]))
    moves = moves[::-1] if transposed else moves
    signs = np.sign(moves.diagonal())
    moves = moves * signs[:, None]
    flipped = tuple(axis for axis in (-2, -1) if signs[axis] < 0)
    return replace(mount, transposed=transposed, flipped=flipped), math.atan2(
        moves[1, 0] - moves[0, 1], moves.trace()
    )
