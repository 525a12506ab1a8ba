"""What every emulator shares."""

from typing import TYPE_CHECKING, Generic, TypeVar

from hil_devices.contracts import Region
from hil_devices.errors import DeviceError, DeviceTimeoutError
from hil_sim.emulation.truth import Placed
from hil_sim.optics.grid import Grid

if TYPE_CHECKING:
    from hil_sim.emulation.world import World

SpecT = TypeVar("SpecT")
TruthT = TypeVar("TruthT")


class Emulator(Generic[SpecT, TruthT]):
    def __init__(self, name: str, spec: SpecT, truth: TruthT, world: "World") -> None:
        self.name, self.spec, self.truth, self.world = name, spec, truth, world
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
