"""From pixels of any type to 8-bit greys."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hil_devices.errors import InputError

_OVERSHOOT = 0.1
"""Resampling and noise take computed pixels this share of the full scale beyond either end."""
_STRAY_SHARE = 1e-3
"""The share of computed pixels that may lie further out still. They are clipped."""
_DIMMEST_BYTES = 32
"""Computed pixels that all stay below this are scaled by their brightest: out of 255 they would be black."""


def full_scale(path: Path, parts: Sequence[NDArray]) -> float:
    """The value that stands for white in a source, which is the same for its training and its test part."""
    lowest, highest = min(float(part.min()) for part in parts), max(float(part.max()) for part in parts)
    if not all(np.isfinite([part.min(), part.max()]).all() for part in parts):
        raise InputError(f"{path} holds pixels that are NaN or infinite")
    # Whole numbers are counts of some bit depth. Other values were computed, and may overshoot their scale.
    if all(part.dtype.kind != "f" or (part == part.round()).all() for part in parts):
        darkest, scale = lowest, 1.0 if highest <= 1 else _next_depth(highest)
        allowed = 0.0
    else:
        darkest = min(float(np.quantile(part, _STRAY_SHARE, method="higher")) for part in parts)
        brightest = max(map(_brightest, parts))
        if brightest <= 1 + _OVERSHOOT:
            scale = 1.0
        else:
            scale = brightest if brightest < _DIMMEST_BYTES else _next_depth(brightest / (1 + _OVERSHOOT))
        allowed = -_OVERSHOOT * scale
    if darkest < allowed or scale >= 2**16:
        raise InputError(f"{path} holds pixels from {lowest:g} to {highest:g}: scale them to between 0 and 1")
    return scale


def as_greys(images: NDArray, scale: float) -> NDArray[np.uint8]:
    if images.dtype == np.uint8 and scale == 255:
        return np.ascontiguousarray(images)
    return np.rint(images * np.float32(255 / scale)).clip(0, 255).astype(np.uint8)


def _brightest(images: NDArray) -> float:
    lit = images[images > 0]
    return float(np.quantile(lit, 1 - _STRAY_SHARE, method="lower")) if lit.size else 0.0


def _next_depth(value: float) -> float:
    """The top count of the shallowest pixel, of 8 bits or more, that holds `value`."""
    return 2 ** max(8, min(int(value).bit_length(), 64)) - 1
