"""The truth of an emulated far field, to judge a calibration and its holograms by."""

from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import conv2d, pad

from hil_sim.emulation.emulators.base import flipped_axes
from hil_sim.emulation.emulators.camera import CameraEmulator
from hil_sim.emulation.emulators.slm import SlmEmulator
from hil_sim.emulation.path import Moment
from hil_sim.emulation.physics.crosstalk import shaped_kernel
from hil_sim.emulation.physics.liquid_crystal import amplitudes
from hil_sim.emulation.world import World


class TrueFarField:
    """The camera's present window without noise or flicker, as a differentiable function of the panel."""

    def __init__(self, slm: SlmEmulator, camera: CameraEmulator) -> None:
        self._slm, self._camera = slm, camera
        self._backplane = torch.tensor(np.exp(1j * slm.aberration_rad), dtype=torch.complex64)

    def frame(self, codes: NDArray) -> NDArray[np.float32]:
        """The share of the laser's power on each pixel, for codes that fill the panel."""
        return self.power(torch.tensor(self._slm.response[codes])).numpy()

    def power(self, phases: Tensor) -> Tensor:
        """The same for the true phase of every pixel."""
        power, side = self._field(self._transmission(self._seen(phases))).abs().square(), self._camera.region
        return power.reshape(side.height, len(power) // side.height, side.width, -1).sum(dim=(1, 3))

    def beam(self, pixel: tuple[int, int]) -> NDArray[np.complex64]:
        """The field that each of the panel's pixels sends to one of the window's."""
        panel = torch.ones(self._slm.spec.shape, dtype=torch.complex64, requires_grad=True)
        field = self._field(self._seen(panel))
        samples = len(field) // self._camera.region.height
        field[pixel[0] * samples, pixel[1] * samples].real.backward()
        return cast(Tensor, panel.grad).conj().resolve_conj().numpy()

    def _seen(self, panel: Tensor) -> Tensor:
        return panel[self._slm.lit.slices].flip(flipped_axes(self._slm.truth))

    def _transmission(self, phases: Tensor) -> Tensor:
        truth = self._slm.truth
        kernel = torch.tensor(shaped_kernel(truth), dtype=torch.float32).flip(0, 1)
        blurred = conv2d(pad(phases[None], (len(kernel) // 2,) * 4, "replicate"), kernel[None, None])
        padded = pad(blurred, (1,) * 4, "replicate")[0]
        down, across = padded[:, 1:-1].diff(dim=0).abs(), padded[1:-1].diff(dim=1).abs()
        slope = ((down[1:] + down[:-1]) ** 2 + (across[:, 1:] + across[:, :-1]) ** 2 + 1e-12).sqrt()
        blurred = blurred[0] + truth.crosstalk_spread_px / 2 * slope
        # That gives the gradients, and the emulator's own crosstalk the values.
        blurred = blurred + (torch.tensor(self._slm._blur(phases.detach().numpy())) - blurred).detach()
        modulated, plain = amplitudes(truth.unmodulated, self._slm.spec.fill_factor)
        return torch.complex(modulated * blurred.cos() + plain, modulated * blurred.sin())

    def _field(self, transmission: Tensor) -> Tensor:
        slm, camera, world = self._slm, self._camera, cast(World, self._slm.world)
        moment = Moment(1.0, world.clock.now(), {slm.name: self._backplane * transmission})
        (light,) = world.path(camera.name, camera.grid).propagate([moment])
        field = torch.tensordot(torch.tensor(light.jones[:, 0], dtype=torch.complex64), light.fields, 1)
        return field.flip(flipped_axes(camera.truth))


def wavefront_error_waves(true: NDArray, found: NDArray) -> float:
    """The rms difference in phase, weighted by the true beam's power, less piston and tilt.

    Tilt only says which grating is called 0. The caller conjugates `found` if the panel's phase truly falls.
    """
    weights, error = np.abs(true) ** 2, true * np.exp(-1j * np.angle(found))
    places = np.indices(true.shape)
    for axis, place in enumerate(places):  # enough of the tilt to leave no wraps
        error = error * np.exp(-1j * place * np.angle(np.vdot(np.roll(error, 1, axis), error)))
    phase, terms = np.angle(error * error.sum().conj()), np.stack([np.ones(true.shape), *places], axis=-1)
    root = np.sqrt(weights / weights.sum())
    _, squares, *_ = np.linalg.lstsq((terms * root[..., None]).reshape(-1, 3), (phase * root).ravel())
    return float(np.sqrt(squares[0]) / (2 * np.pi))
