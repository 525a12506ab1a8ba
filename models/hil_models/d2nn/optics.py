"""What a diffractive bench is believed to be, and the plain way to send light through it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hil_devices.codecs import Schedule, grey_to_planes, plane_weights, quantise_grey
from hil_models.d2nn.slm_response import SlmResponse
from hil_sim.optics.grid import Grid
from hil_sim.optics.propagation import transfer
from hil_sim.optics.rays import gap
from hil_sim.optics.separable import Transfer


@dataclass(frozen=True)
class Optics:
    """The model of one bench. Its grids are the windows in use, placed relative to the DMD's centre."""

    wavelength_m: float
    dmd: Grid
    layers: tuple[Grid, ...]
    camera: Grid
    gaps_m: tuple[float, ...]
    panels: tuple[SlmResponse, ...]
    dmd_leak: float = 0.0
    """The amplitude from a mirror that is off, over one that is on."""

    @property
    def aligned(self) -> tuple[Grid, ...]:
        """What is aligned to the DMD: each layer, then the camera."""
        return *self.layers, self.camera

    def realigned(self, grids: Sequence[Grid]) -> "Optics":
        return replace(self, layers=tuple(grids[:-1]), camera=grids[-1])

    def with_flat_pixels(self) -> "Optics":
        """A real panel's pixels are squares, which dims the light that it bends most."""
        return replace(self, layers=tuple(replace(layer, pixelated=True) for layer in self.layers))

    def hops(self) -> list[tuple[Grid, Grid, float]]:
        """Where each gap starts and ends, and its length."""
        planes = (self.dmd, *self.aligned)
        return list(zip(planes[:-1], planes[1:], self.gaps_m, strict=True))

    def field(self, mirrors: Tensor, transmissions: Sequence[Tensor]) -> Tensor:
        """The field on the camera, for mirrors [..., row, column] that are 0 or 1, each lit with 1 W."""
        first, *rest = (_hop(*hop, self.wavelength_m) for hop in self.hops())
        field = first((self.dmd_leak + (1 - self.dmd_leak) * mirrors).to(torch.complex64))
        for transmission, hop in zip(transmissions, rest, strict=True):
            field = hop(field * transmission)
        return field


@lru_cache(maxsize=32)
def _hop(source: Grid, target: Grid, length_m: float, wavelength_m: float) -> Transfer:
    return transfer(source, target, wavelength_m, gap(length_m))


def upright(grid: Grid) -> Grid:
    """A grid with no rotation that covers a slightly turned `grid`."""
    margin = math.ceil(abs(math.sin(grid.rotation_rad)) * max(grid.shape) / 2)
    shape = (grid.shape[0] + 2 * margin, grid.shape[1] + 2 * margin)
    return replace(grid, shape=shape, rotation_rad=0.0)


@dataclass(frozen=True)
class Encoding:
    """How a square 8-bit image becomes timed planes of mirrors."""

    side: int = 28
    levels: int = 8
    schedule: Schedule = "binary"

    def weights(self) -> NDArray[np.float64]:
        """Each plane's share of the exposure."""
        return plane_weights(self.levels, self.schedule) / (self.levels - 1)

    def bits(self) -> NDArray[np.bool_]:
        """Whether a pixel's mirrors are on, [plane, 8-bit value]."""
        greys = quantise_grey(np.arange(256, dtype=np.uint8), self.levels)
        return grey_to_planes(greys[None], self.levels, self.schedule)[:, 0]

    def owners(self, mirrors: int) -> NDArray[np.int64]:
        """For each mirror of a row of `mirrors`, the index of the image pixel in which its centre lies."""
        return (2 * np.arange(mirrors) + 1) * self.side // (2 * mirrors)

    def planes(self, images: NDArray[np.uint8], shape: tuple[int, int]) -> NDArray[np.bool_]:
        """The mirrors for images [image, row, column], as [image, plane, row, column]."""
        small = self.bits()[:, images].swapaxes(0, 1)
        return small.take(self.owners(shape[1]), axis=3).take(self.owners(shape[0]), axis=2)
