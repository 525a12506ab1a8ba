"""A hologram of a continuous shape. Light outside the shape's own rectangle is left free."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hil_models.holograms.hologram import Hologram
from hil_models.twin.beam import pixel_axes
from hil_models.twin.model import BenchModel, waves

_STAGES = ((3e-2, 40), (3e-3, 80))  # the weight of the shape's power against its squared error, and the steps
_TRIM_STEPS = 25


class ShapeHologram(Hologram):
    def __init__(self, model: BenchModel, cycles: list[NDArray], target: NDArray) -> None:
        """`target` is the power [row, column] on a grid of gratings, whose rows and columns are `cycles`."""
        down, across = map(waves, cycles, pixel_axes(model.path.shape))
        super().__init__(model, lambda field: down @ field @ across.T, _start(model, cycles, target))
        wanted = torch.tensor(target, dtype=torch.float32)
        for weight, steps in _STAGES:
            self._brighten(wanted, weight, steps)

    def _brighten(self, wanted: Tensor, weight: float, steps: int) -> None:
        self.improve(lambda power: _error(power, wanted) - weight * (power * wanted).sum().log(), steps)

    def trim(self, target: NDArray) -> None:
        """A small change towards a target that is nearly the first one."""
        wanted = torch.tensor(target, dtype=torch.float32)
        self.improve(lambda power: _error(power, wanted), _TRIM_STEPS)


def _error(power: Tensor, wanted: Tensor) -> Tensor:
    """The squared error at the brightness that suits best."""
    return (
        power * (wanted.square().sum() / (power * wanted).sum()) - wanted
    ).square().sum() / wanted.square().sum()


def _start(model: BenchModel, cycles: list[NDArray], target: NDArray) -> Tensor:
    """Along each axis, the lens that sends each share of the beam to the same share of the target.

    Its phase is smooth, so the shape starts without the vortices that descent could not remove.
    """
    beam, lenses = model.beam(), []
    for other, gratings in zip((1, 0), cycles, strict=True):
        ours, theirs = (
            (profile.cumsum() - profile / 2) / profile.sum()
            for profile in (beam.abs().square().numpy().sum(axis=other), target.sum(axis=other) + 1e-6)
        )
        slopes = np.interp(ours, theirs, gratings)
        lenses.append(2 * np.pi * (slopes.cumsum() - slopes / 2))
    return torch.tensor(np.add.outer(*lenses) % (2 * np.pi)).float() - beam.angle()
