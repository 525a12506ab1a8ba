"""The base of every table in a bench file, and the number types that its keys share."""

import math
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo

MAX_SIDE_PX = 16384

# Strict, so that `true` or "5" is a wrong type instead of a number.
Number = Annotated[float, Field(strict=True)]
Positive = Annotated[float, Field(strict=True, gt=0)]
NonNegative = Annotated[float, Field(strict=True, ge=0)]
Fraction = Annotated[float, Field(strict=True, ge=0, le=1)]
Count = Annotated[int, Field(strict=True, ge=1)]
Whole = Annotated[int, Field(strict=True, ge=0)]
Side = Annotated[int, Field(strict=True, ge=1, le=MAX_SIDE_PX)]
Flag = Annotated[bool, Field(strict=True)]

# Wide enough for any bench, and narrow enough to catch most numbers that were typed in another unit.
Pitch = Annotated[float, Field(strict=True, ge=1e-8, le=1e-3)]
PixelPitch = Annotated[Pitch, Field(ge=1e-7)]
Waist = Annotated[float, Field(strict=True, ge=1e-7, le=0.1)]
Wavelength = Annotated[float, Field(strict=True, ge=1e-7, le=3e-5)]
Power = Annotated[float, Field(strict=True, ge=1e-15, le=1e3)]
Delay = Annotated[float, Field(strict=True, ge=0, le=10)]
Exposure = Annotated[float, Field(strict=True, ge=1e-9, le=1e4)]
Electrons = Annotated[float, Field(strict=True, ge=0, le=1e12)]
Phase = Annotated[float, Field(strict=True, ge=-1e3, le=1e3)]
Waves = Annotated[float, Field(strict=True, ge=-1e3, le=1e3)]
Carrier = Annotated[float, Field(strict=True, ge=-4, le=4)]
Angle = Annotated[float, Field(strict=True, ge=-2 * math.pi, le=2 * math.pi)]


class Settings(BaseModel):
    """Frozen values with no unknown keys. The docstring under a field is its entry in the manual."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )


Spec = Settings
"""A kind's datasheet figures. What a device really does has to be calibrated."""


def _existing(path: Path, info: ValidationInfo) -> Path:
    found = ((info.context or {}).get("folder", Path()) / path.expanduser()).resolve()
    if not found.exists():
        raise ValueError(f"there is no file {found}")
    return found


File = Annotated[Path, AfterValidator(_existing)]
"""A path, taken from the bench file's folder unless it is absolute."""
