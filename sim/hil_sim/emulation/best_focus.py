"""The best foci that an emulated bench allows, found from its truth, to judge those of a measured matrix."""

import math
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import avg_pool2d, pad

from hil_devices.contracts import Codes, Region
from hil_sim.emulation.emulators.base import flipped_axes
from hil_sim.emulation.emulators.camera import CameraEmulator
from hil_sim.emulation.emulators.slm import SlmEmulator
from hil_sim.emulation.path import Moment
from hil_sim.emulation.physics.liquid_crystal import amplitudes
from hil_sim.emulation.world import World

_CELL_PX = 4  # the true matrix has a column for each square of this side
_BLOCK_PX, _FAINTEST = 12, 1e-3  # blocks whose light is fainter, against the brightest's, stay flat
_STEPS, _RATE_RAD = 150, 0.15


class TrueFoci:
    """Frames without noise or flicker, of the camera's present window, for a laser of one watt."""

    def __init__(self, slm: SlmEmulator, camera: CameraEmulator) -> None:
        self._slm, self._camera = slm, camera
        self._backplane = torch.tensor(np.exp(1j * slm.aberration_rad), dtype=torch.complex64)
        self._sharpness = max(0.0, 1 - 1.5 * slm.truth.crosstalk_px**2)  # a 3×3 mean has a variance of 2/3

    def of_codes(self, codes: Codes, region: Region) -> NDArray:
        phases = self._slm.response[self._slm._lit_part(codes, region)]
        return self._frames(torch.tensor(phases)[None])[0]

    def best(self, points: NDArray, input_px: int, by_share: bool) -> NDArray:
        """For each point (row, column), the frame of the best pattern of flat squares on the lit pixels.

        It is optimised through the true matrix, crosstalk, stroke and unmodulated light: for the point's
        share of the window's light, or else for its power.
        """
        box = self._lit_box()
        height, width = (part.stop - part.start for part in box)
        matrix = self._responses(box, _CELL_PX)
        outside = torch.ones(1, *self._slm.lit.shape)
        outside[0, *box] = 0
        rest = self._fields(outside * self._transmission(torch.zeros(1, 16, 16))[0, 0, 0]).flatten(1)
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
            power = (_pooled(self._transmission(shown()), _CELL_PX).flatten(1) @ matrix + rest).abs().square()
            peaks = power[torch.arange(len(points)), targets]
            optimiser.zero_grad()
            (by_share * power.sum(dim=1).log() - peaks.log()).sum().backward()
            optimiser.step()
            schedule.step()
        whole = torch.zeros(len(points), *self._slm.lit.shape)
        whole[:, *box] = shown().detach()
        return self._frames(whole)

    def _lit_box(self) -> tuple[slice, slice]:
        """The part of the lit window from which any light worth steering reaches the camera."""
        height, width = self._slm.lit.shape
        blocks = self._responses((slice(0, height), slice(0, width)), _BLOCK_PX)
        powers = blocks.abs().square().sum(dim=(1, 2)).reshape(math.ceil(height / _BLOCK_PX), -1)
        used = (powers > _FAINTEST * powers.max()).nonzero() * _BLOCK_PX
        (top, left), (bottom, right) = used.amin(0).tolist(), (used.amax(0) + _BLOCK_PX).tolist()
        return slice(top, min(bottom, height)), slice(left, min(right, width))

    def _responses(self, box: tuple[slice, slice], side_px: int) -> Tensor:
        """The field on the camera from each square that tiles `box`."""
        height, width = (part.stop - part.start for part in box)
        cells = torch.arange(math.ceil(height / side_px) * math.ceil(width / side_px))
        owners = torch.full(self._slm.lit.shape, -1)
        owners[box] = _enlarged(cells.reshape(math.ceil(height / side_px), -1), side_px)[:height, :width]
        return torch.cat([self._fields(owners == some[:, None, None]) for some in cells.split(64)])

    def _transmission(self, phases: Tensor) -> Tensor:
        blurred = avg_pool2d(pad(phases[:, None], (1,) * 4, "replicate"), 3, 1)[:, 0].lerp(
            phases, self._sharpness
        )
        # A small blur of the same width gives the gradients, and the emulator's own crosstalk the values.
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
