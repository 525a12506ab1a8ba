"""How timed DMD planes fit the fixed time slots of a controller."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hil_devices.contracts import Planes

TOLERANCE = 0.01  # the share by which a duration may miss a whole multiple of the shortest


def whole_weights(durations_s: Sequence[float]) -> NDArray[np.int64] | None:
    """The durations in units of the shortest, or None if they are not whole multiples of it."""
    ratios = np.divide(durations_s, min(durations_s))
    weights = np.rint(ratios).astype(np.int64)
    return weights if np.allclose(ratios, weights, rtol=TOLERANCE) else None


def is_binary_weighted(weights: NDArray[np.int64] | None) -> bool:
    """Whether the planes are the bits of a grey level of at most 8 bits, lowest first."""
    return weights is not None and weights.tolist() == [2**bit for bit in range(min(len(weights), 8))]


def pack_planes(planes: Planes, masks: Sequence[int]) -> NDArray[np.uint32]:
    """Merge planes [..., plane, row, column] into words in which plane i sets the bits of `masks[i]`."""
    words = np.zeros((*planes.shape[:-3], *planes.shape[-2:]), np.uint32)
    for index, mask in enumerate(masks):
        words |= planes[..., index, :, :] * np.uint32(mask)
    return words


def shares_of(period_s: float, weights: NDArray[np.int64]) -> tuple[float, ...]:
    """Each plane's share of the period, dark gaps included, so that the durations sum to the period."""
    return tuple((period_s * weights / weights.sum()).tolist())
