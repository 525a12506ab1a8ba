"""Turning a sampled field about the optical axis."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from scipy.fft import next_fast_len
from torch import Tensor

from hil_sim.optics.grid import Grid
from hil_sim.optics.sizes import check_elements

GUARD = 8
"""Samples around a window over which a field fades, so that its cut edge does not ring."""
SMALL_TURN_RAD = 0.02
"""Up to this angle a grid's own samples can hold its turned spectrum."""


def turned_centre(grid: Grid, rotation_rad: float) -> tuple[float, float]:
    """The middle of `grid` along the rows and columns of a grid turned by `rotation_rad`."""
    angle = grid.rotation_rad - rotation_rad
    row, column = grid.centre_m
    return (
        column * math.sin(angle) + row * math.cos(angle),
        column * math.cos(angle) - row * math.sin(angle),
    )


def quarter_turned(grid: Grid, quarters: int) -> Grid:
    """The same samples, indexed so that `rot90(field, quarters)` is the field on `grid`."""
    rotation = grid.rotation_rad - quarters * math.pi / 2
    shape = grid.shape[::-1] if quarters % 2 else grid.shape
    return replace(grid, shape=shape, centre_m=turned_centre(grid, rotation), rotation_rad=rotation)


def surround(grid: Grid, rotation_rad: float) -> Grid:
    """A grid at `rotation_rad` with the same middle and pitch as `grid`, and room to turn it."""
    swing = abs(math.sin(grid.rotation_rad - rotation_rad))
    sides = []
    for side, other in (grid.shape, grid.shape[::-1]):
        size = next_fast_len(side + 2 * GUARD + math.ceil(swing * (other + swing * side)))
        # The margins on the two sides must be equal, or the middle would move by half a sample.
        while (size - side) % 2:
            size = next_fast_len(size + 1)
        sides.append(size)
    centre = turned_centre(grid, rotation_rad)
    return replace(grid, shape=(sides[0], sides[1]), centre_m=centre, rotation_rad=rotation_rad)


def turn(source: Grid, target: Grid, dtype: torch.dtype, device: str) -> Callable[[Tensor], Tensor]:
    """Resample between a grid and its `surround`, either way, by three shears that each keep the energy.

    A rotation is a shear along the rows, one along the columns and the first again (Paeth's decomposition).
    Each shear shifts every line by the Fourier shift theorem, so nothing is blurred by interpolation.
    """
    shape = max(source.shape, target.shape)
    check_elements(*shape)
    margins = [
        (outer - inner) // 2 for outer, inner in zip(shape, min(source.shape, target.shape), strict=True)
    ]
    angle = target.rotation_rad - source.rotation_rad
    rows, columns = (np.arange(side) - (side - 1) / 2 for side in shape)
    ramp = np.sin(np.pi / 2 * (np.arange(GUARD) + 0.5) / GUARD) ** 2
    fades = [np.concatenate([ramp, np.ones(side - 2 * GUARD), ramp[::-1]]) for side in shape]
    along, across, fade = (
        torch.tensor(array, dtype=dtype, device=device)
        for array in (
            np.exp(-2j * np.pi * math.tan(angle / 2) * np.outer(rows, np.fft.fftfreq(shape[1]))),
            np.exp(2j * np.pi * math.sin(angle) * np.outer(np.fft.fftfreq(shape[0]), columns)),
            np.outer(*fades),
        )
    )
    top, left = margins

    def shear(field: Tensor) -> Tensor:
        for phases, dim in ((along, -1), (across, -2), (along, -1)):
            field = torch.fft.ifft(torch.fft.fft(field, dim=dim) * phases, dim=dim)
        return field

    if source.shape == shape:
        return lambda field: shear(field * fade)[..., top:-top, left:-left]
    return lambda field: shear(torch.nn.functional.pad(field, (left, left, top, top))) * fade
