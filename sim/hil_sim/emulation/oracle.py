"""The emulated bench's true answers, for tests and benchmarks to compare a measurement with."""

from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray

from hil_devices.contracts import Region
from hil_sim.emulation.emulators.base import flipped_axes
from hil_sim.emulation.emulators.camera import CameraEmulator
from hil_sim.emulation.emulators.panel import Panel
from hil_sim.emulation.emulators.slm import SlmEmulator
from hil_sim.emulation.path import Moment
from hil_sim.emulation.world import World


def true_matrix(
    slm: SlmEmulator, camera: str, region: Region, inputs: NDArray[np.bool_], outputs: NDArray, time_s: float
) -> NDArray[np.complex64]:
    """The matrix [output, input] at one time, up to a factor, without crosstalk or noise.

    Args:
        inputs: Which of the equal squares that tile `region` of the panel are inputs.
        outputs: Which pixels of the camera's present window are outputs.
    """
    world, side = cast(World, slm.world), region.height // len(inputs)
    sensor = world.devices[camera]
    number = np.zeros(slm.spec.shape, np.int32)
    number[region.slices] = np.kron(
        np.cumsum(inputs).reshape(inputs.shape) * inputs, np.ones((side, side), int)
    )
    lit = torch.as_tensor(
        np.flip(number[slm.lit.slices], flipped_axes(slm.truth)).copy(), device=world.compute
    )
    backplane = torch.as_tensor(np.exp(1j * slm.aberration_rad), dtype=torch.complex64, device=world.compute)
    columns = []
    for numbers in torch.arange(1, int(inputs.sum()) + 1).split(32):
        moments = [Moment(1.0, time_s, {slm.name: backplane * (lit == int(n))}) for n in numbers]
        for light in world.path(camera, sensor.grid).propagate(moments):
            field = np.tensordot(light.jones[:, 0], light.fields.cpu().numpy(), 1)
            columns.append(np.flip(field, flipped_axes(sensor.truth))[outputs])
    return np.stack(columns, axis=1).astype(np.complex64)


def true_power_w(camera: CameraEmulator) -> NDArray[np.float32]:
    """The light that now falls on each sample of a camera's window, without noise or rounding."""
    now_s = camera.world.clock.now()
    with torch.inference_mode():
        return next(cast(World, camera.world).path(camera.name, camera.grid).powers([(now_s, now_s + 1e-3)]))


def best_focus_share(panel: Panel, camera: CameraEmulator, fields: int) -> NDArray[np.float64]:
    """The largest share of the window's power that any field on `panel` could put on each sample.

    It is Σ|ψ|² over an orthonormal basis ψ of the light that can arrive, found from random fields.

    Args:
        fields: How many of those to send: more than the medium has modes.
    """
    world, rng = cast(World, panel.world), np.random.default_rng(0)
    path, arrivals = world.path(camera.name, camera.grid), []
    for _ in range(fields):
        field = np.exp(2j * np.pi * rng.random(panel.lit.shape)).astype(np.complex64)
        (light,) = path.propagate(
            [Moment(1.0, 0.0, {panel.name: torch.as_tensor(field, device=world.compute)})]
        )
        arrivals.append(np.tensordot(light.jones[:, 0], light.fields.cpu().numpy(), 1).ravel())
    _, values, basis = np.linalg.svd(arrivals, full_matrices=False)
    return (np.abs(basis[values > 1e-3 * values[0]]) ** 2).sum(axis=0, dtype=float).reshape(camera.grid.shape)
