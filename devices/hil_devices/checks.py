"""The argument checks of the contracts, shared by every driver and emulator."""

from collections.abc import Sequence

import numpy as np

from hil_devices.contracts import Codes, Planes, Region
from hil_devices.errors import OutOfRangeError
from hil_devices.specs import CameraSpec, DmdSpec, SlmSpec

MAX_BINNING = 8


def check_range(device: str, setting: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        shown = repr(float(value)) if f"{value:g}" in (f"{low:g}", f"{high:g}") else f"{value:g}"
        raise OutOfRangeError(f"{device}: {setting} = {shown} is outside {low:g} to {high:g}")


def check_region(device: str, region: Region, shape: tuple[int, int]) -> None:
    top, left, height, width = region
    if min(top, left) < 0 or min(height, width) < 1 or top + height > shape[0] or left + width > shape[1]:
        raise OutOfRangeError(f"{device}: {region} does not lie within {shape[0]}×{shape[1]} pixels")


def check_codes(device: str, spec: SlmSpec, codes: Codes, region: Region) -> None:
    check_region(device, region, spec.shape)
    if codes.dtype.kind != "u":
        raise OutOfRangeError(f"{device}: codes must be unsigned integers, not {codes.dtype}")
    if codes.shape != region.shape:
        raise OutOfRangeError(f"{device}: codes of shape {codes.shape} do not fill {region}")
    if codes.itemsize * 8 > spec.bits:
        check_range(device, "code", int(codes.max()), 0, 2**spec.bits - 1)


def check_planes(
    device: str, spec: DmdSpec, planes: Planes, durations_s: Sequence[float], region: Region
) -> None:
    """Check one pattern [plane, row, column], or a sequence of them [pattern, plane, row, column]."""
    check_region(device, region, spec.shape)
    if planes.dtype != np.bool_:
        raise OutOfRangeError(f"{device}: planes must be boolean, not {planes.dtype}")
    if planes.shape[-3:] != (len(durations_s), *region.shape):
        raise OutOfRangeError(
            f"{device}: planes of shape {planes.shape} do not match {len(durations_s)} durations in {region}"
        )
    check_range(device, "plane count", int(np.prod(planes.shape[:-2])), 1, spec.max_planes)
    for duration_s in durations_s:
        check_range(device, "duration_s", duration_s, spec.min_plane_s, 10.0)


def check_window(device: str, spec: CameraSpec, region: Region, binning: int) -> None:
    check_range(device, "binning", binning, 1, MAX_BINNING)
    check_region(device, region, (spec.shape[0] // binning, spec.shape[1] // binning))
