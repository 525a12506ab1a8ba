"""Polarised light on a grid."""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hil_devices.errors import InputError
from hil_sim.optics.grid import Grid

MIN_WAIST_SAMPLES = 1.25
"""The samples of a Gaussian beam this narrow still sum to its power within 0.2%."""


class Light(NamedTuple):
    """Fields [beam, row, column], and each beam's Jones vector [beam, 2]. Most benches need one beam."""

    fields: Tensor
    jones: NDArray[np.complex128]


def check_waist(key: str, waist_m: float, plane: str, pitch_m: float) -> None:
    if waist_m < MIN_WAIST_SAMPLES * pitch_m:
        raise InputError(
            f"{key}.waist_m: {waist_m:g} m is too narrow to emulate on the samples of {plane!r}; "
            f"it must be at least {MIN_WAIST_SAMPLES * pitch_m:.3g} m"
        )


def illumination(grid: Grid, waist_m: float | None, device: str) -> Tensor:
    """One watt, in a Gaussian beam or spread evenly over the grid."""
    amplitude = np.full(grid.shape, math.prod(grid.shape) ** -0.5)
    if waist_m is not None:
        amplitude = (
            np.exp(-((grid.radius() / waist_m) ** 2)) * math.sqrt(2 / math.pi) * grid.pitch_m / waist_m
        )
    return torch.as_tensor(amplitude[None].astype(np.complex64), device=device)


def intensity(*lights: Light | None) -> Tensor:
    """Beams interfere within each polarisation, and the polarisations add."""
    first, *others = (light for light in lights if light)
    if not others and len(first.jones) == 1:
        real, imaginary = torch.view_as_real(first.fields[0]).unbind(-1)
        return (
            (real * real).addcmul_(imaginary, imaginary).mul_(float(np.vdot(first.jones, first.jones).real))
        )
    beams = [beam for light in lights if light for beam in zip(light.fields, light.jones, strict=True)]
    total = torch.zeros_like(beams[0][0].real)
    for axis in (0, 1):
        if terms := [field * complex(jones[axis]) for field, jones in beams if jones[axis]]:
            real, imaginary = torch.view_as_real(sum(terms[1:], terms[0])).unbind(-1)
            total.addcmul_(real, real).addcmul_(imaginary, imaginary)
    return total
