"""The beam on a panel: its amplitude and its wavefront, as one free smooth complex map."""

import numpy as np
import torch
from torch import Tensor, nn

from hil_models.twin.path import NominalPath

_SPANS = 36  # between the knots, across the panel's shorter side


def knot_counts(shape: tuple[int, int]) -> tuple[int, int]:
    rows, columns = (round(_SPANS * side / min(shape)) + 3 for side in shape)
    return rows, columns


def pixel_axes(shape: tuple[int, int]) -> list[Tensor]:
    """Each row's and each column's distance from the panel's centre."""
    return [torch.arange(side) - (side - 1) / 2 for side in shape]


class BeamMap(nn.Module):
    """A cubic spline times a curvature. A complex spline has no wraps to trap a fit."""

    def __init__(self, path: NominalPath) -> None:
        super().__init__()
        self.shape, self.curvature_waves = path.shape, path.defocus_waves
        self._knots_px = [
            (torch.arange(count) - (count - 1) / 2) * side / (count - 3)
            for count, side in zip(knot_counts(path.shape), path.shape, strict=True)
        ]
        radius_px = torch.hypot(self._knots_px[0][:, None], self._knots_px[1])
        amplitude = torch.exp(-((radius_px / path.waist_px) ** 2)) * (radius_px < path.iris_px)
        self.knots = nn.Parameter(torch.stack([amplitude, torch.zeros_like(amplitude)]))
        """Real and imaginary parts [part, row, column]."""

    def forward(self, axes: list[Tensor] | None = None) -> Tensor:
        """The field at these rows and columns from the panel's centre. By default, at every pixel."""
        axes = axes or pixel_axes(self.shape)
        down, across = (_spline(axis, knots) for axis, knots in zip(axes, self._knots_px, strict=True))
        rows, columns = (
            torch.exp(2j * np.pi * self.curvature_waves * (2 * axis / min(self.shape)) ** 2) for axis in axes
        )
        return torch.complex(*(down @ self.knots @ across.T)) * torch.outer(rows, columns)


def _spline(points: Tensor, knots: Tensor) -> Tensor:
    """The cubic B-spline basis [point, knot]. Beyond the panel it keeps its value at the edge."""
    distance = (points.clamp(knots[1], knots[-2])[:, None] - knots).abs() / (knots[1] - knots[0])
    return ((2 - distance).clamp(min=0) ** 3 - 4 * (1 - distance).clamp(min=0) ** 3) / 6
