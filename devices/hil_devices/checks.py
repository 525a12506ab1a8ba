"""The argument checks of the contracts, shared by every driver and emulator."""

from hil_devices.contracts import Region
from hil_devices.errors import OutOfRangeError


def check_range(device: str, setting: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        shown = repr(float(value)) if f"{value:g}" in (f"{low:g}", f"{high:g}") else f"{value:g}"
        raise OutOfRangeError(f"{device}: {setting} = {shown} is outside {low:g} to {high:g}")


def check_region(device: str, region: Region, shape: tuple[int, int]) -> None:
    top, left, height, width = region
    if min(top, left) < 0 or min(height, width) < 1 or top + height > shape[0] or left + width > shape[1]:
        raise OutOfRangeError(f"{device}: {region} does not lie within {shape[0]}×{shape[1]} pixels")
