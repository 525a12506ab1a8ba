"""What a panel can be asked to show."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from devices.contracts import Codes, Planes, Region


@dataclass(frozen=True, eq=False)
class SlmPattern:
    codes: Codes
    region: Region
    device: str | None = None
    """By default, the bench's first SLM."""


@dataclass(frozen=True, eq=False)
class DmdPattern:
    planes: Planes
    durations_s: Sequence[float]
    region: Region
    device: str | None = None
    """By default, the bench's first DMD."""


Pattern = SlmPattern | DmdPattern
Step = Pattern | Sequence[Pattern]
"""What changes before one frame. Panels that it leaves out keep what they show."""


def patterns_of(step: Step) -> Sequence[Pattern]:
    return (step,) if isinstance(step, SlmPattern | DmdPattern) else step


def enlarge(pixels: NDArray, zoom: int) -> NDArray:
    """Make each pixel of [..., row, column] a square of `zoom` pixels."""
    return pixels if zoom == 1 else np.repeat(np.repeat(pixels, zoom, axis=-1), zoom, axis=-2)
