"""The model of a bench: from the phases on its panel to the field on its camera."""

from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from hil_models.twin.beam import BeamMap, pixel_axes
from hil_models.twin.camera_map import CameraMap
from hil_models.twin.crystal import Crystal
from hil_models.twin.path import NominalPath
from hil_sim.layout.routes import Layout


class BenchModel(nn.Module):
    """The stages in the order in which light meets them: `beam`, `crystal`, a transform, and `camera`.

    A medium or a second panel would be one more stage. `NominalPath` refuses those that are not here.
    """

    def __init__(self, path: NominalPath) -> None:
        super().__init__()
        self.path, self.beam, self.crystal = path, BeamMap(path), Crystal(path.levels)
        self.camera = CameraMap(np.zeros(2), path.px_per_cycle * np.eye(2))

    @classmethod
    def of(cls, layout: Layout, panel: str, camera: str) -> Self:
        return cls(NominalPath.of(layout, panel, camera))

    def forward(self, phases: Tensor, rows: ArrayLike, columns: ArrayLike) -> Tensor:
        """The fields [pattern, row, column] on a grid of gratings, for the phases of all the pixels."""
        down, across = map(waves, (rows, columns), pixel_axes(self.path.shape))
        return down @ (self.beam() * self.crystal(phases)) @ across.T


def power_of(fields: Tensor) -> Tensor:
    """Quicker than `abs`, and its gradient is defined where the field is 0."""
    return (fields * fields.conj()).real


def waves(cycles: ArrayLike, places_px: Tensor, lenses: ArrayLike = 0.0) -> Tensor:
    """[grating, place] along one axis: the Fourier transform, with the envelope of square pixels.

    Args:
        lenses: For each grating, the cycles a square pixel that carry the light to another depth.
    """
    gratings, places = np.asarray(cycles, float)[:, None], places_px.double().numpy()
    turns = np.reshape(lenses, (-1, 1)) * places**2 - gratings * places
    return torch.tensor(np.sinc(gratings) * np.exp(2j * np.pi * turns), dtype=torch.complex64)
