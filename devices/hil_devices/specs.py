"""What the datasheets say. Everyone may read a spec; what a device really does has to be calibrated."""

from typing import Annotated, Literal

from pydantic import Field

from hil_devices.settings import (
    Count,
    Delay,
    Electrons,
    Exposure,
    Fraction,
    Number,
    Pitch,
    Power,
    Settings,
    Side,
    Wavelength,
)

PixelPitch = Annotated[Pitch, Field(ge=1e-7)]


class SlmSpec(Settings):
    """A phase-only liquid-crystal modulator."""

    shape: tuple[Side, Side]
    """Rows and columns."""
    pitch_m: PixelPitch
    """Distance between pixel centres."""
    bits: Literal[8, 10] = 8
    """Width of a code."""
    refresh_hz: Annotated[Number, Field(ge=1, le=1e5)] = 60.0
    """Video frames a second."""
    fill_factor: Annotated[Fraction, Field(ge=0.01)] = 0.95
    """Share of a pixel's area that reflects."""


class DmdSpec(Settings):
    """An array of binary mirrors."""

    shape: tuple[Side, Side]
    """Rows and columns."""
    pitch_m: PixelPitch
    """Distance between mirror centres."""
    min_plane_s: Annotated[Number, Field(ge=1e-6, le=1)] = 105e-6
    """Shortest time for which a binary plane can be shown."""
    max_planes: Annotated[Count, Field(le=10**7)] = 400
    """Binary planes that the controller holds at once."""


class CameraSpec(Settings):
    """A monochrome camera."""

    shape: tuple[Side, Side]
    """Rows and columns of the sensor."""
    pitch_m: PixelPitch
    """Distance between pixel centres."""
    bits: Annotated[int, Field(strict=True, ge=8, le=16)] = 12
    """Real bits in a pixel."""
    quantum_efficiency: Annotated[Fraction, Field(ge=1e-6)] = 0.7
    """Electrons per photon."""
    read_noise_e: Annotated[Electrons, Field(le=1e6)] = 7.0
    """Temporal dark noise, rms."""
    well_e: Annotated[Electrons, Field(ge=1)] = 32000.0
    """Electrons at saturation."""
    exposure_range_s: tuple[Exposure, Exposure] = (20e-6, 10.0)
    """Shortest and longest exposure."""
    line_time_s: Annotated[Delay, Field(le=0.1)] = 20e-6
    """Read-out time of one row."""


class LaserSpec(Settings):
    """A continuous-wave laser."""

    max_power_w: Power
    """Highest power at the laser's aperture."""
    warm_up_s: Annotated[Number, Field(ge=0, le=7200)] = 180.0
    """Longest wait for the power to reach its setpoint."""


class MeterSpec(Settings):
    """An optical power meter."""

    max_power_w: Power
    """Top of the highest range."""
    wavelength_range_m: tuple[Wavelength, Wavelength] = (400e-9, 1100e-9)
    """Wavelengths that the sensor is calibrated for."""
    sample_s: Annotated[Delay, Field(ge=1e-6)] = 3e-3
    """Time of one averaged sample."""


class ShutterSpec(Settings):
    """A mechanical shutter."""

    travel_s: Delay = 0.01
    """Time to open or close."""


Spec = SlmSpec | DmdSpec | CameraSpec | LaserSpec | MeterSpec | ShutterSpec

KINDS: dict[str, type[Spec]] = {
    "slm": SlmSpec,
    "dmd": DmdSpec,
    "camera": CameraSpec,
    "laser": LaserSpec,
    "meter": MeterSpec,
    "shutter": ShutterSpec,
}

MODELS: dict[str, Spec] = {
    "upolabs-hdslm80r": SlmSpec(shape=(1200, 1920), pitch_m=8e-6),
    "upolabs-hdslm756d65": DmdSpec(shape=(1080, 1920), pitch_m=7.56e-6, min_plane_s=65e-6),
    "ti-dlp6500": DmdSpec(shape=(1080, 1920), pitch_m=7.56e-6),
    "basler-aca1920-40um": CameraSpec(shape=(1216, 1936), pitch_m=5.86e-6),
    "tucsen-fl20bw": CameraSpec(
        shape=(3648, 5472),
        pitch_m=2.4e-6,
        quantum_efficiency=0.84,
        read_noise_e=1.0,
        well_e=15000.0,
        line_time_s=17e-6,
    ),
    "cobolt-04-01": LaserSpec(max_power_w=0.1),
    "thorlabs-pm100d": MeterSpec(max_power_w=0.05),
    "shutter": ShutterSpec(),
}
