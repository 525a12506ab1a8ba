"""The limits on a plane, on a medium, and on what one step of a propagation may allocate."""

import math

from hil_devices.errors import InputError

MAX_PLANE_SAMPLES = 2**24
"""Of a panel's lit window, or a screen."""
MAX_EMULATED_MODES = 6000
"""Of a fibre or a scatterer, in each polarisation."""
MAX_ELEMENTS = 2**26
"""Of one matrix or resampled field: 1 GiB in float64."""
MAX_WAVES = 2**14
"""Plane waves along one axis. Placing them takes a time that grows as their square."""


class TooLargeError(InputError):
    """A propagation is over a limit. The caller, which knows the planes' names, adds them to the message."""


def check_plane(key: str, shape: tuple[int, int]) -> None:
    if math.prod(shape) > MAX_PLANE_SAMPLES:
        raise InputError(
            f"{key}: {shape[0]}×{shape[1]} samples would be lit, and the limit is {MAX_PLANE_SAMPLES:,}"
        )


def check_elements(rows: float, columns: float) -> None:
    if not rows * columns <= MAX_ELEMENTS:
        raise TooLargeError(
            f"the propagation needs {rows * columns:.3g} elements, and the limit is {MAX_ELEMENTS:,}"
        )


def check_waves(count: float) -> None:
    if not count <= MAX_WAVES:
        raise TooLargeError(
            f"the propagation needs {count:.3g} plane waves a side, and the limit is {MAX_WAVES:,}"
        )
