"""What every emulator shares."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from hil_devices.clock import Clock
from hil_devices.contracts import Region
from hil_devices.errors import DeviceError, DeviceTimeoutError
from hil_sim.emulation.truth import Placed
from hil_sim.layout.figures import true_figures
from hil_sim.layout.routes import Layout
from hil_sim.optics.grid import Grid

Reading = TypeVar("Reading")
SpecT = TypeVar("SpecT")
TruthT = TypeVar("TruthT")


@dataclass(frozen=True)
class Exposure:
    start_s: float
    end_s: float
    number: int
    """Counts every exposure of this camera, and keys the noise."""
    counter: int
    faults: frozenset[str] = field(default_factory=frozenset)


class Surroundings(Protocol):
    """What an emulator, or the light's path, may ask of the world that it is in."""

    layout: Layout
    """With the true figures."""
    wavelength_m: float
    clock: Clock
    seed: int
    compute: str
    """The torch device."""
    arrays: Mapping[str, Mapping[str, NDArray]]
    devices: dict[str, Any]
    planes: dict[str, Any]

    def imaged_px(self, panel: str) -> tuple[int, int] | None: ...

    def horizon_s(self) -> float: ...

    def pulse(self) -> None: ...

    def count_frame(self) -> None: ...

    def render(
        self,
        detector: str,
        grid: Grid | None,
        exposures: Sequence[Exposure],
        develop: Callable[[Exposure, NDArray[np.float32]], Reading],
        row_delays_s: NDArray[np.float64] | None = None,
    ) -> list[Reading]: ...


class Emulator(Generic[SpecT, TruthT]):
    def __init__(self, name: str, spec: SpecT, truth: TruthT, world: Surroundings) -> None:
        self.name, self.truth, self.world = name, truth, world
        self.nominal = spec
        """The spec as the bench file states it, which is all that an open bench shows."""
        self.spec: SpecT = true_figures(cast(Any, spec), cast(Any, truth))
        """The spec with the figures that the truth repeats."""
        self.faults: set[str] = set()
        self._start()

    def _start(self) -> None:
        """Take on a leftover state, as a real device has after someone else's program."""

    def identify(self) -> str:
        self._connected()
        return f"emulated {type(self).__name__.removesuffix('Emulator').lower()}"

    def close(self) -> None:
        if self._spend("failing-close"):
            raise DeviceError(f"{self.name}: the device failed as it was closed")

    def strike(self, fault: str) -> None:
        self.faults.add(fault)

    def _spend(self, fault: str) -> bool:
        """Whether a fault that happens once is due."""
        due = fault in self.faults
        self.faults.discard(fault)
        return due

    def _connected(self) -> None:
        if "unplugged" in self.faults:
            raise DeviceError(f"{self.name}: the device is not connected; check its cable and power")

    def _reply(self, timeout_s: float = 1.0) -> None:
        self._connected()
        if self._spend("late-reply"):
            self.world.clock.sleep(timeout_s)
            raise DeviceTimeoutError(f"{self.name}: no reply within {timeout_s:g} s")


def flipped_axes(truth: Placed) -> tuple[int, ...]:
    return tuple(axis for axis in (0, 1) if truth.flip[axis])


def window_grid(
    window: Region, shape: tuple[int, int], pitch_m: float, truth: Placed, *, pixelated: bool
) -> Grid:
    """Where a window of a device's pixels lies in the beam, once its flipped axes are reversed."""
    rows, columns = (
        (start + (size - side) / 2 - offset) * (-pitch_m if flip else pitch_m)
        for start, size, side, offset, flip in zip(
            window[:2], window.shape, shape, truth.offset_px, truth.flip, strict=True
        )
    )
    return Grid(window.shape, pitch_m, (rows, columns), truth.rotation_rad, pixelated)
