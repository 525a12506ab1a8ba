"""A rolling shutter: each row is exposed a little later than the one before."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from hil_sim.emulation.path import LightPath

_SPACING_S = 2e-3  # between rendered rows: a quarter of a period of ordinary flicker
_MOST_ROWS = 9


def rolling_powers(
    path: LightPath, exposures: Sequence[tuple[float, float]], delays_s: NDArray[np.float64]
) -> Iterator[NDArray[np.float32]]:
    """As `path.powers`, with a delay for each row. A few delays are rendered, and the rest interpolated."""
    last_s = float(delays_s.max())
    knots_s = np.linspace(0, last_s, min(_MOST_ROWS, 1 + math.ceil(last_s / _SPACING_S))).tolist()
    weights = [np.interp(delays_s, knots_s, one).astype(np.float32)[:, None] for one in np.eye(len(knots_s))]
    groups = [[(start_s + knot_s, end_s + knot_s) for knot_s in knots_s] for start_s, end_s in exposures]
    groups = [group if path.differs(group) else group[:1] for group in groups]
    powers = path.powers([times for group in groups for times in group])
    for group in groups:
        yield next(powers) if len(group) == 1 else np.sum([next(powers) * each for each in weights], axis=0)
