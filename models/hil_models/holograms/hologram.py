"""The phase of every pixel, optimised so that the far field has the powers that are wanted."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from hil_models.descent import minimise
from hil_models.twin.model import BenchModel, power_of

_MOST_RAD = 4 * np.pi  # the highest phases flicker most, and a turn to spare is enough to sharpen a wrap


class Hologram:
    """The wraps stay where the start puts them, so the loss is smooth and sees how crosstalk blurs each."""

    def __init__(self, model: BenchModel, transform: Callable[[Tensor], Tensor], start_rad: Tensor) -> None:
        """`transform` takes the field that leaves the panel to the fields that matter."""
        self._crystal, self._transform, self._beam = model.crystal, transform, model.beam()
        table = model.crystal.gamma().numpy()
        self._sign = float(np.sign(table[-1]))
        self._travel = np.maximum.accumulate(self._sign * table)
        self._most = min(float(self._travel[-1]), _MOST_RAD)
        spare = (self._most - 2 * np.pi) / 2
        self._phases = ((self._sign * start_rad - spare) % (2 * np.pi) + spare).requires_grad_()

    def improve(self, loss: Callable[[Tensor], Tensor], steps: int) -> None:
        """`loss` is a function of the powers."""

        def of_phases() -> Tensor:
            field = self._leaving(self._sign * self._phases.clamp(0, self._most))
            return loss(power_of(self._transform(field)))

        minimise(of_phases, [(self._phases, self._phases.numel() ** 0.5)], steps)

    def codes(self) -> NDArray[np.integer]:
        between = (self._travel[1:] + self._travel[:-1]) / 2
        return np.searchsorted(between, self._phases.detach().clamp(0, self._most).numpy())

    def predicted(self) -> Tensor:
        """The powers that the model expects of the codes."""
        return power_of(self._transform(self._shown()))

    def _shown(self) -> Tensor:
        """The field that leaves the panel, rounding included."""
        return self._leaving(self._crystal.phases(self.codes()))

    def _leaving(self, phases: Tensor) -> Tensor:
        return self._beam * self._crystal(phases[None])[0]
