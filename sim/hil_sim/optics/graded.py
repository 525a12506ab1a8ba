"""The Hermite–Gauss modes of a fibre with a parabolic core, which is taken to have no edge."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hil_sim.optics.grid import Grid

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class GradedModes:
    """One polarisation's guided modes, by falling propagation constant."""

    scale_m: float
    """The lowest mode is exp(−r² / 2 scale²)."""
    orders: NDArray[np.int64]
    """[mode, axis]: its nodes along the rows and the columns. Modes of one sum form a group."""

    def __len__(self) -> int:
        return len(self.orders)

    def beta(self, wavelength_m: float, core_index: float) -> Floats:
        """Propagation constants, in rad/m. `core_index` is the index on the axis."""
        group = self.orders.sum(axis=1) + 1
        return np.sqrt((2 * np.pi * core_index / wavelength_m) ** 2 - 2 * group / self.scale_m**2)

    def profiles(self, grid: Grid) -> Floats:
        """Real fields [mode, row, column], each of unit power over the whole plane."""
        rows, columns = (
            _hermite_functions(int(self.orders.max()), grid.axis(axis) / self.scale_m)[self.orders[:, axis]]
            for axis in (0, 1)
        )
        return rows[:, :, None] * columns[:, None] * (grid.pitch_m / self.scale_m)


def graded_modes(core_diameter_m: float, na: float, wavelength_m: float) -> GradedModes:
    """The g(g+1)/2 modes of the g groups below V/2. The lowest mode has no cutoff."""
    v = math.pi * core_diameter_m * na / wavelength_m
    groups = max(1, math.ceil(v / 2) - 1)
    orders = [(row, total - row) for total in range(groups) for row in range(total + 1)]
    return GradedModes(core_diameter_m / 2 / math.sqrt(v), np.array(orders))


def _hermite_functions(top_order: int, x: Floats) -> Floats:
    """[order, x], by the recurrence of the normalised functions, which cannot overflow."""
    values = [np.zeros_like(x), np.pi**-0.25 * np.exp(-(x**2) / 2)]
    for order in range(1, top_order + 1):
        values.append(math.sqrt(2 / order) * x * values[-1] - math.sqrt(1 - 1 / order) * values[-2])
    return np.array(values[1:])
