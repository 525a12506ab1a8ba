"""Ray-transfer (ABCD) matrices. They need no torch, so a bench file can be checked without it."""

import numpy as np
from numpy.typing import NDArray

Rays = NDArray[np.float64]


def gap(length_m: float) -> Rays:
    return np.array([[1.0, length_m], [0.0, 1.0]])


def lens(focal_length_m: float) -> Rays:
    return np.array([[1.0, 0.0], [-1 / focal_length_m, 1.0]])


def fourier(focal_length_m: float) -> Rays:
    """From one focal plane of a lens to the other."""
    return np.array([[0.0, focal_length_m], [-1 / focal_length_m, 0.0]])


def relay(magnification: float) -> Rays:
    """A telecentric pair of lenses. A negative magnification inverts the image."""
    return np.array([[magnification, 0.0], [0.0, 1 / magnification]])
