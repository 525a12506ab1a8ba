"""A hologram of separate foci, at any places and depths."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hil_models.holograms.hologram import Hologram
from hil_models.twin.beam import pixel_axes
from hil_models.twin.model import BenchModel, waves

_FIRST_ROUNDS, _STEPS, _TRIM_STEPS = 12, 40, 8
_EVENNESS = 4.0  # the weight of the powers' variance against the logarithm of their mean


class SpotHologram(Hologram):
    def __init__(
        self, model: BenchModel, cycles: NDArray, lenses: NDArray, powers: NDArray, rng: np.random.Generator
    ) -> None:
        """For each spot: its grating [spot, axis], its lens as `waves` takes it, and its power."""
        self._down, self._across = (
            waves(along, axis, lenses)
            for along, axis in zip(cycles.T, pixel_axes(model.path.shape), strict=True)
        )
        wanted = torch.tensor(powers / powers.mean(), dtype=torch.float32)
        super().__init__(model, self._at_spots, self._start(model.beam(), wanted.sqrt(), rng))
        self.improve(
            lambda power: _EVENNESS * _variance(power / wanted) - (power / wanted).mean().log(), _STEPS
        )
        self.trim(powers)

    def trim(self, powers: NDArray) -> None:
        """A small change that gives the model's spots just these shares."""
        wanted = torch.tensor(powers / powers.mean(), dtype=torch.float32)
        self.improve(lambda power: _variance(power / wanted), _TRIM_STEPS)

    def _at_spots(self, field: Tensor) -> Tensor:
        return ((self._down @ field) * self._across).sum(dim=1)

    def _start(self, beam: Tensor, amplitudes: Tensor, rng: np.random.Generator) -> Tensor:
        """Weighted Gerchberg–Saxton, as if the panel were perfect."""
        weights, phases = amplitudes, torch.tensor(rng.uniform(0, 2 * np.pi, len(amplitudes))).float()
        for _ in range(_FIRST_ROUNDS):
            back = (self._down.T * torch.polar(weights, -phases)) @ self._across
            panel = (back * beam).sgn().conj()
            fields = self._at_spots(beam * panel)
            gains = amplitudes / fields.abs()
            weights, phases = weights * (gains / gains.mean()).sqrt(), fields.angle()
        return panel.angle()


def _variance(values: Tensor) -> Tensor:
    return (values / values.mean() - 1).square().mean()
