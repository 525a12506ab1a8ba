"""The trainable network: one phase mask for each SLM."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from hil_devices.contracts import Codes
from hil_models.d2nn.fast import FastPath
from hil_models.d2nn.optics import Encoding, Optics
from hil_models.d2nn.readout import Readout
from hil_sim.optics.grid import Grid
from hil_sim.optics.propagation import transfer
from hil_sim.optics.rays import gap
from hil_sim.optics.rotation import turned_centre

TOLERANCE = 3e-3
"""Of the fast path when it predicts: region energies are then right to about 0.1%."""
BATCH = 512
_STARTING_LENS = 0.6  # as a share of the lens that would image the plane before a mask on the one after


class Network(nn.Module):
    """Masks, and the optics that they are meant for.

    Args:
        phases: What each SLM is asked for, in radians. By default, weak lenses that keep the light together.
    """

    def __init__(
        self,
        optics: Optics,
        encoding: Encoding,
        readout: Readout,
        phases: Sequence[Tensor] | None = None,
        sharpness: float = 5.0,
    ) -> None:
        super().__init__()
        self.optics, self.encoding, self.readout = optics, encoding, readout
        if phases is None:
            phases = [
                torch.from_numpy(-_STARTING_LENS * _curvature(optics, index, grid))
                for index, grid in enumerate(optics.layers)
            ]
        self.phases = nn.ParameterList(phase.detach().to("cpu", torch.float32, copy=True) for phase in phases)
        self.log_sharpness = nn.Parameter(torch.tensor(math.log(sharpness)))
        """Scales the scores inside the training loss. It has no effect on predictions."""

    def transmissions(self) -> list[Tensor]:
        pairs = zip(self.optics.panels, self.phases, strict=True)
        return [panel.transmission(panel.quantise(phase)) for panel, phase in pairs]

    def codes(self) -> list[Codes]:
        pairs = zip(self.optics.panels, self.phases, strict=True)
        return [panel.gamma.encode(phase.detach().cpu().numpy()) for panel, phase in pairs]

    @torch.no_grad()
    def energies(self, images: NDArray[np.uint8]) -> NDArray[np.float32]:
        """[image, region], as shares of the power that each image leaves the DMD with."""
        device = self.log_sharpness.device
        path = FastPath(self.optics, self.encoding, self.readout, TOLERANCE, str(device))
        matrix = path.matrix(path.fold(self.transmissions()))
        parts = torch.tensor(images, device=device).split(BATCH)
        shares = [path.energies_through(part, matrix) / path.incident(part)[:, None] for part in parts]
        return torch.cat(shares).cpu().numpy()

    def predict(self, images: NDArray[np.uint8]) -> NDArray[np.int64]:
        return self.readout.predict(self.energies(images))

    def accuracy(self, images: NDArray[np.uint8], labels: NDArray[np.int64]) -> float:
        return self.readout.accuracy(self.energies(images), labels)

    def on(self, optics: Optics) -> "Network":
        """The same masks and regions, unchanged, on other optics."""
        return self._with(optics, self.readout, list(self.phases))

    @torch.no_grad()
    def registered_to(self, optics: Optics) -> "Network":
        """Masks and regions redrawn so that they act on `optics` much as they do on the present ones.

        A longer gap is the same diffraction with the next plane magnified and the curvatures changed. Both
        can be undone on an SLM; only the curvature at the DMD is left for training to absorb.
        """
        # Fresnel diffraction depends on the product of two planes' sizes over their distance. Keeping that
        # the same for each gap gives each plane's magnification from the one before.
        scales = [1.0]
        for old_m, new_m in zip(self.optics.gaps_m, optics.gaps_m, strict=True):
            scales.append(new_m / old_m / scales[-1])
        phases = []
        for index, (old, new) in enumerate(zip(self.optics.layers, optics.layers, strict=True)):
            scale, phase = scales[index + 1], self.phases[index].cpu()
            # With its curvature included, a mask varies slowly enough to interpolate.
            total = phase + torch.from_numpy(
                self.optics.panels[index].surface(old.shape) + _curvature(self.optics, index, old)
            )
            start, end = replace(_magnified(old, scale), pixelated=False), replace(new, pixelated=False)
            moved = transfer(start, end, optics.wavelength_m, gap(0))(
                torch.exp(1j * total).to(torch.complex64)
            )
            given = optics.panels[index].surface(new.shape) + _curvature(optics, index, new)
            phases.append(moved.angle() - torch.from_numpy(given))

        camera = optics.camera
        regions = [_magnified(region, scales[-1]) for region in self.readout.grids(self.optics.camera)]
        wanted = np.array([turned_centre(region, camera.rotation_rad) for region in regions])
        present = np.array([region.centre_m for region in self.readout.grids(camera)])
        # A region that would leave the window stops at its edge, and training brings the light to it.
        corners, last = np.array(self.readout.corners), np.array(camera.shape) - self.readout.side_px
        readout = self.readout.moved(
            np.rint((wanted - present) / camera.pitch_m).clip(-corners, last - corners)
        )
        return self._with(optics, readout, phases)

    def _with(self, optics: Optics, readout: Readout, phases: Sequence[Tensor]) -> "Network":
        return Network(optics, self.encoding, readout, phases, math.exp(self.log_sharpness.item()))


def _curvature(optics: Optics, index: int, grid: Grid) -> NDArray[np.float64]:
    """The phase that the gaps before and after layer `index` put on `grid`."""
    before_m, after_m = optics.gaps_m[index : index + 2]
    return np.pi * grid.radius() ** 2 / optics.wavelength_m * (1 / before_m + 1 / after_m)


def _magnified(grid: Grid, scale: float) -> Grid:
    row, column = grid.centre_m
    return replace(grid, pitch_m=grid.pitch_m * scale, centre_m=(row * scale, column * scale))
