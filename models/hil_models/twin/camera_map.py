"""Where on a camera the light of each grating lands."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage


@dataclass(frozen=True)
class CameraMap:
    """An affine map, which holds any orientation, turn and scale. Gratings are in cycles a panel pixel."""

    zero_px: NDArray[np.float64]
    """The row and the column of the zero order."""
    px_per_cycle: NDArray[np.float64]
    """[camera's axis, panel's axis]"""

    @property
    def scale(self) -> float:
        return float(np.sqrt(abs(np.linalg.det(self.px_per_cycle))))

    def pixels(self, cycles: ArrayLike) -> NDArray[np.float64]:
        """Gratings [..., axis] to places on the camera [..., axis]."""
        return self.zero_px + np.asarray(cycles) @ self.px_per_cycle.T

    def cycles(self, pixels: ArrayLike) -> NDArray[np.float64]:
        return (np.asarray(pixels) - self.zero_px) @ np.linalg.inv(self.px_per_cycle).T

    def grid_pixels(self, rows: ArrayLike, columns: ArrayLike) -> NDArray[np.float64]:
        """The places [row, column, axis] of a grid of gratings."""
        return self.pixels(np.stack(np.meshgrid(rows, columns, indexing="ij"), axis=-1))


def sample(frame: NDArray, pixels: NDArray, order: int = 3) -> NDArray[np.float32]:
    """A frame's values between its pixels, at places [..., axis]."""
    return ndimage.map_coordinates(frame, np.moveaxis(pixels, -1, 0), np.float32, order, mode="nearest")
