"""The three-lens method: gaps from the focal lengths at which the SLMs image the DMD on the camera.

The method is that of Zheng et al., Photonics Res. 12, 1159 (2024), solved here with ray matrices.
A setting gives each SLM a power, 1/focal length, with 0 for a flat one.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from hil_sim.optics.rays import gap, lens

_PAIR_CONVERGENCE = 0.6  # for the first lens of a pair: 0 would collimate, and 1 would image on the camera
_MAGNIFICATION_WEIGHT = 3  # of a relative error in magnification, against defocus over the bench's length


def system(gaps_m: Sequence[float], powers: NDArray) -> NDArray[np.float64]:
    """The ray matrix from the DMD to the camera. It images when its top right element is zero."""
    rays = gap(gaps_m[0])
    for power, length_m in zip(powers, gaps_m[1:], strict=True):
        rays = gap(length_m) @ (lens(1 / power) @ rays if power else rays)
    return rays


def imaging_settings(gaps_m: Sequence[float]) -> list[tuple[int, NDArray[np.float64]]]:
    """Settings that image, each with the SLM whose power is to be scanned: each alone, then each pair."""
    count = len(gaps_m) - 1
    alone = [(layer, np.zeros(count)) for layer in range(count)]
    pairs = [(layer + 1, np.eye(count)[layer] * _converging(gaps_m, layer)) for layer in range(count - 1)]
    for layer, powers in alone + pairs:
        flat, unit = (system(gaps_m, powers + step * np.eye(count)[layer])[0, 1] for step in (0, 1))
        powers[layer] = flat / (flat - unit)  # the defocus is linear in each power
    return alone + pairs


def _converging(gaps_m: Sequence[float], layer: int) -> float:
    """The power of the first lens of a pair, in 1/m.

    That of Zheng et al. almost collimates. But then the second lens also focuses the light that the DMD's
    dark mirrors leak, and that spot outshines the image. So this one makes the light converge.
    """
    return 1 / sum(gaps_m[: layer + 1]) + _PAIR_CONVERGENCE / sum(gaps_m[layer + 1 :])


def solve_gaps(
    settings: Sequence[NDArray], guess_m: Sequence[float], magnifications: Sequence[float] = ()
) -> tuple[float, ...]:
    """The gaps for which every setting images.

    Args:
        magnifications: Unsigned, for the first settings. A curved backplane adds to every lens, which moves
            the middle gap by centimetres when focal lengths are the only evidence. One SLM needs them too.
    """

    def errors(gaps_m: NDArray) -> list[float]:
        systems = [system(list(gaps_m), powers) for powers in settings]
        sizes = zip(systems, magnifications, strict=False)
        return [rays[0, 1] / sum(guess_m) for rays in systems] + [
            _MAGNIFICATION_WEIGHT * (abs(rays[0, 0]) / size - 1) for rays, size in sizes
        ]

    return tuple(least_squares(errors, guess_m, bounds=(0, np.inf), gtol=1e-12).x.tolist())


def lens_phase(radius_m: NDArray, power: float, wavelength_m: float) -> NDArray[np.float64]:
    """The phase of a thin lens of `power` (1/m) at each distance from its centre, in radians."""
    return -np.pi * radius_m**2 * power / wavelength_m
