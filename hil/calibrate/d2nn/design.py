"""The network that a bench file describes, before anything is measured."""

from itertools import pairwise
from typing import Any

from hil.benchfile import BenchFile
from hil.benchfile.scenarios.classify import ClassifyOptions
from hil.calibrate.d2nn.parts import check_parts
from hil_devices.codecs import GammaTable, plane_weights
from hil_devices.errors import InputError
from hil_devices.kinds.camera import CameraSpec
from hil_devices.kinds.dmd import DmdSpec
from hil_devices.kinds.slm import SlmSpec
from hil_models.d2nn import learning
from hil_models.d2nn.fast import FastPath
from hil_models.d2nn.network import BATCH, TOLERANCE, Network
from hil_models.d2nn.optics import Encoding, Optics
from hil_models.d2nn.readout import Readout
from hil_models.d2nn.slm_response import SlmResponse
from hil_models.learning.memory import FLOAT_BYTES, check_memory
from hil_sim.optics.grid import Grid

KEY = "scenarios.classify"
_FRAME_BLOCK = 256  # the most patterns and frames that the acquisition loop holds


def chain(file: BenchFile) -> list[str]:
    """The DMD, the SLMs and the camera, in the order in which light meets them."""
    cameras = file.names("camera")
    route = file.layout.route(cameras[0]) if cameras else []
    names = [name for name, item in route if isinstance(item, DmdSpec | SlmSpec | CameraSpec)]
    kinds = [file.devices[name].kind for name in names]
    if len(kinds) < 3 or kinds != ["dmd", *["slm"] * (len(kinds) - 2), "camera"]:
        raise InputError(
            f"a diffractive network needs a DMD, SLMs and a camera in that order, but the path of "
            f"{file.name!r} has {', '.join(kinds) or 'no camera'}; see the d2nn preset"
        )
    return names


def nominal_optics(file: BenchFile, options: ClassifyOptions) -> Optics:
    """Ideal optics, whose masks are point samples as in the simulation of Zheng et al."""
    names = chain(file)
    dmd, *slms, camera = names
    image = _window(file, dmd, "image_px", options.image_px)
    check_parts(file, camera, image)
    gaps_m = []
    for start, end in pairwise(names):
        (a, length_m), (c, _) = file.layout.rays(start, end)
        if (a, c) != (1, 0) or length_m <= 0:
            stops = list(dict(file.layout.route(end)))
            between = ", ".join(stops[stops.index(start) + 1 : -1]) or "nothing"
            raise InputError(
                f"optics.path: between {start!r} and {end!r} there must be a gap, and no lens or relay; "
                f"it has {between}"
            )
        gaps_m.append(float(length_m))
    specs: list[Any] = [file.devices[name].spec for name in slms]
    return Optics(
        file.wavelength_m,
        image,
        tuple(_window(file, name, "mask_px", options.mask_px) for name in slms),
        _window(file, camera, "camera_px", options.camera_px),
        tuple(gaps_m),
        tuple(SlmResponse(GammaTable.linear(spec.bits)) for spec in specs),
    )


def untrained(file: BenchFile, options: ClassifyOptions, classes: int) -> Network:
    optics = nominal_optics(file, options)
    plane_weights(options.levels, options.schedule)  # refuses levels that the schedule cannot show
    if options.image_px < options.image_side:
        raise InputError(f"{KEY}.image_px: must be at least image_side, {options.image_side}")
    window = optics.camera.shape
    readout = Readout.centred(
        classes, options.region_px, options.region_spacing_px, window, options.differential
    )
    if not readout.fits(window):
        raise InputError(
            f"{KEY}: {len(readout.corners)} regions of region_px = {options.region_px} at "
            f"region_spacing_px = {options.region_spacing_px} overlap, or do not fit in "
            f"camera_px = {options.camera_px}"
        )
    return Network(optics, Encoding(options.image_side, options.levels, options.schedule), readout)


def check_training_size(network: Network, options: ClassifyOptions, images: int) -> None:
    """Refuse a training that would not fit in memory. Only laying out the fast path tells its size."""
    parts, batch = (network.optics, network.encoding, network.readout), min(options.batch_size, images)
    needed = max(
        FastPath(*parts, learning.TOLERANCE).peak_bytes(batch, training=True),
        FastPath(*parts, TOLERANCE).peak_bytes(BATCH, training=False),
    )
    keys = ("batch_size", "levels", "image_side", "mask_px", "region_px")
    named = ", ".join(f"{key} = {getattr(options, key)}" for key in keys)
    check_memory(KEY, {f"the model's fields, for {named}": needed})


def check_frames_size(network: Network, options: ClassifyOptions, images: int) -> None:
    frames = 2 * (min(options.region_images, images) + _FRAME_BLOCK)  # joining the blocks copies them
    planes = _FRAME_BLOCK * len(network.encoding.weights())
    needs = {
        f"the frames of region_images = {options.region_images} at camera_px = {options.camera_px}": (
            frames * options.camera_px**2 * FLOAT_BYTES
        ),
        f"the planes of levels = {options.levels} at image_px = {options.image_px}": planes
        * options.image_px**2,
    }
    check_memory(KEY, needs)


def geometry(network: Network) -> dict[str, Any]:
    """Everything that masks depend on, to be stored with them."""
    optics, encoding, readout = network.optics, network.encoding, network.readout
    return {
        "wavelength_m": optics.wavelength_m,
        "gaps_m": [round(length_m, 9) for length_m in optics.gaps_m],
        "dmd_pitch_m": optics.dmd.pitch_m,
        "slm_pitches_m": [layer.pitch_m for layer in optics.layers],
        "camera_pitch_m": optics.camera.pitch_m,
        "image_side": encoding.side,
        "image_px": optics.dmd.shape[0],
        "levels": encoding.levels,
        "schedule": encoding.schedule,
        "mask_px": optics.layers[0].shape[0],
        "camera_px": optics.camera.shape[0],
        "differential": readout.differential,
        "region_px": readout.side_px,
        "region_corners": readout.corners,
    }


def _window(file: BenchFile, name: str, key: str, side: int) -> Grid:
    spec: Any = file.devices[name].spec
    binning = getattr(file.devices[name].setup, "binning", 1)
    if side > (room := min(spec.shape) // binning):
        raise InputError(f"{KEY}.{key}: {side} does not fit on {name}; up to {room} is allowed")
    return Grid((side, side), spec.pitch_m * binning, pixelated=isinstance(spec, DmdSpec))
