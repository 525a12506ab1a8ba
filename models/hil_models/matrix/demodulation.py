"""`hil.demodulate`: the complex fields in a lab's own off-axis holograms."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import fft

from hil_devices.errors import InputError
from hil_models.matrix.sideband_search import Found, distances, find_sideband, wrapped

MAX_PIXELS = 2**28
"""In all the holograms of one call. Their fields take 2 GiB."""
MAX_FRAME_PIXELS = 2**25
MIN_SIDE = 16
_RIM = 1.1  # the bandwidth kept, over a sideband's measured radius
_FAINTEST = 1e-3  # of a divisor's mean intensity; dividing by less would give only noise


@dataclass(frozen=True, eq=False)
class Demodulated:
    fields: NDArray[np.complex64]
    """In the shape of the holograms."""
    carrier: tuple[float, float]
    """The middle of the sideband that was used, in cycles a pixel along the rows and the columns."""
    bandwidth: float
    """The radius that was kept round it, in cycles a pixel."""


def demodulate(
    holograms: ArrayLike,
    carrier: tuple[float, float] | None = None,
    bandwidth: float | None = None,
    *,
    sideband: Literal[1, -1] | None = None,
    background: ArrayLike | None = None,
    reference: ArrayLike | None = None,
) -> Demodulated:
    """Cut one sideband out of a hologram [row, column], or of each in a stack, and move it to zero frequency.

    The hologram |E + R exp(-2πi carrier·(row, column))|² gives E R*. The other sideband, at -carrier, gives
    the complex conjugate. A hologram cannot tell which of the two is the real field.

    Args:
        carrier: In cycles a pixel. By default it is found, in the background if there is one.
        bandwidth: The radius to keep. By default a third of the carrier, or more if the sideband is wider.
        sideband: Which to take when the carrier is found: the sign of its column frequency, or of its row
            frequency if that is over ten times as large. By default, 1.
        background: A hologram without the sample. The fields are divided by its field.
        reference: A frame of the reference beam alone, less the dark level. The fields are divided by |R|.
    """
    given = _frames("holograms", holograms)
    stack, shape = given.reshape(-1, *given.shape[-2:]), given.shape[-2:]
    if background is not None and reference is not None:
        raise InputError("give a background or a reference, not both: the background holds the reference too")
    if sideband not in (None, 1, -1) or (sideband and carrier is not None):
        raise InputError("sideband is 1 or -1, and goes without a carrier, whose sign already chooses one")
    empty = None if background is None else _one_frame("background", background, shape)
    beam = None if reference is None else _one_frame("reference", reference, shape)
    found = None
    if carrier is None or bandwidth is None:
        found = find_sideband(stack if empty is None else empty[None])
    carrier = _chosen(found, sideband or 1) if carrier is None else _checked_carrier(carrier, shape)
    bandwidth = _bandwidth(bandwidth, carrier, found)

    kept = distances(shape, carrier) <= bandwidth
    if not kept.any():
        raise InputError(f"a bandwidth of {bandwidth:g} cycles a pixel keeps nothing of frames of {shape}")
    if empty is None:
        rows, columns = (
            np.exp(-2j * np.pi * at * np.arange(n)) for at, n in zip(carrier, shape, strict=True)
        )
        factor = np.outer(rows, columns) / (1 if beam is None else np.sqrt(_floored("reference", beam)))
    else:  # its field still has the carrier, which the division takes out
        field = _band(empty, kept)
        factor = field.conj() / _floored("background", np.abs(field) ** 2)
    fields = np.empty(stack.shape, np.complex64)
    for index, frame in enumerate(stack):
        fields[index] = _band(frame if beam is None else frame - beam, kept) * factor
    return Demodulated(fields.reshape(given.shape), carrier, bandwidth)


def _band(frame: NDArray, kept: NDArray[np.bool_]) -> NDArray[np.complex64]:
    return fft.ifft2(fft.fft2(frame.astype(np.float32)) * kept)


def _floored(name: str, intensity: NDArray) -> NDArray:
    if (mean := intensity.mean()) <= 0:
        raise InputError(f"the {name} holds no light to divide by")
    return np.maximum(intensity, _FAINTEST * mean)


def _frames(name: str, given: ArrayLike) -> NDArray:
    try:
        frames = np.asarray(given)
    except ValueError:
        raise InputError(f"{name}: the frames differ in size") from None
    if frames.dtype.kind not in "uif" or frames.ndim not in (2, 3) or not frames.size:
        raise InputError(
            f"{name}: expected real intensities [row, column] or [frame, row, column], not {frames.dtype} of "
            f"shape {frames.shape}. To read a file, use hil.read_array"
        )
    if min(frames.shape[-2:]) < MIN_SIDE:
        raise InputError(
            f"{name}: the shape {frames.shape} ends in a side of under {MIN_SIDE} pixels. "
            "Frames go along the first axis, and a colour picture must be made grey"
        )
    if frames.size > MAX_PIXELS or math.prod(frames.shape[-2:]) > MAX_FRAME_PIXELS:
        raise InputError(
            f"{name}: the shape {frames.shape} is over the limit of {MAX_FRAME_PIXELS:,} pixels a frame and "
            f"{MAX_PIXELS:,} in all. Go through them in parts, with the first part's carrier and bandwidth"
        )
    if not np.isfinite([frames.min(), frames.max()]).all():
        raise InputError(f"{name}: there is NaN or infinity among the pixels")
    return frames


def _one_frame(name: str, given: ArrayLike, shape: tuple[int, ...]) -> NDArray[np.float32]:
    if (frame := _frames(name, given)).shape != shape:
        raise InputError(f"{name}: expected one frame of the holograms' shape {shape}, not {frame.shape}")
    return frame.astype(np.float32)


def _chosen(found: Found | None, sideband: int) -> tuple[float, float]:
    if found is None:
        raise InputError(
            "no fringes stand clear of the centre of the holograms' spectrum: "
            "check that they are off-axis, or give the carrier"
        )
    row, column = found.carrier
    sign = sideband * math.copysign(1, row if abs(row) > 10 * abs(column) else column)
    return sign * row, sign * column


def _checked_carrier(carrier: tuple[float, float], shape: tuple[int, ...]) -> tuple[float, float]:
    try:
        row, column = map(float, carrier)
    except (TypeError, ValueError):
        row = column = math.nan
    if not (abs(row) <= 0.5 and abs(column) <= 0.5 and (row or column)):
        raise InputError(
            f"the carrier is (row, column) in cycles a pixel, within ±0.5 and not both 0, not {carrier!r}. "
            f"Divide an FFT's bins by the frame's sides, {shape}"
        )
    return row, column


def _bandwidth(given: float | None, carrier: tuple[float, float], found: Found | None) -> float:
    # Near the spectrum's edge, the other sideband's alias is closer than the centre.
    widest = min(math.hypot(*carrier), math.hypot(*wrapped(2 * np.array(carrier))) / 2)
    if not widest:
        raise InputError(f"at the carrier {carrier} the two sidebands fall on each other: tilt the beam less")
    if given is None:
        return min(max(math.hypot(*carrier) / 3, _RIM * found.radius if found else 0), 0.9 * widest)
    if not isinstance(given, Real) or not 0 < given < widest:
        raise InputError(
            f"the bandwidth must be over 0 and under {widest:.3g} cycles a pixel, where it would reach the "
            f"spectrum's centre or the other sideband, not {given!r}"
        )
    return float(given)
