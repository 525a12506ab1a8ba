"""Patterns that send light down the path with no calibration.

They cover the whole panel, since the beam may be anywhere on it.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.bench.patterns import DmdPattern, Pattern, SlmPattern, enlarge
from hil.benchfile import BenchFile
from hil.benchfile.footprint import carrier
from hil_devices.contracts import Region
from hil_devices.kinds.dmd import DmdSpec

_BLOCK_PX = 8
_PLANE_S = 1e-3


def marked(file: BenchFile, panel: str, marks: NDArray[np.bool_] | None = None) -> Pattern:
    """A flat panel, which passes the most light, with the pixels in `marks` set against it."""
    spec: Any = file.devices[panel].spec
    whole = Region(0, 0, *spec.shape)
    marks = np.zeros(spec.shape, bool) if marks is None else marks
    if not isinstance(spec, DmdSpec):
        return SlmPattern(
            marks * np.min_scalar_type(2**spec.bits - 1).type(2 ** (spec.bits - 1)), whole, panel
        )
    # Without a tilt the fringes are one bright band. With one, a mark shifts them by half a period.
    rows, columns = (
        np.arange(side) * cycles for side, cycles in zip(spec.shape, carrier(file, panel), strict=True)
    )
    fringes = np.add.outer(rows, columns) % 1 < 0.5
    return DmdPattern((fringes ^ marks)[None], [max(_PLANE_S, spec.min_plane_s)], whole, panel)


def random_blocks(file: BenchFile, panel: str, rng: np.random.Generator) -> Pattern:
    """Makes speckle."""
    spec: Any = file.devices[panel].spec
    whole = Region(0, 0, *spec.shape)
    coarse = rng.random([side // _BLOCK_PX + 1 for side in spec.shape])
    if isinstance(spec, DmdSpec):
        return marked(file, panel, enlarge(coarse >= 0.5, _BLOCK_PX)[whole.slices])
    codes = (coarse * 2**spec.bits).astype(np.uint16)
    return SlmPattern(enlarge(codes, _BLOCK_PX)[whole.slices], whole, panel)
