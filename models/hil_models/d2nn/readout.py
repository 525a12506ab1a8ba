"""The camera regions that stand for the classes."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hil_sim.optics.grid import Grid


@dataclass(frozen=True)
class Readout:
    """Square regions of the camera's window: one for each class, or a positive and a negative one."""

    corners: tuple[tuple[int, int], ...]
    """The top left pixel of each region. With `differential`, the negative regions are the second half."""
    side_px: int
    differential: bool = False

    @classmethod
    def centred(
        cls, classes: int, side_px: int, spacing_px: int, window: tuple[int, int], differential: bool = False
    ) -> "Readout":
        """Rows of regions in the middle of `window`, in as square a block as their number allows.

        Ten regions lie in rows of three, four and three, as in Zheng et al. (2024).
        """
        count = classes * (1 + differential)
        rows = max(1, round(math.sqrt(count)))
        lengths = [count // rows] * rows
        # The regions left over go to the rows nearest the middle.
        for row in sorted(range(rows), key=lambda row: abs(row - (rows - 1) / 2))[: count % rows]:
            lengths[row] += 1
        corners = [
            tuple(
                round((side - side_px) / 2 + (index - (total - 1) / 2) * spacing_px)
                for side, index, total in zip(window, (row, column), (rows, length), strict=True)
            )
            for row, length in enumerate(lengths)
            for column in range(length)
        ]
        if differential:  # a class's two regions are neighbours
            corners = corners[::2] + corners[1::2]
        return cls(tuple((top, left) for top, left in corners), side_px, differential)

    @property
    def classes(self) -> int:
        return len(self.corners) // (1 + self.differential)

    def moved(self, shifts_px: NDArray) -> "Readout":
        """The regions after whole-pixel shifts [region, 2], or one shift for all."""
        corners = (np.array(self.corners) + shifts_px).astype(int).tolist()
        return replace(self, corners=tuple((top, left) for top, left in corners))

    def fits(self, window: tuple[int, int]) -> bool:
        """Whether the regions lie inside the window and clear of each other."""
        corners = np.array(self.corners)
        overlaps = np.sum(np.abs(corners[:, None] - corners).max(-1) < self.side_px) - len(corners)
        return bool(corners.min() >= 0 and (corners + self.side_px <= window).all() and not overlaps)

    def grids(self, camera: Grid) -> list[Grid]:
        """The pixels of each region, given those of the camera's window."""
        from_middle = np.array(self.corners) + (self.side_px - np.array(camera.shape)) / 2
        middles = from_middle * camera.pitch_m + camera.centre_m
        return [replace(camera, shape=(self.side_px,) * 2, centre_m=(row, column)) for row, column in middles]

    def energies(self, frames: NDArray) -> NDArray[np.float32]:
        """The sum over each region of frames [..., row, column], as [..., region]."""
        side = self.side_px
        patches = [frames[..., top : top + side, left : left + side] for top, left in self.corners]
        return np.stack([patch.sum((-2, -1), dtype=np.float32) for patch in patches], -1)

    def scores(self, energies: Tensor) -> Tensor:
        """[..., class]: the highest wins. The logarithm of a region's energy, or of a pair's ratio."""
        levels = energies.clamp(min=torch.finfo(energies.dtype).tiny).log()
        return torch.sub(*levels.chunk(2, -1)) if self.differential else levels

    def accuracy(self, energies: NDArray, labels: NDArray) -> float:
        return float(np.mean(self.predict(energies) == labels))

    def predict(self, energies: NDArray) -> NDArray[np.int64]:
        return self.scores(torch.as_tensor(energies)).argmax(-1).numpy()
