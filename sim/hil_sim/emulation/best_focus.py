"""The best foci that an emulated bench allows, found from its truth, to judge those of a measured matrix."""

import math
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import avg_pool2d, conv2d, pad

from hil_devices.contracts import Codes, Region
from hil_sim.emulation.emulators.base import flipped_axes
from hil_sim.emulation.emulators.camera import CameraEmulator
from hil_sim.emulation.emulators.slm import SlmEmulator
from hil_sim.emulation.path import Moment
from hil_sim.emulation.physics.crosstalk import shaped_kernel
from hil_sim.emulation.physics.liquid_crystal import amplitudes
from hil_sim.emulation.world import World

_CELL_PX = 4  # the true matrix has a column for each square of this side
_STEPS, _RATE_RAD = 150, 0.15


class TrueFoci:
    """Frames without noise or flicker, of the camera's present window, for a laser of one watt."""

    def __init__(self, slm: SlmEmulator, camera: CameraEmulator) -> None:
        self._slm, self._camera = slm, camera
        self._backplane = torch.tensor(np.exp(1j * slm.aberration_rad), dtype=torch.complex64)
        self._kernel = torch.tensor(shaped_kernel(slm.truth), dtype=torch.float32).flip(0, 1)

    def of_codes(self, codes: Codes, region: Region) -> NDArray:
        phases = self._slm.response[self._slm._lit_part(codes, region)]
        return self._frames(torch.tensor(phases)[None])[0]

    def best(self, points: NDArray, input_px: int, by_share: bool) -> NDArray:
        """For each point (row, column), the frame of the best pattern of flat squares on the lit pixels.

        It is optimised through the true matrix, crosstalk, stroke and unmodulated light: for the point's
        share of the window's light, or else for its power.
        """
        height, width = self._slm.lit.shape
        cells = torch.arange(math.ceil(height / _CELL_PX) * math.ceil(width / _CELL_PX))
        owners = _enlarged(cells.reshape(math.ceil(height / _CELL_PX), -1), _CELL_PX)[:height, :width]
        matrix = torch.cat([self._fields(owners == some[:, None, None]) for some in cells.split(64)])
        targets = torch.tensor(np.ravel_multi_index(tuple(points.T), matrix.shape[1:]))
        matrix, stroke_rad = matrix.flatten(1), float(self._slm.response[-1] - self._slm.response[0])
        rows = matrix[:, targets].T.reshape(len(points), math.ceil(height / _CELL_PX), -1)
        rows = _pooled(_enlarged(rows, _CELL_PX)[:, :height, :width], input_px)
        plain = rows.sum(dim=(1, 2), keepdim=True).angle()  # where the unmodulated light points
        phases = (plain - rows.angle()).requires_grad_()

        def shown() -> Tensor:
            turned = (phases * math.copysign(1, stroke_rad) % (2 * math.pi)).clamp(max=abs(stroke_rad))
            return _enlarged(turned * math.copysign(1, stroke_rad), input_px)[:, :height, :width]

        optimiser = torch.optim.Adam([phases], _RATE_RAD, eps=1e-12)
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, _STEPS)
        for _ in range(_STEPS):
            power = (_pooled(self._transmission(shown()), _CELL_PX).flatten(1) @ matrix).abs().square()
            peaks = power[torch.arange(len(points)), targets]
            optimiser.zero_grad()
            (by_share * power.sum(dim=1).log() - peaks.log()).sum().backward()
            optimiser.step()
            schedule.step()
        return self._frames(shown().detach())

    def _transmission(self, phases: Tensor) -> Tensor:
        reach = len(self._kernel) // 2
        blurred = conv2d(pad(phases[:, None], (reach,) * 4, "replicate"), self._kernel[None, None])[:, 0]
        # The kernel gives the gradients, and the emulator's own crosstalk the values.
        true = torch.tensor(np.stack([self._slm._blur(each) for each in phases.detach().numpy()]))
        blurred = blurred + (true - blurred).detach()
        modulated, plain = amplitudes(self._slm.truth.unmodulated, self._slm.spec.fill_factor)
        return torch.complex(modulated * blurred.cos() + plain, modulated * blurred.sin())

    def _frames(self, phases: Tensor) -> NDArray:
        return self._fields(self._transmission(phases)).abs().square().numpy()

    def _fields(self, transmissions: Tensor) -> Tensor:
        slm, camera = self._slm, self._camera
        world = cast(World, slm.world)
        moments = [
            Moment(1.0, world.clock.now(), {slm.name: self._backplane * each}) for each in transmissions
        ]
        fields = torch.stack(
            [
                torch.tensordot(torch.tensor(light.jones[:, 0], dtype=torch.complex64), light.fields, 1)
                for light in world.path(camera.name, camera.grid).propagate(moments)
            ]
        )
        if fields.shape[1:] != camera.region.shape:
            raise ValueError("the true foci need one field sample for each of the camera's pixels")
        return fields.flip([1 + axis for axis in flipped_axes(camera.truth)])


def _enlarged(cells: Tensor, side_px: int) -> Tensor:
    return cells.repeat_interleave(side_px, -1).repeat_interleave(side_px, -2)


def _pooled(fields: Tensor, side_px: int) -> Tensor:
    parts = (avg_pool2d(part, side_px, ceil_mode=True) for part in (fields.real, fields.imag))
    return torch.complex(*parts)
