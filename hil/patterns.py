"""What a panel can be asked to show."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from devices.contracts import Codes, Planes, Region
from devices.errors import InputError
from devices.specs import DmdSpec, SlmSpec

_BLOCK_PX = 8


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
    patterns = step if isinstance(step, Sequence) else (step,)
    if not all(isinstance(pattern, SlmPattern | DmdPattern) for pattern in patterns):
        raise InputError("a step is a pattern or a list of them: encode phases with bench.phase_pattern")
    return patterns


def random_blocks(name: str, spec: SlmSpec | DmdSpec, rng: np.random.Generator) -> Pattern:
    """Speckle that needs no calibration, over the whole panel since the beam may be anywhere on it."""
    whole = Region(0, 0, *spec.shape)
    coarse = rng.random([side // _BLOCK_PX + 1 for side in spec.shape])
    if isinstance(spec, DmdSpec):
        planes = enlarge(coarse < 0.5, _BLOCK_PX)[None, *whole.slices]
        return DmdPattern(planes, [max(1e-3, spec.min_plane_s)], whole, name)
    return SlmPattern(
        enlarge((coarse * 2**spec.bits).astype(np.uint16), _BLOCK_PX)[whole.slices], whole, name
    )


def enlarge(pixels: NDArray, zoom: int) -> NDArray:
    """Make each pixel of [..., row, column] a square of `zoom` pixels."""
    return pixels if zoom == 1 else np.repeat(np.repeat(pixels, zoom, axis=-1), zoom, axis=-2)
