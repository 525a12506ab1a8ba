"""What can change before a frame: a panel's pattern, or any other device's setting."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil_devices.contracts import Codes, Planes, Region
from hil_devices.errors import InputError


@dataclass(frozen=True, eq=False)
class SlmPattern:
    codes: Codes
    region: Region
    device: str | None = None
    """By default, the bench's first SLM."""

    @property
    def pixels(self) -> NDArray:
        return self.codes

    def fixed(self, device: str) -> "SlmPattern":
        """A copy for `device`, which later edits to this pattern leave alone."""
        return SlmPattern(np.array(self.codes, order="C"), Region(*self.region), device)


@dataclass(frozen=True, eq=False)
class DmdPattern:
    planes: Planes
    durations_s: Sequence[float]
    region: Region
    device: str | None = None
    """By default, the bench's first DMD."""

    @property
    def pixels(self) -> NDArray:
        return self.planes

    def fixed(self, device: str) -> "DmdPattern":
        """A copy for `device`, which later edits to this pattern leave alone."""
        planes = np.array(self.planes, order="C")
        return DmdPattern(planes, tuple(self.durations_s), Region(*self.region), device)


Pattern = SlmPattern | DmdPattern


class Command:
    """A call to make before a frame, such as `Command("laser", "set_power", 0.01)`."""

    def __init__(self, device: str, method: str, *arguments: Any, **keywords: Any) -> None:
        self.device, self.method = device, method
        self.arguments, self.keywords = copy.deepcopy((arguments, keywords))


Change = Pattern | Command
Step = Change | Sequence[Change]
"""What changes before one frame. Devices that it leaves out stay as they are."""


def changes_of(step: Step) -> Sequence[Change]:
    changes = step if isinstance(step, Sequence) else (step,)
    if not all(isinstance(change, Change) for change in changes):
        raise InputError(
            "a step is a pattern, a hil.Command or a list of them: encode phases with bench.phase_pattern"
        )
    return changes


def target_of(change: Change) -> tuple[str, str]:
    """The device and the method. A later change with the same target replaces an earlier one."""
    return str(change.device), change.method if isinstance(change, Command) else "show"


def look_alike(first: Pattern, second: Pattern) -> bool:
    """Whether one panel would show the same for both."""
    if first.region != second.region or getattr(first, "durations_s", ()) != getattr(
        second, "durations_s", ()
    ):
        return False
    ours, theirs = first.pixels, second.pixels
    if ours.shape != theirs.shape or ours.dtype != theirs.dtype:
        return False
    middle = first.region.height // 2  # one row tells most patterns apart
    return ours[..., middle, :].tobytes() == theirs[..., middle, :].tobytes() and np.array_equal(ours, theirs)


def enlarge(pixels: NDArray, zoom: int) -> NDArray:
    """Make each pixel of [..., row, column] a square of `zoom` pixels."""
    return pixels if zoom == 1 else np.repeat(np.repeat(pixels, zoom, axis=-1), zoom, axis=-2)
