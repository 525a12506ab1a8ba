"""An amplified photodiode on an analogue input. Its frame is one number: the mean over the exposure."""

from typing import Annotated, ClassVar, Protocol

from pydantic import Field

from hil_devices.contracts import Detector
from hil_devices.kinds.conformance import check_detector, check_exposures
from hil_devices.kinds.kind import Kind
from hil_devices.settings import Number, Settings

_FEWEST_SAMPLES = 2  # that a converter's clock will take in one go
_LONGEST_S = 1.0


class PhotodiodeSpec(Settings):
    """An amplified photodiode and its converter."""

    shape: ClassVar[tuple[()]] = ()
    responsivity_a_per_w: Annotated[Number, Field(ge=1e-4, le=1e3)] = 0.3
    """Current for each watt, at the bench's wavelength."""
    gain_v_per_a: Annotated[Number, Field(ge=1, le=1e12)] = 1e4
    """The amplifier's gain."""
    bandwidth_hz: Annotated[Number, Field(ge=25, le=1e11)] = 1e6
    """Where the amplifier's response has fallen by 3 dB."""
    range_v: Annotated[Number, Field(ge=0.01, le=100)] = 10.0
    """The converter reads from minus this, at count 0, to plus this. Darkness is half of its full scale."""
    bits: Annotated[int, Field(strict=True, ge=8, le=16)] = 16
    """Bits of the converter."""
    sample_rate_hz: Annotated[Number, Field(ge=100, le=1e8)] = 250e3
    """The converter's rate. An exposure is a whole number of its samples."""

    @property
    def exposure_range_s(self) -> tuple[float, float]:
        return _FEWEST_SAMPLES / self.sample_rate_hz, _LONGEST_S


class Photodiode(Detector, Protocol):
    spec: PhotodiodeSpec


def _conforms(photodiode: Photodiode) -> None:
    check_exposures(photodiode)
    check_detector(photodiode, ())


PHOTODIODE = Kind(
    "photodiode",
    PhotodiodeSpec,
    Photodiode,
    "hil_sim.emulation.emulators.photodiode:PhotodiodeEmulator",
    _conforms,
    truth="hil_sim.emulation.truth:PhotodiodeTruth",
    ends_path=True,
    models={"photodiode": PhotodiodeSpec()},
    wire_driver={"name": "nidaqmx", "channel": "Dev1/ai0", "trigger": "/Dev1/PFI0"},
)
