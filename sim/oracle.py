"""The emulated bench's true answers, for tests and benchmarks to compare a measurement with."""

import numpy as np
import torch
from numpy.typing import NDArray

from devices.contracts import Region
from sim.emulators.base import flipped_axes
from sim.emulators.slm import SlmEmulator
from sim.path import Moment


def true_matrix(
    slm: SlmEmulator, camera: str, region: Region, inputs: NDArray[np.bool_], outputs: NDArray, time_s: float
) -> NDArray[np.complex64]:
    """The matrix [output, input] at one time, up to a factor, without crosstalk or noise.

    Args:
        inputs: Which of the equal squares that tile `region` of the panel are inputs.
        outputs: Which pixels of the camera's present window are outputs.
    """
    world, side = slm.world, region.height // len(inputs)
    sensor = world.devices[camera]
    number = np.zeros(slm.spec.shape, np.int32)
    number[region.slices] = np.kron(
        np.cumsum(inputs).reshape(inputs.shape) * inputs, np.ones((side, side), int)
    )
    lit = torch.as_tensor(
        np.flip(number[slm.lit.slices], flipped_axes(slm.truth)).copy(), device=world.device
    )
    backplane = torch.as_tensor(np.exp(1j * slm.aberration_rad), dtype=torch.complex64, device=world.device)
    columns = []
    for numbers in torch.arange(1, int(inputs.sum()) + 1).split(32):
        moments = [Moment(1.0, time_s, {slm.name: backplane * (lit == int(n))}) for n in numbers]
        for light in world.path(camera, sensor.grid).propagate(moments):
            field = np.tensordot(light.jones[:, 0], light.fields.cpu().numpy(), 1)
            columns.append(np.flip(field, flipped_axes(sensor.truth))[outputs])
    return np.stack(columns, axis=1).astype(np.complex64)
