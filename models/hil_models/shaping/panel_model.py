"""The field that really leaves a panel, as a medium's inputs see it.

A bench is linear in that field, and not in the phases that were asked for: crosstalk smears each step of
phase, and most of all the jump at a wrap. So a matrix is fitted to the field, and patterns are optimised
through it.
"""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import special
from torch import Tensor

_NUGGET = 1e-3  # power beyond the band, over that within it; it keeps the interpolation tame


def blur_matrix(side: int, taps: Sequence[float]) -> NDArray[np.float64]:
    """[pixel, pixel] along one axis. What would leave the edge stays on its own pixel."""
    matrix = np.zeros((side, side))
    for shift, tap in enumerate(taps, -(len(taps) // 2)):
        matrix += tap * np.eye(side, k=shift)
    return matrix + np.diag(1 - matrix.sum(axis=1))


def share_matrix(inputs: int, input_px: int, bandwidth: float) -> NDArray[np.float64]:
    """[input, pixel] along one axis: the inputs that, as flat squares, act on a medium as one pixel does.

    A medium's response varies over the panel no faster than its bandwidth allows. So its response to a pixel
    can be interpolated from its responses to the inputs, by the best linear predictor (kriging).
    """
    pixels = np.arange(inputs * input_px)
    lag = 2 * np.pi * bandwidth * np.abs(np.subtract.outer(pixels, pixels)) + 1e-9
    covariance = 2 * special.j1(lag) / lag + _NUGGET * input_px * np.eye(len(pixels))
    by_input = covariance.reshape(inputs, input_px, -1).sum(axis=1)
    return np.linalg.solve(by_input.reshape(inputs, inputs, input_px).sum(axis=2), by_input)


class InputShares:
    """A field [pattern, row, column] on the pixels, as the fields at the inputs that act like it."""

    def __init__(
        self, shape: Sequence[int], input_px: int, carrier: Sequence[float], bandwidth: float, device: str
    ) -> None:
        self._shares = []
        for inputs, cycles in zip(shape, carrier, strict=True):
            shares = share_matrix(inputs, input_px, bandwidth)
            if any(carrier):
                shares = shares * np.exp(-2j * np.pi * cycles * np.arange(inputs * input_px))
            dtype = torch.complex64 if any(carrier) else torch.float32
            self._shares.append(torch.tensor(shares, dtype=dtype, device=device))

    def __call__(self, real: Tensor, imaginary: Tensor) -> Tensor:
        down, across = self._shares
        if down.is_complex():
            return down @ (torch.complex(real, imaginary) @ across.T)
        return torch.complex(*(down @ (part @ across.T) for part in (real, imaginary)))


class CrosstalkModel:
    """Phases [pattern, row, column] on flat squares of `cell_px` pixels, to those that the light meets."""

    def __init__(
        self, shape: Sequence[int], cell_px: int, taps: Sequence[Sequence[float]], lean_px: float, device: str
    ) -> None:
        self._blurs, self._leans = [], []
        for cells, weights in zip(shape, taps, strict=True):
            by_pixel = torch.tensor(blur_matrix(cells * cell_px, weights), dtype=torch.float32, device=device)
            self._blurs.append(by_pixel.reshape(-1, cells, cell_px).sum(dim=2))
            # A step that moves adds its height to the two pixels beside it, in proportion to the distance.
            beside = by_pixel[:, cell_px - 1 : -1 : cell_px] + by_pixel[:, cell_px::cell_px]
            self._leans.append(beside * lean_px / 2)

    def __call__(self, phases: Tensor) -> Tensor:
        rows = self._blurs[0] @ phases + self._leans[0] @ phases.diff(dim=1).abs()
        steps = self._blurs[0] @ phases.diff(dim=2).abs()
        return torch.cat([rows, steps], dim=2) @ torch.cat([self._blurs[1], self._leans[1]], dim=1).T
