"""Where the samples of a field lie."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Grid:
    """Square samples on a plane across the optical axis.

    A field on a grid is in √W per sample, so the sum of |field|² is its power whatever the pitch.
    """

    shape: tuple[int, int]
    pitch_m: float
    centre_m: tuple[float, float] = (0.0, 0.0)
    """The middle of the grid from the axis, along the grid's own rows and columns."""
    rotation_rad: float = 0.0
    """Turn of the grid about the optical axis, from its columns' direction towards its rows'."""
    pixelated: bool = False
    """Each sample is a flat square, as on a panel, instead of a point of a band-limited field."""

    def axis(self, index: int) -> NDArray[np.float64]:
        """Sample positions along the rows (0) or the columns (1)."""
        count = self.shape[index]
        return (np.arange(count) - (count - 1) / 2) * self.pitch_m + self.centre_m[index]

    def radius(self) -> NDArray[np.float64]:
        """Each sample's distance from the optical axis, [row, column]."""
        return np.hypot(self.axis(0)[:, None], self.axis(1))
