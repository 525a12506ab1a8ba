"""A hologram of separate foci, at any places and depths."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hil_models.holograms.hologram import Hologram
from hil_models.holograms.sizes import spot_radius
from hil_models.twin.beam import pixel_axes
from hil_models.twin.model import BenchModel, power_of, waves

APERTURE = 1.5
"""A spot's power is the light within this many radii of a focus, which is 99% of a Gaussian's."""
_OFFSETS = np.linspace(-1.4, 1.4, 5)  # in those radii: where the model samples a spot along each axis
_FIRST_ROUNDS, _STEPS, _TRIM_STEPS = 12, 40, 5
_FIRST_TRIMS, _TRIMS = 4, 2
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
        self._around = [waves(_OFFSETS * spot_radius(model), axis) for axis in pixel_axes(model.path.shape)]
        wanted = torch.tensor(powers / powers.mean(), dtype=torch.float32)
        super().__init__(model, self._at_spots, self._start(model.beam(), wanted.sqrt(), rng))
        self.improve(
            lambda power: _EVENNESS * _variance(power / wanted) - (power / wanted).mean().log(), _STEPS
        )
        self.trim(powers, _FIRST_TRIMS)

    def trim(self, powers: NDArray, rounds: int = _TRIMS) -> None:
        """A small change that gives the model's spots just these shares.

        Descent sees only each spot's peak, which is far cheaper. Each round allows for the rest of its light.
        """
        for _ in range(rounds):
            field = self._shown()
            peaks = torch.tensor(powers).float() * power_of(self._at_spots(field)) / self._summed(field)
            self._even_out(peaks)

    def predicted(self) -> Tensor:
        return self._summed(self._shown())

    def _even_out(self, wanted: Tensor) -> None:
        self.improve(lambda power: _variance(power / wanted), _TRIM_STEPS)

    def _summed(self, field: Tensor) -> Tensor:
        """The light in each spot's aperture."""
        rows, columns = self._around
        fields = torch.stack([((self._down * row) @ field * self._across) @ columns.T for row in rows], dim=1)
        inside = (APERTURE - np.hypot(_OFFSETS[:, None], _OFFSETS)) / (_OFFSETS[1] - _OFFSETS[0]) + 0.5
        return (power_of(fields) * torch.tensor(inside.clip(0, 1)).float()).sum(dim=(1, 2))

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
