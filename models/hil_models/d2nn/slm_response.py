"""What an SLM does to light, as far as calibration can tell, in a form that gradients pass through."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hil_devices.codecs import PHASE_STEPS, TAU, GammaTable
from hil_sim.emulation.physics.liquid_crystal import amplitudes, crosstalk_kernel

FLATNESS_TERMS = [(row, column) for row in range(5) for column in range(5) if 2 <= row + column <= 4]
"""The degrees (along rows, along columns) of the Legendre polynomials that describe the backplane's shape.

Tilt is absent because no frame can tell it from an offset of the planes that follow.
"""


@dataclass(frozen=True, eq=False)
class SlmResponse:
    """How one SLM departs from the phase that it is asked for. The default is an ideal 8-bit SLM."""

    gamma: GammaTable = field(default_factory=GammaTable.linear)
    flatness_rad: tuple[float, ...] = (0.0,) * len(FLATNESS_TERMS)
    """The weight of each of `FLATNESS_TERMS` over the window."""
    unmodulated: float = 0.0
    """Share of the power that the crystal leaves unchanged."""
    unmodulated_rad: float = 0.0
    """Its phase, against code 0."""
    crosstalk_px: float = 0.0
    """Standard deviation of the blur of the phase."""

    def surface(self, shape: tuple[int, int]) -> NDArray[np.float64]:
        """The phase that the backplane adds."""
        weights = np.zeros((5, 5))
        weights[tuple(zip(*FLATNESS_TERMS, strict=True))] = self.flatness_rad
        rows, columns = (np.polynomial.legendre.legvander(np.linspace(-1, 1, side), 4) for side in shape)
        return rows @ weights @ columns.T

    def quantise(self, phase_rad: Tensor) -> Tensor:
        """The phase of the nearest code. Gradients ignore the rounding (a straight-through estimator)."""
        steps = torch.round(phase_rad.detach() * (PHASE_STEPS / TAU)).long() & (PHASE_STEPS - 1)
        return self._nearest.to(phase_rad.device).take(steps) + (phase_rad - phase_rad.detach())

    def transmission(self, shown_rad: Tensor) -> Tensor:
        """The complex factor on the light, given the phase [..., row, column] of each pixel's code."""
        if self.crosstalk_px:
            shown_rad = _blur(shown_rad, crosstalk_kernel(self.crosstalk_px))
        factor = torch.complex(shown_rad.cos(), shown_rad.sin())
        if self.unmodulated:
            modulated, plain = amplitudes(self.unmodulated, 1.0)
            factor = modulated * factor + plain * np.exp(1j * self.unmodulated_rad)
        if any(self.flatness_rad):
            surface = torch.from_numpy(self.surface(shown_rad.shape[-2:])).to(shown_rad)  # type: ignore[arg-type]
            factor = factor * torch.complex(surface.cos(), surface.sin())
        return factor

    @cached_property
    def _nearest(self) -> Tensor:
        codes = self.gamma.encode(np.arange(PHASE_STEPS) * TAU / PHASE_STEPS)
        return torch.tensor(self.gamma.decode(codes), dtype=torch.float32)


def _blur(phase: Tensor, kernel: NDArray) -> Tensor:
    reach = len(kernel) // 2
    for dim in (-1, -2):
        size = phase.shape[dim]
        padded = phase.index_select(
            dim, torch.arange(-reach, size + reach, device=phase.device).clamp(0, size - 1)
        )
        phase = torch.stack(
            [float(tap) * padded.narrow(dim, start, size) for start, tap in enumerate(kernel)]
        ).sum(0)
    return phase
