"""A medium as the light path sees it: a matrix between two facets, which drifts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import stats
from torch import Tensor

from hil_sim.layout.parts import Medium
from hil_sim.optics.exact import ExactMatrix
from hil_sim.optics.grid import Grid

_SECONDS_PER_HOUR = 3600  # drift is stated as a correlation after one hour
_TAIL_CYCLES = 4.5  # across the core: how far the modes' spectra reach beyond the NA
_CLADDING_MARGIN = 2.5  # in λ/NA, added to the core's width to hold the modes' tails in the cladding


@dataclass(frozen=True)
class Facet:
    grid: Grid
    samples: NDArray[np.intp]
    """Flat indices of the grid points that the matrix uses."""

    @classmethod
    def disc(cls, grid: Grid) -> "Facet":
        """The largest circle in a square grid."""
        return cls(grid, np.flatnonzero(grid.radius() <= grid.shape[0] * grid.pitch_m / 2))


class MediumMatrix:
    """Input samples → channels → drifting phases → output samples, in one or two polarisations."""

    def __init__(
        self,
        facets: tuple[Facet, Facet],
        launch: NDArray | None,
        emerge: Sequence[NDArray],
        correlation_after_hour: float,
        rng: np.random.Generator,
        device: str,
    ) -> None:
        """`launch` is [input, channel], or None if each input is a channel; `emerge` is [channel, output]."""
        self.entrance, self.exit = facets[0].grid, facets[1].grid
        self._inputs, self._outputs = (torch.as_tensor(facet.samples, device=device) for facet in facets)
        self._launch = None if launch is None else ExactMatrix(torch.as_tensor(launch + 0j, device=device))
        self._emerge = [ExactMatrix(torch.as_tensor(part + 0j, device=device)) for part in emerge]
        self._rng = rng
        # Gaussian rates of spread σ give a correlation of exp(-σ²t²/2).
        self._rates_rad_per_s = self._spread(correlation_after_hour, len(emerge[0])) / _SECONDS_PER_HOUR
        self._bumps: list[tuple[float, NDArray]] = []

    def bump(self, time_s: float, correlation: float) -> None:
        """From `time_s` on, the output keeps only `correlation` with what it would have been."""
        self._bumps.append((time_s, self._spread(correlation, len(self._rates_rad_per_s))))

    def _spread(self, correlation: float, count: int) -> NDArray:
        """Phases [count] in radians, which leave a field with `correlation` to what it was.

        They are a Gaussian's quantiles in random order. Random draws would miss the spread when few.
        """
        quantiles = stats.norm.ppf((self._rng.permutation(count) + 0.5) / count)
        return math.sqrt(-2 * math.log(correlation)) * quantiles

    def transmit(self, fields: Tensor, times_s: Sequence[float], polarisations: int) -> Tensor:
        """Map [batch, row, column] to [batch, polarisation, row, column]; the first is as launched."""
        channels = fields.flatten(1).index_select(1, self._inputs)
        if self._launch is not None:
            channels = self._launch(channels)
        if self._bumps or self._rates_rad_per_s.any():
            channels = torch.stack([self._drift(*pair) for pair in zip(channels, times_s, strict=True)])
        emerge = self._emerge[:polarisations]
        output = channels.new_zeros(len(fields), len(emerge), math.prod(self.exit.shape))
        for polarisation, matrix in enumerate(emerge):
            output[:, polarisation].index_copy_(1, self._outputs, matrix(channels))
        return output.unflatten(-1, self.exit.shape)

    def _drift(self, channels: Tensor, time_s: float) -> Tensor:
        phase = self._rates_rad_per_s * time_s + sum(kick for at_s, kick in self._bumps if at_s <= time_s)
        return channels * torch.as_tensor(np.exp(1j * phase).astype(np.complex64), device=channels.device)


def facet_grid(medium: Medium, wavelength_m: float) -> Grid:
    """Samples that hold a medium's fields: a little wider than its patch, and finer than its NA needs."""
    pitch_m = 0.5 / (medium.na / wavelength_m + _TAIL_CYCLES / medium.width_m)
    side = math.ceil((medium.width_m + _CLADDING_MARGIN * wavelength_m / medium.na) / pitch_m)
    return Grid((side, side), pitch_m)
